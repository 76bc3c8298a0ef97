//! The seam between the workloads and the contenders: one trait for a server, one for its players.

pub mod drumfire;
pub mod enet;
pub mod floor;
pub mod installed;
pub mod quinn;
pub mod renet;
pub mod socket;

use std::net::SocketAddr;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::clock::{self, Time};
use crate::figure::Figures;
use crate::job::Job;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Unreliable,
    /// A transport that has no such mode sends these as unreliable.
    Sequenced,
    /// Reliable and ordered.
    Reliable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Joining,
    Playing,
    Gone,
}

/// What a player needs to reach a server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invitation {
    pub address: SocketAddr,
    /// The server's certificate, for a transport that has one.
    pub certificate: Vec<u8>,
}

impl From<SocketAddr> for Invitation {
    fn from(address: SocketAddr) -> Self {
        Self { address, certificate: Vec::new() }
    }
}

/// What a server's transport tells its game.
pub trait Game<Player> {
    fn joined(&mut self, player: Player);
    fn left(&mut self, player: Player);
    /// Returns how many of the message's first bytes to send back reliably, if any. Leaving the
    /// echo to the transport lets each use its cheapest way, which for most is not to copy.
    fn message(&mut self, message: &[u8]) -> usize;
}

/// A server.
pub trait Host: Sized {
    type Player: Copy + PartialEq;
    /// Whether it reads its socket and acknowledges only when polled. Such a transport is polled
    /// between the ticks of a slow game, as its documentation asks.
    const RUNS_ONLY_WHEN_POLLED: bool = false;

    fn bind(job: &Job) -> Result<(Self, Invitation)>;
    /// Hands the game all that has arrived. Never waits.
    fn poll(&mut self, game: &mut impl Game<Self::Player>) -> Result<()>;
    /// Queues a message. One that is refused shows as not delivered.
    fn send(&mut self, player: Self::Player, mode: Mode, message: &[u8]);
    fn flush(&mut self) -> Result<()>;
    /// Blocks until there may be something to poll or flush, at most until `deadline`.
    fn wait(&mut self, deadline: Time) -> Result<()>;

    /// Queues the newest state of one entity.
    fn send_keyed(&mut self, player: Self::Player, _key: u32, message: &[u8]) {
        self.send(player, Mode::Sequenced, message);
    }

    /// Passes the rest of a tick.
    fn sleep_until(&mut self, time: Time) {
        clock::sleep_until(time);
    }

    /// Marks the window's edges, for `own_figures`.
    fn set_measuring(&mut self, _measuring: bool) {}

    /// What the transport measured of itself during the window.
    fn own_figures(&self) -> Figures {
        Figures::new()
    }
}

/// Any number of players, numbered from 0, each with a socket of their own.
pub trait Clients: Sized {
    fn new(job: &Job, invitation: Invitation) -> Result<Self>;
    /// Starts the next player's handshake.
    fn add(&mut self) -> Result<()>;
    fn state(&self, player: usize) -> State;
    /// Hands over all that has arrived for the player. Never waits.
    fn poll(&mut self, player: usize, receive: impl FnMut(&[u8])) -> Result<()>;
    /// Queues a message, and says whether it was taken.
    fn send(&mut self, player: usize, mode: Mode, message: &[u8]) -> bool;
    fn flush(&mut self, player: usize) -> Result<()>;
    /// Blocks until some player may have something to poll or flush, at most until `deadline`.
    fn wait(&mut self, deadline: Time) -> Result<()>;

    /// Passes the time until the next player's tick.
    fn sleep_until(&mut self, time: Time) {
        clock::sleep_until(time);
    }
}
