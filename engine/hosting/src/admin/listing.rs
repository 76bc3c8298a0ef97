//! What an operator is shown. The fields are the keys of the JSON.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::time::Duration;

use drumfire_core::PlayerId;
use drumfire_core::operator::Snapshot;
use serde::{Deserialize, Serialize};

/// An idle player is heard within this long, so a longer silence is the link's fault.
const USUAL_SILENCE_MS: f64 = 2000.0;

/// A game's rooms, for listings and the log. It is asked on the admin threads, never on a shard.
pub trait Rooms: Send + Sync + 'static {
    /// All of them, private ones too.
    fn rooms(&self) -> Vec<RoomInfo>;
    /// The name of the player's room, if they are in one.
    fn room_of(&self, player: PlayerId) -> Option<String>;
}

/// One room. Its text comes from players, unescaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RoomInfo {
    /// Its name.
    pub name: String,
    /// The most members that it takes.
    pub capacity: usize,
    /// Those who are connected.
    pub members: Vec<MemberInfo>,
    /// Those whose slots are held.
    pub absent: Vec<AbsentInfo>,
    /// The [`member`](MemberInfo::member) who is host.
    pub host: Option<u32>,
    /// What a private room is joined with.
    pub code: Option<String>,
    /// Whether it is closed to newcomers.
    pub locked: bool,
    /// Whether it is on the public list.
    pub listed: bool,
    /// Its listed properties, unescaped. Bytes that are not UTF-8 show as U+FFFD.
    pub properties: BTreeMap<String, String>,
}

/// One member of a room.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MemberInfo {
    /// The [bits](PlayerId::to_bits) of their player's id.
    pub id: u64,
    /// Their ticket's account, if they came with one.
    pub account: Option<u64>,
    /// What they say of themselves, unescaped. Bytes that are not UTF-8 show as U+FFFD.
    pub profile: String,
    /// Their id within the room.
    pub member: u32,
}

/// A member whose slot is held. They have no connection, and so no player's id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AbsentInfo {
    /// Their id within the room.
    pub member: u32,
    /// Their ticket's account, if they came with one.
    pub account: Option<u64>,
    /// As in [`MemberInfo::profile`].
    pub profile: String,
}

/// One player.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlayerInfo {
    /// The [bits](PlayerId::to_bits) of their id.
    pub id: u64,
    /// Their ticket's account, if they came with one.
    pub account: Option<u64>,
    /// Where they are now.
    pub address: SocketAddr,
    /// Their room's name, unescaped.
    pub room: Option<String>,
    /// The seconds since they joined.
    pub connected_s: u64,
    /// The smoothed round-trip time.
    pub rtt_ms: f64,
    /// Its mean deviation.
    pub jitter_ms: f64,
    /// The share of recent datagrams to them that were lost, from 0 to 1.
    pub loss: f64,
    /// The time since they were last heard.
    pub silence_ms: f64,
    /// What they have sent, without IP and UDP headers.
    pub bytes_received: u64,
    /// What they have been sent.
    pub bytes_sent: u64,
    /// Reliable data for them that has not arrived.
    pub bytes_queued: u64,
}

/// A player, and their traffic over the interval of a [`Top`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlayerRates {
    /// As at the interval's end.
    #[serde(flatten)]
    pub player: PlayerInfo,
    /// Bytes a second from them.
    pub received_per_s: u64,
    /// Bytes a second to them.
    pub sent_per_s: u64,
}

/// A server over a short interval, and the players who stand out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Top {
    /// How many there are.
    pub players: usize,
    /// Whether the server is draining.
    pub draining: bool,
    /// Whether it cannot keep up.
    pub overloaded: bool,
    /// Bytes a second from all of them.
    pub received_per_s: u64,
    /// Bytes a second to all of them.
    pub sent_per_s: u64,
    /// Worst first, by round trip, jitter, loss and silence.
    /// A link's score is its round trip, plus four times its jitter, 10 ms for each percent of loss,
    /// and any silence beyond 2 s.
    pub worst_links: Vec<PlayerRates>,
    /// By bytes received from them, most first.
    pub heaviest_senders: Vec<PlayerRates>,
}

pub fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

impl PlayerInfo {
    /// Without their room.
    pub(super) fn of(snapshot: &Snapshot) -> PlayerInfo {
        PlayerInfo {
            id: snapshot.player.to_bits(),
            account: snapshot.account,
            address: snapshot.address,
            room: None,
            connected_s: snapshot.age.as_secs(),
            rtt_ms: millis(snapshot.link.rtt()),
            jitter_ms: millis(snapshot.link.jitter()),
            loss: (f64::from(snapshot.link.loss()) * 1e4).round() / 1e4,
            silence_ms: millis(snapshot.link.silence()),
            bytes_received: snapshot.bytes_received,
            bytes_sent: snapshot.bytes_sent,
            bytes_queued: snapshot.queued as u64,
        }
    }

    /// In milliseconds, where 1% of loss weighs as much as 10 ms.
    fn badness(&self) -> f64 {
        let silence = (self.silence_ms - USUAL_SILENCE_MS).max(0.0);
        self.rtt_ms + 4.0 * self.jitter_ms + 1000.0 * self.loss + silence
    }
}

impl Top {
    pub(super) fn between(
        before: &[Snapshot],
        after: &[Snapshot],
        interval: Duration,
        rows: usize,
    ) -> Top {
        let before: HashMap<_, _> =
            before.iter().map(|old| (old.player, (old.bytes_received, old.bytes_sent))).collect();
        let per_second = |bytes: u64| (bytes as f64 / interval.as_secs_f64()) as u64;
        let rates = |now: &Snapshot| {
            let earlier = before.get(&now.player).copied().unwrap_or_default();
            PlayerRates {
                player: PlayerInfo::of(now),
                received_per_s: per_second(now.bytes_received - earlier.0),
                sent_per_s: per_second(now.bytes_sent - earlier.1),
            }
        };
        let mut all: Vec<_> = after.iter().map(rates).collect();
        let mut highest = |measure: fn(&PlayerRates) -> f64| {
            all.sort_unstable_by(|a, b| measure(b).total_cmp(&measure(a)));
            all.iter().take(rows).cloned().collect()
        };
        Top {
            worst_links: highest(|rates| rates.player.badness()),
            heaviest_senders: highest(|rates| rates.received_per_s as f64),
            players: all.len(),
            received_per_s: all.iter().map(|it| it.received_per_s).sum(),
            sent_per_s: all.iter().map(|it| it.sent_per_s).sum(),
            ..Top::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use drumfire_proto::connection::PathStats;

    use super::*;

    fn player(id: u64, rtt_ms: u64, loss: f32, silence_s: u64, received: u64) -> Snapshot {
        let path = PathStats { rtt: Duration::from_millis(rtt_ms), loss, ..PathStats::default() };
        Snapshot {
            player: PlayerId::from_bits(id),
            account: None,
            address: ([127, 0, 0, 1], 1).into(),
            age: Duration::ZERO,
            link: path.with_silence(Duration::from_secs(silence_s)),
            bytes_received: received,
            bytes_sent: 0,
            queued: 0,
        }
    }

    #[test]
    fn top_ranks_links_by_all_their_faults_and_senders_by_the_interval_alone() {
        let before = [player(1, 0, 0.0, 0, 1_000_000), player(2, 0, 0.0, 0, 100)];
        let after = [
            player(1, 30, 0.0, 1, 1_000_200),
            player(2, 150, 0.0, 0, 4100),
            player(3, 30, 0.2, 0, 1000),
            player(4, 30, 0.0, 5, 0),
        ];
        let top = Top::between(&before, &after, Duration::from_secs(2), 3);
        let ids = |rows: &[PlayerRates]| rows.iter().map(|it| it.player.id).collect::<Vec<_>>();
        assert_eq!(ids(&top.worst_links), [4, 3, 2]);
        assert_eq!(ids(&top.heaviest_senders), [2, 3, 1]);
        assert_eq!((top.players, top.received_per_s), (4, 2600));
    }
}
