//! The little that the game's threads and a shard share about each player, all in atomics: enough
//! for `send` to answer at once without asking the shard.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};
use std::time::Duration;

use drumfire_proto::Progress;
use drumfire_proto::channel::{Channel, READY_MADE};
use drumfire_proto::connection::{Connection, PathStats, SizeLimits};
use drumfire_proto::message::SendCost;
use drumfire_proto::outgoing::Usage;
use drumfire_proto::player::PlayerId;
use drumfire_proto::time::{Stamp, Time};
use parking_lot::Mutex;

use super::placement::Placement;

const CHUNK: usize = 256;
/// The top bit of a channel's count: the game has asked to hear when there is room.
const WATCHED: u32 = 1 << 31;

/// One shard's entries, by slot. They are made a chunk at a time, so memory follows the players.
#[derive(Debug)]
pub struct PlayerTable {
    chunks: Box<[OnceLock<Box<[PlayerShared]>>]>,
    custom_channels: usize,
}

/// An entry outlives its players. Its counts are never reset: whoever is charged for a message that
/// races with a departure is refunded when the shard drops it.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct PlayerShared {
    /// Zero while nobody may be sent to.
    player: AtomicU64,
    max_reliable: AtomicU32,
    max_unreliable: AtomicU32,
    ready_made: [AtomicU32; READY_MADE],
    rtt_micros: AtomicU32,
    jitter_micros: AtomicU32,
    /// Outgoing and incoming, out of `u16::MAX`.
    losses: [AtomicU16; 2],
    backlog: AtomicU32,
    /// The datagram size, and then the shares of parity and of repairs in a byte each.
    size_and_parity: AtomicU32,
    rate: AtomicU32,
    excess: AtomicU32,
    last_heard: AtomicU64,
    /// The parts of each channel's [`Usage`].
    unacknowledged: [AtomicU32; READY_MADE],
    used_at: [AtomicU16; READY_MADE],
    custom: Box<[CustomChannel]>,
    progress: Mutex<Vec<(Channel, Progress)>>,
    address: Mutex<Option<SocketAddr>>,
}

/// The same figures for one of the game's own channels.
#[derive(Debug, Default)]
struct CustomChannel {
    count: AtomicU32,
    unacknowledged: AtomicU32,
    used_at: AtomicU16,
}

impl PlayerTable {
    pub fn new(slots: usize, channels: usize) -> PlayerTable {
        let chunks = (0..slots.div_ceil(CHUNK)).map(|_| OnceLock::new()).collect();
        PlayerTable { chunks, custom_channels: channels - READY_MADE }
    }

    /// For the shard, which uses no slot past the table's size.
    #[inline]
    pub fn entry(&self, slot: usize) -> &PlayerShared {
        &self.chunks[slot / CHUNK].get_or_init(|| self.new_chunk())[slot % CHUNK]
    }

    #[cold]
    fn new_chunk(&self) -> Box<[PlayerShared]> {
        let custom = || (0..self.custom_channels).map(|_| Default::default()).collect();
        (0..CHUNK).map(|_| PlayerShared { custom: custom(), ..PlayerShared::default() }).collect()
    }

    /// For the game, which may ask about anybody.
    #[inline]
    pub fn find(&self, player: PlayerId) -> Option<&PlayerShared> {
        let entry = &self.chunks.get(player.slot() / CHUNK)?.get()?[player.slot() % CHUNK];
        (entry.player.load(Acquire) == player.to_bits() && player != PlayerId::SERVER)
            .then_some(entry)
    }

    /// A scan, for those who watch the server.
    pub fn players(&self) -> impl Iterator<Item = PlayerId> {
        let entries = self.chunks.iter().filter_map(OnceLock::get).flatten();
        let ids = entries.map(|entry| PlayerId::from_bits(entry.player.load(Relaxed)));
        ids.filter(|id| *id != PlayerId::SERVER)
    }
}

impl PlayerShared {
    pub fn assign(&self, player: PlayerId, limits: SizeLimits) {
        let custom = self.custom.iter().map(|custom| (&custom.unacknowledged, &custom.used_at));
        for (unacknowledged, used_at) in self.unacknowledged.iter().zip(&self.used_at).chain(custom)
        {
            unacknowledged.store(0, Relaxed);
            used_at.store(0, Relaxed);
        }
        self.progress.lock().clear();
        self.max_reliable.store(limits.reliable, Relaxed);
        self.max_unreliable.store(limits.unreliable, Relaxed);
        self.player.store(player.to_bits(), Release);
    }

    /// Stops further sends, unless the slot has already passed to somebody else.
    pub fn vacate(&self, player: PlayerId) {
        let _ = self.player.compare_exchange(player.to_bits(), 0, Release, Relaxed);
    }

    #[inline]
    pub fn size_limits(&self) -> SizeLimits {
        SizeLimits {
            reliable: self.max_reliable.load(Relaxed),
            unreliable: self.max_unreliable.load(Relaxed),
        }
    }

    /// The channel must be one that the game defined.
    #[inline]
    fn count(&self, channel: Channel) -> &AtomicU32 {
        let id = usize::from(channel.id());
        self.ready_made.get(id).unwrap_or_else(|| &self.custom[id - READY_MADE].count)
    }

    #[inline]
    fn usage_of(&self, channel: Channel) -> (&AtomicU32, &AtomicU16) {
        let id = usize::from(channel.id());
        match id.checked_sub(READY_MADE).map(|custom| &self.custom[custom]) {
            Some(custom) => (&custom.unacknowledged, &custom.used_at),
            None => (&self.unacknowledged[id], &self.used_at[id]),
        }
    }

    /// As of the player's last turn.
    pub fn usage(&self, channel: Channel) -> Usage {
        let (unacknowledged, used_at) = self.usage_of(channel);
        Usage {
            unacknowledged: unacknowledged.load(Relaxed),
            used_at: Stamp(used_at.load(Relaxed)),
        }
    }

    pub fn progress(&self, channel: Channel) -> Option<Progress> {
        self.progress.lock().iter().find(|(other, _)| *other == channel).map(|(_, it)| *it)
    }

    pub fn queued(&self, channel: Channel) -> usize {
        (self.count(channel).load(Relaxed) & !WATCHED) as usize
    }

    #[inline]
    pub fn try_charge(&self, channel: Channel, send_cost: &SendCost) -> bool {
        let charge = |count: u32| {
            send_cost.fits((count & !WATCHED) as usize).then(|| count + send_cost.cost as u32)
        };
        self.count(channel).fetch_update(Relaxed, Relaxed, charge).is_ok()
    }

    #[inline]
    pub fn refund(&self, channel: Channel, bytes: usize) {
        self.count(channel).fetch_sub(bytes as u32, Relaxed);
    }

    /// Returns whether the channel was not watched yet.
    pub fn watch(&self, channel: Channel) -> bool {
        self.count(channel).fetch_or(WATCHED, Relaxed) & WATCHED == 0
    }

    pub fn unwatch(&self, channel: Channel) {
        self.count(channel).fetch_and(!WATCHED, Relaxed);
    }

    #[inline]
    pub fn publish_channels(&self, connection: &mut Connection) {
        for (channel, usage) in connection.usage() {
            let (unacknowledged, used_at) = self.usage_of(channel);
            unacknowledged.store(usage.unacknowledged, Relaxed);
            used_at.store(usage.used_at.0, Relaxed);
        }
        // While the game is reading it, the news waits for the next turn.
        if connection.has_progressed()
            && let Some(mut progress) = self.progress.try_lock()
        {
            progress.clear();
            progress.extend(connection.progress());
            connection.forget_progressed();
        }
    }

    #[inline]
    pub fn publish(&self, path_stats: &PathStats) {
        self.rtt_micros.store(path_stats.rtt.as_micros() as u32, Relaxed);
        self.jitter_micros.store(path_stats.jitter.as_micros() as u32, Relaxed);
        for (stored, share) in self.losses.iter().zip([path_stats.loss, path_stats.incoming_loss]) {
            stored.store((share * f32::from(u16::MAX) + 0.5) as u16, Relaxed);
        }
        self.backlog.store(path_stats.backlog.try_into().unwrap_or(u32::MAX), Relaxed);
        self.excess.store(path_stats.excess as u32, Relaxed);
        self.rate.store(path_stats.rate, Relaxed);
        let [high, low] = path_stats.datagram_size.to_be_bytes();
        let [parity, repaired] =
            [path_stats.parity, path_stats.repaired].map(|share| (share * 255.0 + 0.5) as u8);
        self.size_and_parity.store(u32::from_be_bytes([high, low, parity, repaired]), Relaxed);
    }

    pub fn path_stats(&self) -> PathStats {
        let [high, low, parity, repaired] = self.size_and_parity.load(Relaxed).to_be_bytes();
        let [loss, incoming_loss] = self
            .losses
            .each_ref()
            .map(|share| f32::from(share.load(Relaxed)) / f32::from(u16::MAX));
        PathStats {
            datagram_size: u16::from_be_bytes([high, low]),
            parity: f32::from(parity) / 255.0,
            repaired: f32::from(repaired) / 255.0,
            rtt: Duration::from_micros(self.rtt_micros.load(Relaxed).into()),
            jitter: Duration::from_micros(self.jitter_micros.load(Relaxed).into()),
            loss,
            incoming_loss,
            rate: self.rate.load(Relaxed),
            excess: self.excess.load(Relaxed) as usize,
            backlog: self.backlog.load(Relaxed) as usize,
        }
    }

    #[inline]
    pub fn set_last_heard(&self, time: Time) {
        self.last_heard.store(time.0, Relaxed);
    }

    pub fn last_heard(&self) -> Time {
        Time(self.last_heard.load(Relaxed))
    }

    pub fn set_address(&self, address: SocketAddr) {
        *self.address.lock() = Some(address);
    }

    pub fn address(&self) -> Option<SocketAddr> {
        *self.address.lock()
    }
}
