//! The AF_XDP back end by itself, with no server to read it. These need real root.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use drumfire::Config;
use drumfire::plan::socket_options;
use drumfire_tests::harness::network::{Host, Players};
use drumfire_tests::harness::*;
use drumfire_udp::{Reader, SendQueue, Socket, Thinning, Writer, attach_xdp};

fn open(ip: IpAddr, settings: &[(&str, &str)]) -> (Socket, Reader, Writer) {
    let options = socket_options(&with(&Config::default(), settings));
    let (mut readers, mut writers) = ([Reader::new(&options, 64)], [Writer::new(&options)]);
    let mut sockets = Socket::listen((ip, 0).into(), 1, &options).unwrap();
    attach_xdp(&mut sockets, &mut readers, &mut writers, Default::default(), &options).unwrap();
    let ([reader], [writer]) = (readers, writers);
    (sockets.remove(0), reader, writer)
}

struct Port {
    host: Host,
    socket: Socket,
    reader: Reader,
    writer: Writer,
    peer: UdpSocket,
}

impl Port {
    /// `family` is 0 for IPv4 and 1 for IPv6.
    fn open(family: usize, settings: &[(&str, &str)]) -> Port {
        let host = Host::new(&Players::enter(), false, 1);
        let (socket, reader, writer) = host.namespace.inside(|| open(host.ips()[family], settings));
        let peer = UdpSocket::bind((Players::ips(1)[family], 0)).unwrap();
        peer.set_read_timeout(Some(MAX_WAIT)).unwrap();
        peer.connect(socket.address()).unwrap();
        let mut port = Port { host, socket, reader, writer, peer };
        // This resolves the neighbour.
        port.peer.send(b"").unwrap();
        port.take(1);
        port
    }

    fn take(&mut self, count: usize) -> Vec<(Vec<u8>, Instant)> {
        let mut all = Vec::new();
        eventually("all has come", || {
            while self.reader.read(&self.socket, |it| all.push((it.data.to_vec(), it.arrived))) {}
            all.len() >= count
        });
        all
    }

    /// Paced so that the veth pair's own small ring keeps up.
    fn send(&self, count: u32) {
        for number in 0..count {
            self.peer.send(&number.to_be_bytes()).unwrap();
            if number % 50 == 0 {
                std::thread::sleep(MOMENT);
            }
        }
    }
}

#[test]
fn four_thousand_datagrams_wait_unread_and_keep_their_times_of_arrival() {
    let mut port = Port::open(0, &[]);
    let began = Instant::now();
    port.send(4000);
    std::thread::sleep(Duration::from_millis(300));
    let (reading, all) = (Instant::now(), port.take(4000));
    assert!(port.reader.timestamped_capacity(&port.socket) > 0);
    assert!(all.iter().zip(0u32..).all(|((data, _), number)| *data == number.to_be_bytes()));
    let earlier = began..reading - Duration::from_millis(100);
    assert!(earlier.contains(&all[3999].1) && all[3999].1 - all[0].1 > 50 * MOMENT);
    assert_eq!(port.host.namespace.udp_counts()[0], 0);
}

#[test]
fn what_a_full_ring_loses_is_counted_and_it_fills_again() {
    let mut port = Port::open(0, &[("network.receive_buffer", "64KiB")]);
    for round in 1..=3 {
        port.send(100);
        eventually("the rest is counted", || port.socket.kernel_drops() == 36 * round);
        assert_eq!(port.take(64).len(), 64);
    }
}

#[test]
fn the_program_thins_out_just_what_the_rule_does_until_it_is_lifted() {
    let thinning = Thinning { mask: 0xf3, kind: 1, counter_offset: 2, eighths: 3 };
    for family in [0, 1] {
        let mut port = Port::open(family, &[]);
        for rule in [Some(thinning), None] {
            port.socket.thin(rule);
            let sent =
                (0..16).flat_map(|counter| [1, 2, 5, 0x81].map(|kind| vec![kind, 0, counter]));
            let mut kept: Vec<_> = sent.chain([vec![1]]).collect();
            kept.iter().for_each(|datagram| _ = port.peer.send(datagram).unwrap());
            kept.retain(|it| !rule.is_some_and(|rule| rule.drops(it)));
            assert!(port.take(kept.len()).into_iter().map(|it| it.0).eq(kept));
            assert_eq!(port.socket.kernel_drops(), 20);
        }
    }
}

/// The peer's kernel checks each checksum. The ring has 64 frames, and the last datagrams are too
/// large for the link, so the socket sends those in fragments.
#[test]
fn every_length_arrives_whole_and_in_order_by_ring_or_socket() {
    for (family, most) in [(0, 1472), (1, 1452)] {
        let mut port = Port::open(family, &[("network.send_buffer", "128KiB")]);
        let to: SocketAddr = port.peer.local_addr().unwrap();
        let payload = |len: usize| Vec::from_iter((0..len).map(|n| (n * 7 + len) as u8));
        socket2::SockRef::from(&port.peer).set_recv_buffer_size(1 << 20).unwrap();
        let mut carry = |lengths: &[usize]| {
            let (mut queue, before) = (SendQueue::default(), port.host.namespace.udp_counts()[1]);
            for len in lengths {
                queue.bytes.extend(payload(*len));
                queue.commit(to, true, true);
            }
            eventually("all has left", || {
                assert_eq!(queue.write(&mut port.writer, &port.socket).refused, 0);
                queue.is_empty() && !port.writer.has_unsent()
            });
            for len in lengths {
                let mut buffer = [0; 2048];
                let got = port.peer.recv(&mut buffer).unwrap();
                assert_eq!(buffer[..got], payload(*len));
            }
            port.host.namespace.udp_counts()[1] - before
        };
        eventually("the neighbour is known", || carry(&[1]) == 0);
        let by_socket: u64 = Vec::from_iter(0..=most).chunks(100).map(&mut carry).sum();
        // A neighbour that is stale takes one datagram a second.
        assert!(by_socket < 10, "{by_socket}");
        assert!(carry(&[10, most + 1, 11, most + 2, 12]) >= 2);
    }
}

/// A bridge's driver has no XDP, so the program runs in the network stack. A socket on this host
/// hands it a run of datagrams in one piece; frames from another AF_XDP socket are as from a wire.
#[test]
fn without_driver_support_it_takes_plain_frames_and_leaves_joined_ones_to_the_kernel() {
    for (family, rest) in [(0, "24 dev br0"), (1, "64 dev br0 nodad")] {
        let host = Host::new(&Players::enter(), false, 1);
        let (ip, from) = (host.ips()[family], host.link.ips(1)[family]);
        host.namespace.ip(&format!(
            "address flush dev eth0\nlink add br0 up type bridge\nlink set eth0 master br0\n\
             address add {ip}/{rest}"
        ));
        let (socket, reader, writer) = host.namespace.inside(|| open(ip, &[]));
        assert!(host.namespace.ip("link show br0").contains("xdpgeneric"));
        let peer = UdpSocket::bind((from, 0)).unwrap();
        let mut port = Port { host, socket, reader, writer, peer };
        let mut bypasses = |socket: &Socket, writer: &mut Writer| {
            let (mut queue, before) = (SendQueue::default(), port.host.namespace.udp_counts());
            for number in 0..3 {
                queue.bytes.extend([number; 100]);
                queue.commit(port.socket.address(), true, true);
            }
            queue.write(writer, socket);
            assert!(port.take(3).into_iter().map(|it| it.0).eq((0..3).map(|n| vec![n; 100])));
            port.host.namespace.udp_counts() == before
        };
        let options = socket_options(&Config::default());
        let plain = Socket::listen((from, 0).into(), 1, &options).unwrap().remove(0);
        assert!(!bypasses(&plain, &mut Writer::new(&options)));
        let (socket, _reader, mut writer) = open(from, &[]);
        eventually("the rings carry it", || bypasses(&socket, &mut writer));
    }
}
