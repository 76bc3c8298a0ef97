//! Network namespaces joined by veth pairs, for servers on AF_XDP. It takes root, `unshare` and `ip`.

use std::fs::File;
use std::io::{Read, Write};
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

#[derive(Clone)]
pub struct Namespace(Arc<File>);

impl Namespace {
    /// A new one, with nothing but loopback.
    pub fn create() -> Namespace {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sh", "-c", "echo; read _"]);
        let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        holder.stdout.take().unwrap().read_exact(&mut [0]).expect("this test needs root");
        let file = File::open(format!("/proc/{}/ns/net", holder.id())).unwrap();
        holder.wait().unwrap();
        let namespace = Namespace(Arc::new(file));
        for key in ["ipv6/conf/default/accept_dad", "ipv4/conf/default/rp_filter"] {
            namespace.sysctl(key, "0");
        }
        namespace.sysctl("ipv4/conf/all/rp_filter", "0");
        namespace.ip("link set lo up");
        namespace
    }

    /// Moves this thread, and the threads and processes that it starts from now on.
    pub fn enter(&self) {
        move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }

    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let entered = || {
            self.enter();
            work()
        };
        std::thread::scope(|scope| scope.spawn(entered).join().unwrap())
    }

    /// Runs `ip` with each line, and returns what it printed.
    pub fn ip(&self, lines: &str) -> String {
        self.batch("ip", lines)
    }

    pub fn batch(&self, program: &str, lines: &str) -> String {
        let mut command = Command::new(program);
        command.args(["-batch", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = self.inside(|| command.spawn().unwrap());
        writeln!(child.stdin.take().unwrap(), "{lines}").unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{program}: {lines}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn sysctl(&self, key: &str, value: &str) {
        self.inside(|| std::fs::write(format!("/proc/sys/net/{key}"), value).unwrap());
    }

    /// How many datagrams the kernel's own UDP has taken in and sent here.
    pub fn udp_counts(&self) -> [u64; 2] {
        let read = |file| std::fs::read_to_string(format!("/proc/thread-self/net/{file}")).unwrap();
        let [v4, v6] = self.inside(|| ["snmp", "snmp6"].map(read));
        let field = |table: &str, start: &str, column: usize| -> u64 {
            let line = table.lines().rfind(|line| line.starts_with(start)).unwrap();
            line.split_whitespace().nth(column).unwrap().parse().unwrap()
        };
        [(1, "Udp6InDatagrams"), (4, "Udp6OutDatagrams")]
            .map(|(column, name)| field(&v4, "Udp: ", column) + field(&v6, name, 1))
    }

    /// Joins a device here, with host number 1 on a new link, to one there with host number 2.
    pub fn join(&self, name: &str, other: &Namespace, other_name: &str, queues: usize) -> Link {
        static LINKS: AtomicU8 = AtomicU8::new(1);
        let link = Link(LINKS.fetch_add(1, Relaxed));
        let path = format!("/proc/{}/fd/{}", std::process::id(), other.0.as_raw_fd());
        let queues = format!("numrxqueues {queues} numtxqueues {queues}");
        self.ip(&format!(
            "link add {name} {queues} type veth peer name {other_name} {queues} netns {path}"
        ));
        for (namespace, name, host) in [(self, name, 1), (other, other_name, 2)] {
            let [v4, v6] = link.ips(host);
            namespace.ip(&format!(
                "address add {v4}/24 dev {name}\naddress add {v6}/64 dev {name} nodad\n\
                 link set {name} up"
            ));
        }
        for (namespace, name) in [(self, name), (other, other_name)] {
            let local = format!("address show dev {name} scope link");
            super::eventually("the link is up", || namespace.ip(&local).contains("fe80"));
        }
        link
    }
}

/// The subnets of a veth pair.
#[derive(Clone, Copy)]
pub struct Link(u8);

impl Link {
    /// A host's IPv4 and IPv6 address.
    pub fn ips(self, host: u8) -> [IpAddr; 2] {
        [[10, 1, self.0, host].into(), [0xfd01, self.0.into(), 0, 0, 0, 0, 0, host.into()].into()]
    }
}

/// The namespace that players are in, with the addresses of [`Players::ips`].
#[derive(Clone)]
pub struct Players(pub Namespace);

impl Players {
    /// Moves this thread into a new one.
    pub fn enter() -> Players {
        let namespace = Namespace::create();
        // Without `nodad`, an IPv6 address cannot be bound until the kernel has got round to it.
        let add =
            |[v4, v6]: [_; 2]| format!("address add {v4} dev lo\naddress add {v6} dev lo nodad\n");
        namespace.ip(&(1..=9).map(Players::ips).map(add).collect::<String>());
        namespace.enter();
        Players(namespace)
    }

    /// The IPv4 and IPv6 address of one of nine hosts.
    pub fn ips(host: u8) -> [IpAddr; 2] {
        [[10, 0, 0, host].into(), [0xfd00, 0, 0, 0, 0, 0, 0, host.into()].into()]
    }
}

/// A namespace for a server, whose device `eth0` leads to the players.
pub struct Host {
    pub namespace: Namespace,
    /// What is at the other end of `eth0`, and its device: a router, or the players themselves.
    pub neighbour: (Namespace, String),
    /// The host is number 2 on it.
    pub link: Link,
}

impl Host {
    pub fn new(Players(players): &Players, routed: bool, queues: usize) -> Host {
        let route = |from: &Namespace, to: [String; 2], via: [IpAddr; 2]| {
            from.ip(&[0, 1].map(|n| format!("route add {} via {}\n", to[n], via[n])).concat());
        };
        let everywhere = || ["0.0.0.0/0", "::/0"].map(String::from);
        let namespace = Namespace::create();
        let device = format!("to{}", namespace.0.as_raw_fd());
        let neighbour = if routed { Namespace::create() } else { players.clone() };
        let link = neighbour.join(&device, &namespace, "eth0", queues);
        route(&namespace, everywhere(), link.ips(1));
        if routed {
            neighbour.sysctl("ipv4/ip_forward", "1");
            neighbour.sysctl("ipv6/conf/all/forwarding", "1");
            let near = players.join(&device, &neighbour, "players", queues);
            route(&neighbour, everywhere(), near.ips(1));
            let [v4, v6] = link.ips(0);
            route(players, [format!("{v4}/24"), format!("{v6}/64")], near.ips(2));
        }
        Host { namespace, neighbour: (neighbour, device), link }
    }

    pub fn ips(&self) -> [IpAddr; 2] {
        self.link.ips(2)
    }
}
