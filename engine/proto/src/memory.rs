//! The memory that peers make one shard or client hold, and who may have more of it. As it fills,
//! those who hold the most are refused first.

/// A peer who holds less than this is always heard.
const LITTLE_BYTES: usize = 4 << 10;
/// A peer with less than this waiting for the game may use the last quarter of the memory.
const MODEST_BYTES: usize = 64 << 10;

/// The account of what has been received and is still held. All sizes are in bytes.
#[derive(Debug)]
pub struct ReceiveMemory {
    /// Reliable data that is out of order, paused, or part of an unfinished message.
    pub streams: usize,
    /// Unfinished unreliable messages, and sequenced ones on hold.
    pub fragments: usize,
    /// Events that the game has not finished with.
    pub unpolled: usize,
    /// The bound on `streams` and `unpolled` together.
    pub limit: usize,
    pub fragment_limit: usize,
    /// The unreliable messages that the present peer may still add to the game's next frame.
    pub unreliable_quota: usize,
    /// How many messages of one reliable channel may wait for the game. The rest wait as bytes.
    pub max_unpolled_messages: u32,
    /// The most credit to give a reliable channel, if that is less than `limits.receive_window`.
    pub max_credit: u32,
}

/// What one peer makes us hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Holding {
    /// The messages that are being put together.
    pub unfinished: usize,
    /// All the rest: out of order, paused or not yet polled.
    pub waiting: usize,
}

impl ReceiveMemory {
    pub fn new(limit: usize, fragment_limit: usize) -> ReceiveMemory {
        ReceiveMemory {
            streams: 0,
            fragments: 0,
            unpolled: 0,
            limit,
            fragment_limit,
            unreliable_quota: usize::MAX,
            max_unpolled_messages: u32::MAX,
            max_credit: u32::MAX,
        }
    }

    pub fn free(&self) -> usize {
        self.limit.saturating_sub(self.streams + self.unpolled)
    }

    /// Whether a peer's next reliable segment may be stored. A full inbox counts as short of memory
    /// for its own players alone.
    pub fn admits(&self, holding: Holding, in_order: bool, inbox_is_full: bool) -> bool {
        let modest = in_order && holding.waiting < MODEST_BYTES;
        (self.free() > self.limit / 4 && !inbox_is_full)
            || (modest && self.streams + self.unpolled <= self.limit)
            || holding.waiting + holding.unfinished < LITTLE_BYTES
    }

    /// One peer's share of the next frame, for unreliable messages. It is a part of the room that
    /// is left, so that a flood always leaves some for the other players.
    pub fn frame_share(&self, inbox_room: usize) -> usize {
        let room = inbox_room.min(self.free());
        (room / 8).max(room.min(MODEST_BYTES)).max(LITTLE_BYTES)
    }
}
