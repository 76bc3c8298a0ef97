//! What every contender's players do, all on the load process's main thread.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::stamp::{Payloads, Stamp};
use super::{
    CATCH_UP_LIMIT, DOWNLOAD_BYTES, ENTITY_BYTES, MESSAGES_IN_FLIGHT, MIXED_IN_FLIGHT, Orders,
    SEQUENCED_PER_TICK, SNAPSHOT_BYTES, Schedule, Window, Workload,
};
use crate::clock::{self, Time};
use crate::job::Job;
use crate::tally::{Delays, Tally};
use crate::transport::{Clients, Mode, State};

/// Handshakes under way at once, except in the workload that measures a rush.
const JOINING_AT_ONCE: usize = 128;
/// Handshakes begun between two looks at those under way.
const JOINS_PER_PASS: usize = 32;
const JOIN_DEADLINE: Duration = Duration::from_secs(30);
const LOBBY_PAUSE: Duration = Duration::from_millis(1);
/// The rate at which players with no tick of their own keep their connections alive in the lobby.
const LOBBY_HZ: u32 = 100;
/// How long to play on after the window for its stragglers, on top of three ticks. A message
/// that is lost twice on a long path takes most of it.
const STRAGGLERS: Duration = Duration::from_secs(1);
/// How long to wait after the window for the last confirmations.
const DRAIN_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Joined {
    pub players: usize,
    pub took: Duration,
}

/// What the players saw of the messages due in the window.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LoadReport {
    pub unreliable_due: u64,
    pub reliable_due: u64,
    /// From when the server's tick was due until the player was handed its snapshot.
    pub snapshots: Delays,
    /// Round trips, from when the message was due.
    pub echoes: Delays,
    /// Echoes that arrived during the window, whenever they were due.
    pub echoes_in_window: u64,
    /// The bytes of the download that arrived during the window.
    pub downloaded: u64,
    /// How far behind its own schedule the load ran.
    pub lag: Delays,
    pub connected: usize,
    pub corrupt: u64,
}

pub struct Load<C> {
    clients: C,
    workload: Workload,
    players: usize,
    /// Players who have begun to join.
    started: usize,
    /// In a troubled arena, one moment for each further player who joins.
    newcomers: Option<Schedule>,
    /// One moment per player per tick, so that their phases are spread evenly.
    turns: Schedule,
    /// Per player, the last sequenced or reliable message sent.
    sent: Vec<u32>,
    inbox: Inbox,
    lag: Tally,
    unreliable_due: u64,
    reliable_due: u64,
}

/// Checks and counts what the players receive.
struct Inbox {
    window: Option<Window>,
    payloads: Payloads,
    echo_bytes: usize,
    /// Per player, the last message echoed.
    echoed: Vec<u32>,
    snapshots: Tally,
    echoes: Tally,
    echoes_in_window: u64,
    downloaded: u64,
    corrupt: u64,
}

impl<C: Clients> Load<C> {
    pub fn new(clients: C, &Job { workload, players, troubled, .. }: &Job) -> Self {
        let hz = workload.hz().unwrap_or(LOBBY_HZ);
        Self {
            clients,
            workload,
            players,
            started: 0,
            newcomers: troubled.then(|| Schedule::new(clock::now(), 1)),
            turns: Schedule::new(clock::now(), u64::from(hz) * players as u64),
            sent: vec![0; players],
            inbox: Inbox {
                window: None,
                payloads: Payloads::new(),
                echo_bytes: workload.echo_bytes(),
                echoed: vec![0; players],
                snapshots: Tally::new(),
                echoes: Tally::new(),
                echoes_in_window: 0,
                downloaded: 0,
                corrupt: 0,
            },
            lag: Tally::new(),
            unreliable_due: 0,
            reliable_due: 0,
        }
    }

    /// Joins everyone who can. Those who are in keep their connections alive meanwhile.
    pub fn join(&mut self) -> Result<Joined> {
        let began = clock::now();
        let at_once = if self.workload == Workload::Joins { self.players } else { JOINING_AT_ONCE };
        let mut joining = Vec::new();
        while (self.started < self.players || !joining.is_empty())
            && clock::now() < began + JOIN_DEADLINE
        {
            let room = (at_once - joining.len()).min(self.players - self.started);
            for _ in 0..room.min(JOINS_PER_PASS) {
                self.clients.add()?;
                joining.push(self.started);
                self.started += 1;
            }
            for &player in &joining {
                self.service(player)?;
            }
            joining.retain(|&player| self.clients.state(player) == State::Joining);
            self.take_turns()?;
            let pause = if room > JOINS_PER_PASS { Duration::ZERO } else { LOBBY_PAUSE };
            self.clients.sleep_until(clock::now() + pause);
        }
        Ok(Joined { players: self.connected(), took: clock::now() - began })
    }

    /// Waits to be told the window, then plays through it.
    pub fn play(&mut self, orders: &Orders) -> Result<LoadReport> {
        let window = loop {
            if let Some(window) = orders.window() {
                break window;
            }
            self.take_turns()?;
            self.clients.sleep_until(clock::now() + LOBBY_PAUSE);
        };
        self.inbox.window = Some(window);
        match (self.workload, self.workload.hz()) {
            (_, Some(hz)) => self.pace(window.end + STRAGGLERS + Duration::from_secs(3) / hz)?,
            (Workload::Bulk { in_flight }, _) => self.keep_in_flight(in_flight, window)?,
            _ => self.keep_in_flight(MESSAGES_IN_FLIGHT, window)?,
        }
        Ok(LoadReport {
            unreliable_due: self.unreliable_due,
            reliable_due: self.reliable_due,
            snapshots: self.inbox.snapshots.delays(),
            echoes: self.inbox.echoes.delays(),
            echoes_in_window: self.inbox.echoes_in_window,
            downloaded: self.inbox.downloaded,
            lag: self.lag.delays(),
            connected: self.connected(),
            corrupt: self.inbox.corrupt,
        })
    }

    fn pace(&mut self, stop: Time) -> Result<()> {
        while self.turns.due() < stop {
            if self.workload.polling_hz().is_some() {
                self.clients.sleep_until(self.turns.due());
            } else {
                self.clients.wait(self.turns.due())?;
                (0..self.started).try_for_each(|player| self.service(player))?;
            }
            self.take_turns()?;
            if let Some(newcomers) = self.newcomers.as_mut().filter(|it| it.due() <= clock::now()) {
                self.clients.add()?;
                self.clients.flush(self.players + newcomers.index as usize)?;
                newcomers.advance();
            }
            if self.workload == Workload::Mixed {
                (0..self.started).try_for_each(|player| self.top_up(player))?;
            }
        }
        Ok(())
    }

    /// Keeps the transfer of the mixed workload from running dry.
    fn top_up(&mut self, player: usize) -> Result<()> {
        while self.sent[player] - self.inbox.echoed[player] < MIXED_IN_FLIGHT
            && self.send(player, Mode::Reliable, clock::now())
        {}
        self.clients.flush(player)
    }

    /// Gives each player whose moment has come one tick: poll, send, flush.
    fn take_turns(&mut self) -> Result<()> {
        let horizon = clock::now();
        while self.turns.due() <= horizon {
            let due = self.turns.due();
            let player = (self.turns.index % self.players as u64) as usize;
            let tick = self.turns.index / self.players as u64;
            self.turns.advance();
            let lag = clock::now() - due;
            let (unreliable, reliable) = self.script(player, tick);
            if self.inbox.measures(due) {
                self.lag.record(lag);
                self.unreliable_due += unreliable.len() as u64;
                self.reliable_due += u64::from(reliable);
            }
            if player >= self.started || lag > CATCH_UP_LIMIT {
                continue;
            }
            self.poll(player)?;
            for &mode in unreliable.iter().chain(reliable.then_some(&Mode::Reliable)) {
                self.send(player, mode, due);
            }
            self.clients.flush(player)?;
        }
        Ok(())
    }

    /// What a player sends in a tick: its unreliable messages, and whether a reliable one follows.
    fn script(&self, player: usize, tick: u64) -> (&'static [Mode], bool) {
        match self.workload {
            _ if self.inbox.window.is_none() => (&[], false),
            Workload::Arena { hz, reliable, .. } => {
                (&[Mode::Unreliable], reliable && (tick + player as u64).is_multiple_of(hz.into()))
            }
            Workload::Sequenced => (&[Mode::Sequenced; SEQUENCED_PER_TICK], false),
            Workload::Latency | Workload::Echo => (&[], true),
            Workload::Mixed => (&[Mode::Unreliable], false),
            Workload::Joins | Workload::Messages | Workload::Bulk { .. } => (&[], false),
        }
    }

    /// Sends a reliable message for each one that is answered.
    fn keep_in_flight(&mut self, in_flight: u32, window: Window) -> Result<()> {
        loop {
            for player in 0..self.started {
                self.poll(player)?;
                let now = clock::now();
                while now < window.end
                    && self.sent[player] - self.inbox.echoed[player] < in_flight
                    && self.send(player, Mode::Reliable, now)
                {
                    if window.contains(now) {
                        self.reliable_due += 1;
                    }
                }
                self.clients.flush(player)?;
            }
            let now = clock::now();
            let drained = now >= window.end && self.sent == self.inbox.echoed;
            if drained || now >= window.end + DRAIN_DEADLINE {
                return Ok(());
            }
            self.clients.wait(now + STRAGGLERS)?;
        }
    }

    fn send(&mut self, player: usize, mode: Mode, due: Time) -> bool {
        let stamp = Stamp { due, sequence: self.sent[player] + 1, player: player as u16, mode };
        let message = self.inbox.payloads.write(stamp, self.workload.bytes_to_server(mode));
        let taken = self.clients.send(player, mode, message);
        if taken && mode != Mode::Unreliable {
            self.sent[player] += 1;
        }
        taken
    }

    fn poll(&mut self, player: usize) -> Result<()> {
        // One reading of the clock per poll, taken once the transport has something to hand over.
        let mut now = None;
        self.clients.poll(player, |message| {
            self.inbox.receive(player, message, *now.get_or_insert_with(clock::now));
        })
    }

    fn service(&mut self, player: usize) -> Result<()> {
        self.poll(player)?;
        self.clients.flush(player)
    }

    fn connected(&self) -> usize {
        (0..self.started).filter(|&player| self.clients.state(player) == State::Playing).count()
    }
}

impl Inbox {
    fn measures(&self, time: Time) -> bool {
        self.window.is_some_and(|window| window.contains(time))
    }

    fn receive(&mut self, player: usize, message: &[u8], now: Time) {
        if let Ok(entity) = <[u8; ENTITY_BYTES]>::try_from(message) {
            let due = Duration::from_nanos(u64::from_le_bytes(entity));
            if self.measures(due) {
                self.snapshots.record(now.saturating_sub(due));
            }
            return;
        }
        if message.len() == DOWNLOAD_BYTES {
            self.downloaded += if self.measures(now) { DOWNLOAD_BYTES as u64 } else { 0 };
            return;
        }
        let len = |mode| if mode == Mode::Reliable { self.echo_bytes } else { SNAPSHOT_BYTES };
        let Some(stamp) = self.payloads.read(message, len) else {
            self.corrupt += 1;
            return;
        };
        let echo = stamp.mode == Mode::Reliable;
        if echo {
            if usize::from(stamp.player) != player || stamp.sequence <= self.echoed[player] {
                self.corrupt += 1;
                return;
            }
            self.echoed[player] = stamp.sequence;
            if self.measures(now) {
                self.echoes_in_window += 1;
            }
        }
        if self.measures(stamp.due) {
            let tally = if echo { &mut self.echoes } else { &mut self.snapshots };
            tally.record(now.saturating_sub(stamp.due));
        }
    }
}
