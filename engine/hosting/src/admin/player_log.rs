//! The log of who joined, left and was refused. Shards queue records and never wait; the thread
//! `player-log` adds the rooms, limits the rate and writes the lines.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use drumfire_core::operator::{Record, Records, Snapshot};
use drumfire_core::{PlayerId, Reason};
use tracing::field::{debug, display};

use super::handle::Admin;
use super::listing::PlayerInfo;

/// The most joins that wait for their room, and the most records that are read at the end.
const MAX_RECORDS: usize = 8192;
const PERIOD: Duration = Duration::from_secs(1);
/// Of each [`Kind`], in a period.
const MAX_LINES: u64 = 100;
/// A game puts a player in a room just after the join. Their line waits so long for its name.
const ROOM_WAIT: Duration = Duration::from_millis(250);
const ROOM_POLL: Duration = Duration::from_millis(5);
/// How long the end waits for a subscriber that is stuck.
const LAST_LINES: Duration = Duration::from_millis(500);

/// Writes a `tracing` event at level `info` for each join, leave and refusal, until it is dropped.
/// Drop it after the server, for the last players' lines.
#[derive(Debug)]
pub struct PlayerLog {
    records: Records,
    is_stopped: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

/// Each has a limit of its own, so that a rush of joins and goodbyes hides nobody's timeout.
#[derive(Clone, Copy)]
enum Kind {
    Join,
    Leave,
    Drop,
    Refusal,
}

struct Writer {
    admin: Admin,
    records: Records,
    /// By [`Kind`], the lines that were due in this period.
    due: [u64; 4],
    /// Joins that wait for their room's name, oldest first, and since when.
    waiting: Vec<(Snapshot, Instant)>,
    /// Each player's room as last seen: the game may have forgotten it by the time they are gone.
    rooms: HashMap<PlayerId, Option<Box<str>>>,
}

impl Admin {
    /// Starts the log of players. A server has one, so this ends the lines of any earlier one.
    ///
    /// Refusals before the key exchange, whose address may be forged, get 20 lines a second. A player
    /// who leaves their room within a few milliseconds may be logged without it.
    pub fn log_players(&self) -> io::Result<PlayerLog> {
        let (records, is_stopped) = (self.operator.records(), Arc::<AtomicBool>::default());
        let writer = Writer {
            admin: self.clone(),
            records: records.clone(),
            due: [0; 4],
            waiting: Vec::new(),
            rooms: HashMap::new(),
        };
        let thread = std::thread::Builder::new().name("player-log".into());
        let stop = is_stopped.clone();
        Ok(PlayerLog { records, is_stopped, thread: thread.spawn(move || writer.run(&stop))? })
    }
}

impl Drop for PlayerLog {
    fn drop(&mut self) {
        self.is_stopped.store(true, Relaxed);
        self.records.close();
        let began = Instant::now();
        while !self.thread.is_finished() && began.elapsed() < LAST_LINES {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Writer {
    fn run(mut self, is_stopped: &AtomicBool) {
        let (mut period_began, mut polled) = (Instant::now(), Instant::now());
        while !is_stopped.load(Relaxed) {
            let left = PERIOD.saturating_sub(period_began.elapsed());
            let record = self.records.next(if self.waiting.is_empty() { left } else { ROOM_POLL });
            record.into_iter().for_each(|record| self.take(record));
            if polled.elapsed() >= ROOM_POLL {
                polled = Instant::now();
                self.write_joins(|since| polled - since >= ROOM_WAIT);
            }
            if period_began.elapsed() >= PERIOD {
                period_began = Instant::now();
                self.end_period();
            }
        }
        let records = self.records.clone();
        std::iter::from_fn(|| records.next(Duration::ZERO))
            .take(MAX_RECORDS)
            .for_each(|record| self.take(record));
        self.write_joins(|_| true);
        self.end_period();
    }

    fn take(&mut self, record: Record) {
        match record {
            Record::Joined(player)
                if self.admin.has_rooms() && self.waiting.len() < MAX_RECORDS =>
            {
                self.waiting.push((player, Instant::now()))
            }
            Record::Joined(player) => self.write_join(&player, None),
            Record::Left(player, reason) => self.write_leave(&player, reason.as_ref()),
            Record::TurnedDown(Snapshot { player, account, address, .. }, reason) => {
                if self.allows(Kind::Refusal) {
                    let reason = display(reason);
                    tracing::info!(%player, account, %address, reason, "player refused");
                }
            }
            Record::Refused { address, account, refusal } => {
                let reason = display(Reason::Refused(refusal));
                tracing::info!(account, %address, reason, "player refused");
            }
        }
    }

    /// Those whose room is known by now, and those that can wait no longer.
    fn write_joins(&mut self, is_overdue: impl Fn(Instant) -> bool) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|(joined, since)| {
            let room = self.admin.room_of(joined.player);
            let waits = room.is_none() && !is_overdue(*since);
            if !waits {
                self.write_join(joined, room);
            }
            waits
        });
        self.waiting = waiting;
    }

    fn write_join(&mut self, joined: &Snapshot, room: Option<String>) {
        let Snapshot { player, account, address, .. } = *joined;
        if self.allows(Kind::Join) {
            let room = room.as_ref().map(debug);
            tracing::info!(%player, account, %address, room, "player joined");
        }
        if self.admin.has_rooms() {
            self.rooms.insert(player, room.map(Into::into));
        }
    }

    fn write_leave(&mut self, gone: &Snapshot, reason: Option<&Reason>) {
        if let Some(at) = self.waiting.iter().position(|(joined, _)| joined.player == gone.player) {
            let (joined, _) = self.waiting.remove(at);
            self.write_join(&joined, self.admin.room_of(gone.player));
        }
        let last_seen = self.rooms.remove(&gone.player).flatten();
        let by_choice =
            matches!(reason, None | Some(Reason::ClosedByPeer { .. } | Reason::Shutdown));
        if !self.allows(if by_choice { Kind::Leave } else { Kind::Drop }) {
            return;
        }
        let room = self.admin.room_of(gone.player).or(last_seen.map(Into::into));
        let info = PlayerInfo::of(gone);
        tracing::info!(
            player = info.id,
            account = info.account,
            address = %info.address,
            room = room.map(debug),
            connected_s = info.connected_s,
            rtt_ms = info.rtt_ms,
            jitter_ms = info.jitter_ms,
            loss = info.loss,
            silence_ms = info.silence_ms,
            bytes_received = info.bytes_received,
            bytes_sent = info.bytes_sent,
            reason = %reason.map_or("they quit".into(), Reason::to_string),
            "player left"
        );
    }

    fn allows(&mut self, kind: Kind) -> bool {
        self.due[kind as usize] += 1;
        self.due[kind as usize] <= MAX_LINES
    }

    fn end_period(&mut self) {
        let [joins, leaves, drops, turned_down] =
            std::mem::take(&mut self.due).map(|due| due.saturating_sub(MAX_LINES));
        let refusals = turned_down + self.records.take_skipped_refusals();
        let unread = self.records.take_unread();
        if joins + leaves + drops + refusals + unread > 0 {
            tracing::info!(
                joins,
                leaves,
                drops,
                refusals,
                unread,
                "lines about players were left out"
            );
        }
        if unread > 0 {
            // Some of them were the leaves that would have removed these.
            let monitor = self.admin.operator.monitor();
            self.rooms.retain(|player, _| monitor.silence(*player).is_some());
        }
        for (player, room) in self.rooms.iter_mut().filter(|(_, room)| room.is_none()) {
            *room = self.admin.room_of(*player).map(Into::into);
        }
    }
}
