//! A client whose socket or path stops working keeps its connection.

use std::net::{Shutdown, SocketAddr, UdpSocket};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire::{Client, Config, PlayerId, Server, ServerKey};
use drumfire_tests::harness::*;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use socket2::{Socket, Type};

/// A further handle on each of this process's UDP sockets.
fn udp_sockets() -> Vec<Socket> {
    let entries = std::fs::read_dir("/proc/self/fd").unwrap();
    let numbers: Vec<RawFd> =
        entries.map(|it| it.unwrap().file_name().to_str().unwrap().parse().unwrap()).collect();
    let process = pidfd_open(getpid(), PidfdFlags::empty()).unwrap();
    let copy = |number| pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok();
    let is_udp = |it: &Socket| it.r#type().is_ok_and(|kind| kind == Type::DGRAM);
    numbers.into_iter().filter_map(copy).map(Socket::from).filter(is_udp).collect()
}

fn cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap()
}

/// A socket that was shut down is like one that iOS took back: always readable, and of no use.
#[test]
fn a_client_whose_sockets_are_taken_away_opens_new_ones() {
    each_backend_alone(|config| {
        let mut server = serve(config);
        let address = |socket: &Socket| socket.local_addr().unwrap();
        let servers: Vec<_> = udp_sockets().iter().map(address).collect();
        let (mut client, player) = join(&mut server, config);
        for _ in 0..2 {
            let (old, used) = (server.sender().address(player), cpu_time());
            for socket in udp_sockets().iter().filter(|it| !servers.contains(&address(it))) {
                // Linux shuts an unconnected socket down, though it reports an error.
                let _ = socket.shutdown(Shutdown::Both);
            }
            std::thread::sleep(Duration::from_secs(1));
            assert!(cpu_time() - used < Duration::from_millis(150), "a thread spins");
            exchange(&mut server, player, &mut client);
            assert_ne!(server.sender().address(player), old);
        }
    });
}

/// Forwards between one client and a server, unless it is cut. No error tells of that.
struct Relay {
    address: SocketAddr,
    cut: Arc<AtomicBool>,
}

impl Relay {
    fn to(server: SocketAddr) -> Relay {
        let socket = UdpSocket::bind((player_ip([127, 0, 0, 1].into()), 0)).unwrap();
        socket.set_read_timeout(Some(MOMENT)).unwrap();
        let relay = Relay { address: socket.local_addr().unwrap(), cut: Arc::default() };
        let (cut, mut buffer, mut client) = (Arc::downgrade(&relay.cut), [0; 2048], server);
        std::thread::spawn(move || {
            while let Some(cut) = cut.upgrade() {
                let received = socket.recv_from(&mut buffer).ok().filter(|_| !cut.load(Relaxed));
                let Some((len, from)) = received else { continue };
                if from != server {
                    client = from;
                }
                socket
                    .send_to(&buffer[..len], if from == server { client } else { server })
                    .unwrap();
            }
        });
        relay
    }

    /// Joins through the relay, with `other` as the name's second address.
    fn join(&self, server: &mut Server, other: SocketAddr, config: &Config) -> (Client, PlayerId) {
        let (client, player) = join_at(&[self.address, other][..], server, config);
        assert_eq!(server.sender().address(player), Some(self.address));
        (client, player)
    }
}

#[test]
fn a_client_whose_path_falls_silent_tries_the_servers_other_addresses() {
    each_backend_at_once(|config| {
        let mut server = serve(config);
        let (relay, direct) = (Relay::to(server.local_addr()), server.local_addr());
        let (mut client, player) = relay.join(&mut server, direct, config);
        relay.cut.store(true, Relaxed);
        exchange(&mut server, player, &mut client);
        assert_ne!(server.sender().address(player), Some(relay.address));
    });
}

/// The name's second address is another server of the fleet, with the same key.
#[test]
fn a_search_that_meets_another_server_leaves_the_connection_whole() {
    each_backend_at_once(|config| {
        let keyed = config.clone().with_server_key(ServerKey::generate());
        let (mut server, other) = (serve(&keyed), serve(&keyed));
        let relay = Relay::to(server.local_addr());
        let (mut client, player) = relay.join(&mut server, other.local_addr(), config);
        relay.cut.store(true, Relaxed);
        eventually("the other server has been tried twice", || {
            stat(&other, "dropped_unknown_connection") >= 2
        });
        relay.cut.store(false, Relaxed);
        download(&mut server, player, &mut client, 1, 100);
    });
}

/// Winsock calls a socket indeterminate once a blocking receive on it has timed out.
#[test]
fn no_socket_blocks_or_has_a_receive_timeout() {
    each_backend_alone(|config| {
        let mut server = serve(config);
        let (mut client, player) = join(&mut server, config);
        exchange(&mut server, player, &mut client);
        let sockets = udp_sockets();
        assert!(sockets.len() >= 2);
        for socket in sockets {
            assert!(socket.nonblocking().unwrap());
            assert_eq!(socket.read_timeout().unwrap(), None);
        }
    });
}
