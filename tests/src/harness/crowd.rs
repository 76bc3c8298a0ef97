//! Threadless clients on one socket of the test's own, so that it decides what is sent, when, and
//! from where.

use std::collections::HashMap;
use std::net::{SocketAddr, UdpSocket};
use std::time::Instant;

use drumfire::{Config, PlayerId, Server, ThreadlessClient};

use super::{Game, MOMENT, Seen, seen};

pub struct Crowd {
    pub clients: Vec<ThreadlessClient>,
    pub socket: UdpSocket,
    server: SocketAddr,
    /// Whose datagrams bear each handshake nonce and each connection id.
    owners: HashMap<Vec<u8>, usize>,
}

fn owner(datagram: &[u8]) -> Option<&[u8]> {
    datagram.get(if *datagram.first()? < 0x80 { 1..5 } else { 2..18 })
}

impl Crowd {
    /// A socket on a free port of this address.
    pub fn socket(ip: &str) -> UdpSocket {
        let socket = UdpSocket::bind((super::player_ip(ip.parse().unwrap()), 0)).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    }

    pub fn new(socket: UdpSocket, server: SocketAddr) -> Crowd {
        Crowd { clients: Vec::new(), socket, server, owners: HashMap::new() }
    }

    /// So many players on loopback, all in.
    pub fn of(count: usize, server: &mut Server, config: &Config) -> (Crowd, Vec<PlayerId>) {
        let mut crowd = Crowd::new(Crowd::socket("127.0.0.1"), server.local_addr());
        let players = crowd.join(count, server, config);
        (crowd, players)
    }

    pub fn dial(&mut self, config: &Config) {
        self.clients.push(ThreadlessClient::new(self.server, config, Instant::now()).unwrap());
    }

    /// Adds players, a few at a time so that the answers fit in the socket's buffer.
    pub fn join(&mut self, count: usize, server: &mut Server, config: &Config) -> Vec<PlayerId> {
        let mut joined = Vec::new();
        while joined.len() < count {
            let wave = (count - joined.len()).min(32);
            (0..wave).for_each(|_| self.dial(config));
            assert!(self.take(wave).iter().all(|event| matches!(event, Seen::Connected(..))));
            joined.extend(server.take(wave).into_iter().map(|seen| match seen {
                Seen::Connected(player, _) => player,
                other => panic!("{other:?} during a join"),
            }));
        }
        joined
    }

    /// Flushes, and returns what the clients would send now.
    pub fn outgoing(&mut self) -> Vec<Vec<u8>> {
        let (now, mut datagrams, mut out) = (Instant::now(), Vec::new(), Vec::new());
        for (index, client) in self.clients.iter_mut().enumerate() {
            client.flush(now);
            while client.transmit(now, &mut out) {
                self.owners.insert(owner(&out).unwrap().into(), index);
                datagrams.push(std::mem::take(&mut out));
            }
        }
        datagrams
    }

    pub fn send(&self, datagrams: &[Vec<u8>]) {
        datagrams.iter().for_each(|it| _ = self.socket.send_to(it, self.server).unwrap());
    }

    /// Takes in what has come, and returns what it sent in turn.
    pub fn pump(&mut self) -> Vec<Vec<u8>> {
        let mut buffer = [0; 2048];
        while let Ok(len) = self.socket.recv(&mut buffer) {
            let datagram = &mut buffer[..len];
            // Another test's server may still be sending to whoever had this port before.
            if let Some(index) = owner(datagram).and_then(|owner| self.owners.get(owner)) {
                self.clients[*index].receive(datagram, Instant::now());
            }
        }
        let datagrams = self.outgoing();
        self.send(&datagrams);
        datagrams
    }
}

impl Game for Crowd {
    fn news(&mut self) -> Vec<Seen> {
        std::thread::sleep(MOMENT);
        self.pump();
        self.clients.iter_mut().flat_map(|client| seen(&client.poll())).collect()
    }
}

/// Says goodbye, so that a server which is dropped next has nobody to wait for.
impl Drop for Crowd {
    fn drop(&mut self) {
        self.clients.iter_mut().for_each(|client| client.close(0, "", Instant::now()));
        for datagram in self.outgoing() {
            let _ = self.socket.send_to(&datagram, self.server);
        }
    }
}
