//! A server on AF_XDP, in a namespace of its own. Unlike the other tests here, these need real root.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use drumfire::{Channel, Client, Config, PlayerId, Server};
use drumfire_tests::harness::network::{Host, Namespace, Players};
use drumfire_tests::harness::*;

use crate::slow_links::assert_not_held_up;
use crate::{in_namespace, ip};

const PORT: u16 = 7777;

fn xdp(settings: &[(&str, &str)]) -> Config {
    with(&with(&config("xdp"), &[("connection.close_deadline", "0")]), settings)
}

fn serve_on(host: &Host, settings: &[(&str, &str)]) -> Server {
    host.namespace.inside(|| Server::bind(("::", PORT), xdp(settings)).unwrap())
}

fn connect(server: &mut Server, ip: IpAddr) -> (Client, PlayerId) {
    join_at((ip, PORT), server, &xdp(&[]))
}

fn join_from(from: IpAddr, server: &mut Server, ip: IpAddr) -> (Crowd, PlayerId) {
    let mut crowd = Crowd::new(Crowd::socket(&from.to_string()), (ip, PORT).into());
    let player = crowd.join(1, server, &xdp(&[]))[0];
    (crowd, player)
}

/// Repeats some traffic until none of it passes through the host's own UDP.
fn until_bypassed(host: &Host, mut traffic: impl FnMut()) {
    eventually("the kernel's UDP is bypassed", || {
        let before = host.namespace.udp_counts();
        traffic();
        host.namespace.udp_counts() == before
    });
}

fn is_attached(host: &Host) -> bool {
    host.namespace.ip("link show eth0").contains("xdp")
}

#[test]
fn both_ip_versions_bypass_the_kernel_on_the_link_and_through_a_router() {
    for routed in [false, true] {
        let host = Host::new(&Players::enter(), routed, 1);
        let mut server = serve_on(&host, &[]);
        let mut players = host.ips().map(|ip| connect(&mut server, ip));
        for ((client, player), ip) in players.iter_mut().zip(host.ips()) {
            assert_eq!(server.sender().address(*player).unwrap().is_ipv4(), ip.is_ipv4());
            until_bypassed(&host, || exchange(&mut server, *player, client));
        }
        assert_eq!(stats(&server, ["roams", "dropped_send_error"]), [0, 0]);
    }
}

/// A frame for a queue with no socket would go to the kernel. Thirty flows miss one of two queues
/// once in 500 million runs.
#[test]
fn every_queue_is_served_by_any_number_of_stages() {
    let host = Host::new(&Players::enter(), false, 2);
    for stages in ["1", "2", "3"] {
        let keys = ["threads.receivers", "threads.shards", "threads.senders"];
        let mut server = serve_on(&host, &keys.map(|key| (key, stages)));
        let mut players: Vec<_> = (0..30).map(|_| connect(&mut server, host.ips()[0])).collect();
        until_bypassed(&host, || {
            players.iter_mut().for_each(|(client, id)| exchange(&mut server, *id, client));
        });
        assert_eq!(host.namespace.udp_counts()[0], 0);
    }
}

/// The router says nothing of it, so the kernel must be made to ask.
#[test]
fn a_neighbour_whose_address_changes_is_found_again() {
    let host = Host::new(&Players::enter(), true, 1);
    let (router, device) = &host.neighbour;
    for family in ["ipv4", "ipv6"] {
        let set = |key, value| host.namespace.sysctl(&format!("{family}/neigh/eth0/{key}"), value);
        set("base_reachable_time_ms", "500");
        set("delay_first_probe_time", "1");
        set("retrans_time_ms", "100");
    }
    let mut server = serve_on(&host, &[]);
    let mut players = host.ips().map(|ip| connect(&mut server, ip));
    let link = host.namespace.ip("link show eth0");
    let mac = link.split_whitespace().skip_while(|word| *word != "link/ether").nth(1).unwrap();
    for (n, (client, player)) in players.iter_mut().enumerate() {
        until_bypassed(&host, || exchange(&mut server, *player, client));
        // A router that had to ask for the host would give its own new address away.
        let known = format!("neigh replace {} lladdr {mac} dev {device}", host.ips()[n]);
        router.ip(&format!("link set {device} address 02:00:00:00:00:1{n}\n{known}"));
        exchange(&mut server, *player, client);
        until_bypassed(&host, || exchange(&mut server, *player, client));
    }
}

#[test]
fn new_routes_addresses_and_mtus_are_followed() {
    let players = Players::enter();
    let host = Host::new(&players, false, 1);
    let other = players.0.join("other", &host.namespace, "eth1", 1);
    let mut server = serve_on(&host, &[]);
    let (from, added) = (Players::ips(1)[0], host.link.ips(3)[0]);
    host.namespace.ip(&format!("address add {added}/24 dev eth0"));
    let mut crowd = Crowd::new(Crowd::socket(&from.to_string()), (added, PORT).into());
    // Such a socket hears nothing from the host's first address.
    crowd.socket.connect((added, PORT)).unwrap();
    let player = crowd.join(1, &mut server, &xdp(&[]))[0];
    let mut traffic = || download(&mut server, player, &mut crowd, 7, 20_000);
    until_bypassed(&host, &mut traffic);
    let changes =
        [format!("via {}", other.ips(1)[0]), format!("via {} mtu 1000", host.link.ips(1)[0])];
    for change in changes {
        host.namespace.ip(&format!("route add {from} {change}"));
        let before = host.namespace.udp_counts();
        std::thread::sleep(MOMENT);
        traffic();
        assert!(host.namespace.udp_counts()[1] > before[1], "{change} was ignored");
        host.namespace.ip(&format!("route del {from}"));
        until_bypassed(&host, &mut traffic);
    }
    host.namespace.ip("link set eth0 address 02:00:00:00:00:22 mtu 1400");
    players.0.ip("neigh flush all");
    until_bypassed(&host, &mut traffic);
}

#[test]
fn other_ports_tcp_loopback_and_forwarded_traffic_still_flow() {
    let players = Players::enter();
    let (host, behind) = (Host::new(&players, false, 1), Namespace::create());
    let far = host.namespace.join("eth1", &behind, "eth0", 1);
    host.namespace.sysctl("ipv4/ip_forward", "1");
    host.namespace.sysctl("ipv6/conf/all/forwarding", "1");
    let mut server = serve_on(&host, &[]);
    for (n, ip) in host.ips().into_iter().enumerate() {
        let listener = host.namespace.inside(|| TcpListener::bind((ip, PORT)).unwrap());
        TcpStream::connect((ip, PORT)).unwrap().write_all(b"tcp").unwrap();
        assert_eq!(std::io::read_to_string(listener.accept().unwrap().0).unwrap(), "tcp");

        players.0.ip(&format!("route add {} via {ip}", far.ips(2)[n]));
        behind.ip(&format!("route add {} via {}", Players::ips(1)[n], far.ips(1)[n]));
        for (namespace, to) in [(&host.namespace, (ip, PORT + 1)), (&behind, (far.ips(2)[n], PORT))]
        {
            let socket = namespace.inside(|| UdpSocket::bind(to).unwrap());
            socket.set_read_timeout(Some(MAX_WAIT)).unwrap();
            UdpSocket::bind((Players::ips(1)[n], 0)).unwrap().send_to(b"udp", to).unwrap();
            assert_eq!(socket.recv(&mut [0; 9]).unwrap(), 3);
        }
    }
    let local = [127, 0, 0, 1].into();
    let (mut client, player) = host.namespace.inside(|| connect(&mut server, local));
    exchange(&mut server, player, &mut client);
}

/// The server has only the capabilities that the manual lists.
#[test]
fn nothing_stays_attached_after_kill_9() {
    const SERVING: &str = "TEST_SERVES_UNTIL_KILLED";
    if std::env::var_os(SERVING).is_some() {
        let _server = Server::bind(("::", PORT), xdp(&[])).unwrap();
        println!("\nserving");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let host = Host::new(&Players::enter(), false, 2);
    let mut command = Command::new("setpriv");
    command.arg("--bounding-set=-all,+net_admin,+net_raw,+bpf,+perfmon,+ipc_lock");
    command.arg(std::env::current_exe().unwrap()).env(SERVING, "1");
    command.args(["--exact", "--nocapture", "xdp::nothing_stays_attached_after_kill_9"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = host.namespace.inside(|| command.spawn().unwrap());
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "serving") && is_attached(&host));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!is_attached(&host));

    let mut server = serve_on(&host, &[]);
    let (mut client, player) = connect(&mut server, host.ips()[0]);
    until_bypassed(&host, || exchange(&mut server, player, &mut client));
    let _handles = (server.monitor(), server.sender().clone());
    drop(server);
    eventually("a dropped server has detached", || !is_attached(&host));
}

#[test]
fn a_busy_or_unknown_device_is_an_error_that_names_the_remedy() {
    let host = Host::new(&Players::enter(), false, 1);
    let mut server = serve_on(&host, &[]);
    let cases = [("", "ip link show eth0"), ("eth9", "[\"eth0\"]"), ("lo", "needs an Ethernet")];
    for (device, remedy) in cases {
        let bind = || Server::bind("[::]:0", xdp(&[("network.device", device)]));
        let error = host.namespace.inside(bind).unwrap_err().to_string();
        assert!(error.contains(remedy) && error.contains("network.device"), "{error}");
    }
    let (mut client, player) = connect(&mut server, host.ips()[0]);
    until_bypassed(&host, || exchange(&mut server, player, &mut client));
}

/// Root of a user namespace may not load BPF programs.
#[test]
fn a_missing_capability_is_an_error_that_names_it() {
    in_namespace(|| {
        ip("link add eth0 type veth peer name eth1");
        let error = Server::bind("[::]:0", xdp(&[("network.device", "eth0")])).unwrap_err();
        assert!(error.to_string().contains("CAP_BPF"), "{error}");
    });
}

/// The slow route leaves by another device, and so fills the ordinary socket's buffer.
#[test]
fn one_players_slow_route_holds_up_nobody_on_the_rings() {
    let players = Players::enter();
    let host = Host::new(&players, false, 1);
    let (other, from) = (players.0.join("other", &host.namespace, "eth1", 1), Players::ips(9)[0]);
    host.namespace.ip(&format!("route add {from} via {}", other.ips(1)[0]));
    let mut server = serve_on(&host, &[("network.send_buffer", "32KiB"), ("threads.senders", "1")]);
    let (mut slow, slow_player) = join_from(from, &mut server, host.ips()[0]);
    let (mut client, player) = connect(&mut server, host.ips()[0]);
    download(&mut server, slow_player, &mut slow, 7, 1_000_000);
    host.namespace.batch("tc", "qdisc add dev eth1 root tbf rate 16kbit burst 2k limit 10m");
    assert_not_held_up(&mut server, (&mut slow, slow_player), (&mut client, player));
    host.namespace.batch("tc", "qdisc del dev eth1 root");
    assert_eq!(numbers(&slow.take(1), Channel::ORDERED), [1]);
}

#[test]
fn a_flood_that_overruns_the_ring_is_counted_and_reliable_data_still_arrives() {
    let host = Host::new(&Players::enter(), false, 1);
    let mut server = serve_on(&host, &[("network.receive_buffer", "4KiB")]);
    let (mut client, player) = connect(&mut server, host.ips()[0]);
    let (stranger, to) = (Crowd::socket("10.0.0.2"), SocketAddr::new(host.ips()[0], PORT));
    eventually("the ring has overflowed", || {
        std::thread::scope(|scope| {
            scope.spawn(|| (0..5000).for_each(|_| _ = stranger.send_to(&[0x55; 100], to)));
            exchange(&mut server, player, &mut client);
        });
        stat(&server, "dropped_kernel") > 0
    });
    assert_eq!((stat(&server, "leaves"), host.namespace.udp_counts()[0]), (0, 0));
}

#[test]
fn a_frame_from_the_hosts_own_address_is_dropped_and_counted() {
    let players = Players::enter();
    let host = Host::new(&players, false, 1);
    let own = Players::ips(5);
    own.iter().for_each(|ip| _ = host.namespace.ip(&format!("address add {ip} dev lo")));
    let server = serve_on(&host, &[]);
    for (from, to) in own.into_iter().zip(host.ips()) {
        // This resolves the neighbour, which the host would not do for its own address.
        UdpSocket::bind((host.link.ips(1)[usize::from(to.is_ipv6())], 0))
            .unwrap()
            .send_to(b"", (to, 9))
            .unwrap();
        let (forger, before) =
            (UdpSocket::bind((from, 0)).unwrap(), stat(&server, "dropped_kernel"));
        eventually("it is counted", || {
            forger.send_to(&[0; 100], (to, PORT)).unwrap();
            stat(&server, "dropped_kernel") > before
        });
    }
    assert_eq!(stat(&server, "datagrams_received"), 0);
}

#[test]
fn a_driver_that_refuses_and_a_device_that_goes_are_warned_of() {
    alone(&[], || {
        let log = Arc::new(Mutex::new(String::new()));
        let lines = log.clone();
        capture_log(move |line| lines.lock().unwrap().push_str(&line));
        let has_logged = |words| log.lock().unwrap().contains(words);
        let players = Players::enter();
        let host = Host::new(&players, false, 1);
        host.namespace.ip("link set eth0 mtu 9000");
        players.0.ip(&format!("link set {} mtu 9000", host.neighbour.1));
        let mut server = serve_on(&host, &[]);
        assert!(
            has_logged("MTU is too large") && has_logged("ip link set eth0 mtu 1500"),
            "{log:?}"
        );

        host.namespace.ip("link delete eth0");
        let link = players.0.join("again", &host.namespace, "eth0", 1);
        let (mut client, player) = connect(&mut server, link.ips(2)[0]);
        exchange(&mut server, player, &mut client);
        assert!(has_logged("the XDP device is gone"));
    });
}

#[test]
fn generic_mode_can_be_forced() {
    let host = Host::new(&Players::enter(), false, 1);
    let mut server = serve_on(&host, &[("network.xdp_mode", "generic")]);
    assert!(host.namespace.ip("link show eth0").contains("xdpgeneric"));
    let (mut client, player) = connect(&mut server, host.ips()[0]);
    exchange(&mut server, player, &mut client);
}
