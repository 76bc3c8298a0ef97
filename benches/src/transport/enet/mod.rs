//! ENet, the C library. It does not encrypt.
//! It has no bandwidth limit, checksum or compression, which gives its largest window and least work.

mod binding;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;

pub use self::binding::version;
use self::binding::{Endpoint, Event, Packet, Peer};
use super::{Clients, Game, Host, Invitation, Mode, State, socket};
use crate::clock::{self, Time};
use crate::job::Job;

/// `ENET_PROTOCOL_MAXIMUM_PEER_ID`.
pub const MOST_PLAYERS: usize = 4095;
const CHANNELS: usize = 2;
const RELIABLE_CHANNEL: u8 = 1;
/// ENet does not say when it next wants to resend, and its clock counts milliseconds.
const SERVICE_INTERVAL: Duration = Duration::from_millis(1);
/// Well under 256, since some datagrams carry only acks and pings.
const FEW_MESSAGES: usize = 32;

fn endpoint(peers: usize) -> Result<Endpoint> {
    let endpoint = Endpoint::new(socket::local_address(), peers, CHANNELS)?;
    socket::enlarge(endpoint.socket())?;
    Ok(endpoint)
}

fn send(endpoint: &mut Endpoint, peer: Peer, mode: Mode, message: &[u8]) -> bool {
    let (channel, flags) = match mode {
        Mode::Unreliable => (0, binding::UNSEQUENCED),
        Mode::Sequenced => (0, 0),
        Mode::Reliable => (RELIABLE_CHANNEL, binding::RELIABLE),
    };
    endpoint.packet(message, flags).is_some_and(|packet| endpoint.send(peer, channel, packet))
}

/// Hands over all that has arrived. Each service visits every peer twice, so under steady traffic a
/// loop that ran until one came back empty would spend its time fetching single datagrams. This one
/// stops when a service returns too little to have reached its limit of 256.
fn drain(endpoint: &mut Endpoint, mut handle: impl FnMut(&mut Endpoint, Event)) -> Result<()> {
    loop {
        let (mut messages, mut cut_short) = (0, false);
        let mut next = endpoint.service()?;
        while let Some(event) = next {
            match event {
                Event::Received(..) => messages += 1,
                _ => cut_short = true,
            }
            handle(endpoint, event);
            next = endpoint.check_events()?;
        }
        if messages < FEW_MESSAGES && !cut_short {
            return Ok(());
        }
    }
}

fn next_service(deadline: Time) -> Time {
    deadline.min(clock::now() + SERVICE_INTERVAL)
}

pub struct EnetHost {
    endpoint: Endpoint,
    /// Held until the socket is drained: servicing sends whatever is queued, and they would leave
    /// in datagrams of their own instead of with the snapshots.
    echoes: Vec<(Peer, Packet)>,
}

impl Host for EnetHost {
    type Player = Peer;
    const RUNS_ONLY_WHEN_POLLED: bool = true;

    fn bind(job: &Job) -> Result<(Self, Invitation)> {
        // ENet visits every slot on every flush, so it gets no more than it needs.
        let endpoint = endpoint(job.players)?;
        let invitation = endpoint.address().into();
        Ok((Self { endpoint, echoes: Vec::new() }, invitation))
    }

    fn poll(&mut self, game: &mut impl Game<Peer>) -> Result<()> {
        drain(&mut self.endpoint, |endpoint, event| {
            match event {
                Event::Connected(peer) => {
                    // The default interval and rise, but no fall: the throttle takes the jitter of
                    // polling for congestion, drops unreliable messages and shrinks the window.
                    endpoint.configure_throttle(peer, 5000, 2, 0);
                    game.joined(peer);
                }
                Event::Disconnected(peer) => game.left(peer),
                Event::Received(peer, mut packet) => {
                    if let echo @ 1.. = game.message(packet.bytes()) {
                        packet.truncate(echo);
                        self.echoes.push((peer, packet));
                    }
                }
            }
        })?;
        for (peer, packet) in self.echoes.drain(..) {
            self.endpoint.send(peer, RELIABLE_CHANNEL, packet);
        }
        Ok(())
    }

    fn send(&mut self, player: Peer, mode: Mode, message: &[u8]) {
        send(&mut self.endpoint, player, mode, message);
    }

    fn flush(&mut self) -> Result<()> {
        self.endpoint.flush();
        Ok(())
    }

    fn wait(&mut self, deadline: Time) -> Result<()> {
        Ok(socket::wait([self.endpoint.socket()], next_service(deadline))?)
    }
}

pub struct EnetClients {
    server: SocketAddr,
    players: Vec<(Endpoint, State)>,
}

impl Clients for EnetClients {
    fn new(_: &Job, invitation: Invitation) -> Result<Self> {
        Ok(Self { server: invitation.address, players: Vec::new() })
    }

    fn add(&mut self) -> Result<()> {
        let mut endpoint = endpoint(1)?;
        endpoint.connect(self.server, CHANNELS)?;
        self.players.push((endpoint, State::Joining));
        Ok(())
    }

    fn state(&self, player: usize) -> State {
        self.players[player].1
    }

    fn poll(&mut self, player: usize, mut receive: impl FnMut(&[u8])) -> Result<()> {
        let (endpoint, state) = &mut self.players[player];
        drain(endpoint, |_, event| match event {
            Event::Connected(_) => *state = State::Playing,
            Event::Disconnected(_) => *state = State::Gone,
            Event::Received(_, packet) => receive(packet.bytes()),
        })
    }

    fn send(&mut self, player: usize, mode: Mode, message: &[u8]) -> bool {
        send(&mut self.players[player].0, 0, mode, message)
    }

    fn flush(&mut self, player: usize) -> Result<()> {
        self.players[player].0.flush();
        Ok(())
    }

    fn wait(&mut self, deadline: Time) -> Result<()> {
        let sockets = self.players.iter().map(|(endpoint, _)| endpoint.socket());
        Ok(socket::wait(sockets, next_service(deadline))?)
    }
}
