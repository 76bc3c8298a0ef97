//! The protocol's settings, each with its key, default, syntax and help text.

use std::time::Duration;

use super::link::{LinkSyntax, PathSpec};
use super::syntax::{Choice, Count, Flag, Or, Size, Span, Text};
use crate::congestion::Algorithm;
use crate::connection::{Side, SizeLimits};
use crate::wire::item::{MAX_FRAGMENTS, max_unreliable};
use crate::wire::{BASE_DATAGRAM, MAX_DATAGRAM, MIN_DATAGRAM};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const HOUR: u64 = 3_600_000;

section! {
    /// The settings of the protocol itself.
    pub struct Settings {
        "game.id" game_id: String = "", Text(255),
            "Names the game. A client with another name is refused.";
        "game.version" game_version: usize = "0", Count(0, u32::MAX as usize),
            "A client with another version is refused.";

        "network.max_datagram" max_datagram: Option<usize> = "auto", Or("auto", Count(MIN_DATAGRAM, MAX_DATAGRAM)),
            "The packet size: the most bytes in a datagram. A connection uses the lower of its two ends' values, and less if its path narrows. With auto it begins at 1200 and grows to 1452 where the path allows.";

        "connection.timeout" timeout: Duration = "10s", Span(200, HOUR),
            "The silence after which a connection ends; also how long a join may wait to be vetted.";
        "connection.connect_timeout" connect_timeout: Duration = "5s", Span(100, HOUR),
            "How long a client tries its handshake. A busy server that tells it to wait starts the time anew.";
        "connection.close_deadline" close_deadline: Duration = "5s", Span(0, HOUR),
            "How long a close waits while its reliable data makes no progress. A server that is shutting down waits at most twelve times as long in all.";

        "sorting.enabled" sorting: bool = "true", Flag,
            "Whether each frame is sorted. If not, a late sequenced message is dropped.";
        "sorting.hold" hold: Duration = "0", Span(0, 1000),
            "How long a sequenced message may wait, even past a poll, for a datagram missing before it.";

        "congestion.algorithm" algorithm: Algorithm = "udt",
            Choice(&[("udt", Algorithm::Udt), ("udt-classic", Algorithm::UdtClassic)]),
            "The congestion control for what this side sends.";
        "congestion.max_window" max_window: usize = "4MiB", Size(16 * KIB, 16 * MIB),
            "The most bytes in flight on one connection.";

        "limits.max_players" max_players: usize = "16384", Count(1, 2_000_000),
            "Further joins are refused as full.";
        "limits.players_per_address" players_per_address: Option<Option<usize>> = "auto", Or("auto", Or("off", Count(1, 2_000_000))),
            "An IPv4 address or IPv6 /64 with more players than this cannot take the last quarter of limits.max_players. `auto` is a sixteenth of limits.max_players, from 64 to 1000. Loopback is exempt. Raise it, or turn it off, behind a UDP proxy.";
        "limits.message_to_server" message_to_server: usize = "1MiB", Size(KIB, 512 * MIB),
            "The largest reliable message from a client.";
        "limits.message_to_client" message_to_client: usize = "32MiB", Size(KIB, 512 * MIB),
            "The largest reliable message from a server.";
        "limits.max_fragments" max_fragments: usize = "64", Count(1, MAX_FRAGMENTS),
            "The largest unreliable message to send, in datagrams' worth.";
        "limits.max_keys" max_keys: usize = "1024", Count(1, 1 << 20),
            "Keys that the receiver tracks on one player's sequenced channel. Past it nothing goes backwards, but a message that was overtaken may be dropped.";
        "limits.reliable_queue" reliable_queue: usize = "4MiB", Size(KIB, 512 * MIB),
            "The budget of each ready-made reliable channel. Past it, sends return Full; on the reliable-latest channel, past twice as much.";
        "limits.receive_window" receive_window: usize = "4MiB", Size(16 * KIB, 64 * MIB),
            "How far a peer may send on one reliable channel ahead of what the game has polled.";
        "limits.memory" memory: usize = "1GiB", Size(MIB, 1024 * GIB),
            "All queued data: three eighths for reliable sends, an eighth for unreliable ones, and half for what is received. In the last quarter of each, those who hold the most are refused; if it stays full, those who hold the most and make no progress are closed.";
        "limits.inbox_memory" inbox_memory: usize = "64MiB", Size(64 * KIB, GIB),
            "Events waiting in one inbox. Past it, unreliable messages are dropped, and joins and large reliable transfers wait. One player's unreliable messages may take an eighth of what is free.";
        "limits.fragment_memory" fragment_memory: usize = "64MiB", Size(128 * KIB, 64 * GIB),
            "Incomplete unreliable messages of all players. Past it, fragments are dropped.";
        "limits.player_fragment_memory" player_fragment_memory: usize = "1MiB", Size(128 * KIB, 16 * MIB),
            "Incomplete unreliable messages of one player. Past it, their oldest are dropped.";
        "limits.datagrams_per_second" datagrams_per_second: usize = "10000", Count(10, 100_000_000),
            "Datagrams under half full that one player may send. Further ones are dropped.";
        "limits.bytes_per_second" bytes_per_second: usize = "1GiB", Size(4 * KIB, 64 * GIB),
            "Bytes that one player may send. Further datagrams are dropped.";
        "limits.bulk_rate" bulk_rate: Option<usize> = "off", Or("off", Size(4 * KIB, 64 * GIB)),
            "Bytes a second that a server sends to all players together from reliable channels with over 8 KiB waiting, unless their priority is above 0. Set it below the uplink's rate, to keep downloads from queueing in front of the game.";
        "limits.handshakes_per_second" handshakes_per_second: Option<usize> = "auto", Or("auto", Count(1, 1_000_000)),
            "Key exchanges of the whole server. Further clients are told to wait. With `auto` they take whatever time the players leave, but under a CPU quota, or on a single CPU, at most 2000 for each CPU.";
        "limits.pending_handshakes" pending_handshakes: usize = "8192", Count(1, 1_000_000),
            "Key exchanges that no data has followed yet. Past it, the oldest are forgotten, each after the time that so many take at limits.handshakes_per_second, or with `auto` at 2000 a second.";

        "tickets.required" tickets_required: Option<bool> = "auto", Or("auto", Flag),
            "Whether players without a ticket are refused. With `auto` they are, once the server has a ticket key.";
        "tickets.audience" audience: String = "", Text(63),
            "The name of this server or fleet, which a ticket must bear.";

        "link.simulate" link: Option<PathSpec> = "off", Or("off", LinkSyntax),
            "Makes a client's link worse, each way, to try a game on a bad one.";
    }
}

impl Settings {
    /// The size of the handshake's datagrams, at which a connection begins.
    pub fn base_datagram(&self) -> usize {
        self.max_datagram.unwrap_or(BASE_DATAGRAM)
    }

    /// The largest messages that this side sends.
    pub fn size_limits(&self, side: Side) -> SizeLimits {
        let reliable = match side {
            Side::Server => self.message_to_client,
            Side::Client => self.message_to_server,
        };
        let unreliable = max_unreliable(self.base_datagram(), self.max_fragments);
        SizeLimits { reliable: reliable as u32, unreliable: unreliable as u32 }
    }

    /// The players of one address beyond whom it cannot take the last slots. A classroom stays
    /// under it, and so can fill a small server.
    pub fn address_share(&self) -> Option<usize> {
        self.players_per_address.unwrap_or(Some((self.max_players / 16).clamp(64, 1000)))
    }

    /// The most that this end sends or takes.
    pub fn largest_datagram(&self) -> usize {
        self.max_datagram.unwrap_or(MAX_DATAGRAM)
    }
}
