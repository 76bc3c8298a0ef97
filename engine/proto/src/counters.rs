//! Everything that is counted. Each thread counts into plain integers of its own.

use std::ops::{Index, IndexMut};

macro_rules! counters {
    ($($variant:ident $name:literal $help:literal,)*) => {
        /// One kind of thing that happens.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter { $(#[doc = $help] $variant,)* }

        impl Counter {
            pub const ALL: &[Counter] = &[$(Counter::$variant,)*];

            /// Names that begin `dropped_` are datagrams dropped, by cause.
            pub fn name(self) -> &'static str {
                match self { $(Counter::$variant => $name,)* }
            }
            pub fn help(self) -> &'static str {
                match self { $(Counter::$variant => $help,)* }
            }
        }
    };
}

counters! {
    DatagramsReceived "datagrams_received" "Datagrams read from the sockets.",
    BytesReceived "bytes_received" "Bytes read from the sockets.",
    DatagramsSent "datagrams_sent" "Datagrams written to the sockets.",
    BytesSent "bytes_sent" "Bytes written to the sockets.",
    ReceiveCalls "receive_calls" "System calls that read at least one datagram.",
    SendCalls "send_calls" "System calls that wrote datagrams.",
    GsoFallbacks "gso_fallbacks" "Routes on which the host rejected segmentation offload, or on which segmented datagrams vanished.",
    MessagesReceived "messages_received" "Messages put in an inbox.",
    MessagesSent "messages_sent" "Messages queued for a player.",
    Joins "joins" "Players let in by the engine.",
    Leaves "leaves" "Players gone, for any reason.",
    Timeouts "timeouts" "Connections that fell silent.",
    Violations "protocol_violations" "Connections closed for breaking the protocol.",
    MemoryEvictions "memory_evictions" "Players closed to free memory.",
    Refusals "refusals" "Handshakes refused with a cause.",
    Handshakes "handshakes" "Key exchanges performed.",
    HandshakesAbandoned "handshakes_abandoned" "Key exchanges that no data followed.",
    ResetsSent "resets_sent" "Stateless resets sent for connections that the server does not have.",
    Roams "roams" "Connections that moved to a new address.",
    DroppedMalformed "dropped_malformed" "Datagrams that are too short or not of this protocol.",
    DroppedOversized "dropped_oversized" "Datagrams over the size limit.",
    DroppedUnknown "dropped_unknown_connection" "Datagrams for no known connection.",
    DroppedForged "dropped_forged" "Datagrams that failed authentication.",
    DroppedDuplicate "dropped_duplicate" "Datagrams that were duplicated, replayed or too old.",
    DroppedCookie "dropped_bad_cookie" "Handshakes with a wrong or expired cookie.",
    DroppedRateLimit "dropped_rate_limit" "Datagrams over a connection's rate limit.",
    DroppedShardQueue "dropped_shard_queue" "Datagrams that met a full queue to their shard.",
    DroppedSendQueue "dropped_send_queue" "Datagrams that met a full send queue, or waited too long for a slow route.",
    DroppedSendError "dropped_send_error" "Datagrams that the host would not send.",
    DroppedOverload "dropped_overload" "Datagrams of unreliable data that an overloaded server read and did not open.",
    DroppedUpload "dropped_upload" "Datagrams of uploads that a busy shard left unopened, for their senders to slow down and send again.",
    DroppedKernel "dropped_kernel" "Datagrams that met a full socket buffer, or that an overloaded server had the kernel drop.",
    Reordered "reordered" "Datagrams that arrived after a later one.",
    Saved "saved" "Late sequenced messages that sorting put back in order.",
    Stale "stale" "Sequenced messages older than one that the game was already handed.",
    KeyResets "key_resets" "Times that a channel reached limits.max_keys.",
    InboxOverflows "inbox_overflows" "Unreliable messages dropped at a full inbox, or over one player's share of it.",
    OverloadDrops "overload_drops" "Unreliable messages that were not sent because the server was overloaded.",
    MemoryRefusals "memory_refusals" "Reliable segments left unacknowledged for lack of memory.",
    SendsRefused "sends_refused" "Sends that returned Full.",
    SendsRefusedMemory "sends_refused_memory" "Sends that returned Full because of limits.memory.",
    Expired "messages_expired" "Unreliable messages that waited too long to be sent.",
    Superseded "messages_superseded" "Sequenced and reliable-latest messages replaced before being sent.",
    Shed "messages_shed" "Unreliable messages dropped from a queue over its budget, to make room for newer ones.",
    Lost "datagrams_lost" "Datagrams sent that the peer reported lost.",
    FalseNaks "false_naks" "Datagrams reported lost that then arrived.",
    Resends "resends" "Reliable segments sent again after a loss.",
    Repeats "repeats" "Reliable segments repeated in spare room on a lossy path.",
    Probes "retransmission_timeouts" "Times that no acknowledgement came in time.",
    FragmentsSent "fragments_sent" "Pieces of unreliable messages sent.",
    FragmentsReceived "fragments_received" "Pieces of unreliable messages received.",
    FragmentsRejected "fragments_rejected" "Pieces that conflicted or were over a memory budget.",
    Reassembled "fragmented_delivered" "Unreliable messages put back together.",
    ReassemblyExpired "fragmented_expired" "Unreliable messages discarded incomplete.",
    FragmentingAbandoned "fragmented_abandoned" "Unreliable messages that could not be sent in time.",
    ParityBytes "parity_bytes_sent" "Bytes of parity sent with fragments on lossy paths.",
    FragmentsRepaired "fragments_repaired" "Missing pieces of unreliable messages rebuilt from parity.",
    TailRepairs "tail_repairs" "Datagrams sent on a lossy path only to repeat the newest reliable segments.",
    SizeProbes "path_probes" "Datagrams of padding sent to try a size.",
    PathIncreases "path_increases" "Times that a connection's datagrams grew after a probe.",
    BlackHoles "path_black_holes" "Times that a connection's datagrams shrank because large ones vanished.",
    PathSizeSamples "path_size_samples" "Readings of a connection's datagram size, about one a second.",
    PathSizeBytes "path_size_bytes" "The sum of those readings. Divide by their number for the mean size.",
    CongestionUpdates "congestion_updates" "Steps of a connection's congestion controller.",
    CongestionCuts "congestion_cuts" "Times that a congestion controller slowed a connection.",
}

/// A value for every [`Counter`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counters(pub [u64; Counter::ALL.len()]);

impl Default for Counters {
    fn default() -> Counters {
        Counters([0; Counter::ALL.len()])
    }
}

impl Index<Counter> for Counters {
    type Output = u64;
    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counters {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}
