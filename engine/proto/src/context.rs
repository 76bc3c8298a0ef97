//! What a connection borrows from its owner for the length of one call.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::buffer_pool::BufferPool;
use super::channel::{Channel, Channels};
use super::congestion::{Law, Rules};
use super::counters::{Counter, Counters};
use super::entropy::Entropy;
use super::event_batch::EventBatch;
use super::keys::Cipher;
use super::memory::ReceiveMemory;
use super::reason::Reason;
use super::spares::Spares;
use super::time::Time;
use super::wire::handshake::{Identity, TransportParameters};

/// The settings that the protocol needs, checked and gathered from a `Config`.
#[derive(Clone, Debug)]
pub struct ProtocolConfig {
    pub identity: Identity,
    /// What we tell the peer about ourselves.
    pub parameters: TransportParameters,
    pub channels: Channels,
    pub close_deadline: Duration,
    pub vet_joins: bool,
    pub sorting: bool,
    pub hold: Duration,
    pub max_keys: usize,
    pub law: Arc<dyn Law>,
    /// The law's, which the packet path reads without a call.
    pub rules: Rules,
    pub max_window: u32,
    pub player_fragment_bytes: usize,
    pub datagrams_per_second: u64,
    pub bytes_per_second: u64,
    /// The first datagram number of each direction: zero, but in tests of the wrap.
    pub first_number: u64,
}

/// Bytes that left a channel's send queue, and go back to its budget.
#[derive(Clone, Copy, Debug)]
pub struct Refund {
    pub channel: Channel,
    pub bytes: usize,
    /// Whether they belong to a large message, which is charged to the server once for all players.
    pub shared: bool,
}

/// What all the connections of one thread share.
#[derive(Debug)]
pub struct ThreadState {
    pub counters: Counters,
    pub memory: ReceiveMemory,
    /// While the thread is overloaded, how long a datagram and its answer wait for it. That is part
    /// of the round trip, or both ends would resend what is only waiting, and add to the load.
    pub lag: Duration,
    /// From the last read of the socket to the next. An acknowledgement may be waiting there, so no
    /// retransmission timeout falls in between.
    pub unread: Range<Time>,
    /// Whether the next datagram is to leave out transfers, which then wait for a turn of their own.
    pub withholds_transfers: bool,
    pub entropy: Entropy,
    pub spares: Spares,
    pub buffers: BufferPool,
    pub sealing: Cipher,
    pub opening: Cipher,
    /// The last call's refunds; the owner drains them.
    pub refunds: Vec<Refund>,
    /// How a server's connection last finished, whether or not the game is told.
    pub last_ending: Option<Ending>,
}

#[derive(Debug)]
pub struct Ending {
    pub reason: Reason,
    /// The player's program went away by choice, though its game gave no reason.
    pub has_quit: bool,
}

impl ThreadState {
    pub fn new(limit: usize, fragment_limit: usize, entropy: Entropy) -> ThreadState {
        ThreadState {
            counters: Counters::default(),
            memory: ReceiveMemory::new(limit, fragment_limit),
            lag: Duration::ZERO,
            unread: Time::NEVER..Time::NEVER,
            withholds_transfers: false,
            entropy,
            spares: Spares::default(),
            buffers: BufferPool::default(),
            sealing: Cipher::default(),
            opening: Cipher::default(),
            refunds: Vec::new(),
            last_ending: None,
        }
    }
}

/// The arguments of every call into a connection.
#[derive(Debug)]
pub struct Context<'a> {
    pub now: Time,
    pub protocol: &'a ProtocolConfig,
    pub thread: &'a mut ThreadState,
    /// Where this player's events go.
    pub events: &'a mut EventBatch,
    /// How many bytes `events` may take before unreliable messages are dropped.
    pub events_limit: usize,
}

impl Context<'_> {
    pub fn count(&mut self, counter: Counter) {
        self.thread.counters[counter] += 1;
    }

    /// How far a peer may send on a reliable channel ahead of what the game has polled.
    pub(crate) fn credit_window(&self) -> u32 {
        self.protocol.parameters.window.min(self.thread.memory.max_credit)
    }

    pub(crate) fn inbox_is_full(&self) -> bool {
        self.events.weight() >= self.events_limit
    }

    pub fn refund(&mut self, channel: Channel, bytes: usize, shared: bool) {
        match self.thread.refunds.last_mut() {
            Some(last) if last.channel == channel && last.shared == shared => last.bytes += bytes,
            _ if channel == Channel::GREETING => {}
            _ => self.thread.refunds.push(Refund { channel, bytes, shared }),
        }
    }
}
