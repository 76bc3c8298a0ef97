//! The game that every contender's server runs, on the server process's main thread.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::stamp::{Payloads, Stamp};
use super::{
    CATCH_UP_LIMIT, DOWNLOAD_BYTES, ENTITIES, MIXED_CONFIRMED, Orders, SNAPSHOT_BYTES, Schedule,
    Window, Workload,
};
use crate::clock::{self, Time};
use crate::figure::Figures;
use crate::job::Job;
use crate::tally::{Delays, Tally};
use crate::transport::{Game, Host, Mode};

/// Until everyone has joined, a slower game polls at this rate, or its handshakes would take minutes.
const LOBBY_HZ: u32 = 30;
/// How often a slow game polls a transport that does nothing by itself.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a reacting server may block before it looks for new orders.
const ORDERS_INTERVAL: Duration = Duration::from_millis(100);

/// What the server saw of the messages due in the window.
#[derive(Debug, Serialize, Deserialize)]
pub struct ServerReport {
    /// From when a player's message was due until the game was handed it.
    pub unreliable: Delays,
    pub reliable: Delays,
    /// Reliable bytes handed to the game during the window, whenever they were due.
    pub reliable_bytes: u64,
    pub left: usize,
    pub corrupt: u64,
    /// What the transport measured of itself.
    pub own_figures: Figures,
}

pub struct World<P> {
    workload: Workload,
    download: Option<Vec<u8>>,
    window: Option<Window>,
    players: Vec<P>,
    /// Per player, the last sequenced or reliable message accepted. No workload sends both.
    newest: Vec<u32>,
    payloads: Payloads,
    unreliable: Tally,
    reliable: Tally,
    reliable_bytes: u64,
    left: usize,
    corrupt: u64,
}

impl<P: Copy + PartialEq> World<P> {
    pub fn new(&Job { workload, players, troubled, .. }: &Job) -> Self {
        Self {
            workload,
            download: troubled.then(|| vec![0; DOWNLOAD_BYTES]),
            window: None,
            players: Vec::with_capacity(players),
            newest: vec![0; players],
            payloads: Payloads::new(),
            unreliable: Tally::new(),
            reliable: Tally::new(),
            reliable_bytes: 0,
            left: 0,
            corrupt: 0,
        }
    }

    /// Serves until ordered to stop.
    pub fn run(
        mut self,
        host: &mut impl Host<Player = P>,
        orders: &Orders,
    ) -> Result<ServerReport> {
        match self.workload.polling_hz() {
            Some(hz) => self.tick(host, orders, hz)?,
            None => self.react(host, orders)?,
        }
        Ok(ServerReport {
            unreliable: self.unreliable.delays(),
            reliable: self.reliable.delays(),
            reliable_bytes: self.reliable_bytes,
            left: self.left,
            corrupt: self.corrupt,
            own_figures: host.own_figures(),
        })
    }

    fn tick<H: Host<Player = P>>(&mut self, host: &mut H, orders: &Orders, hz: u32) -> Result<()> {
        let mut ticks = Schedule::new(clock::now(), hz.max(LOBBY_HZ).into());
        let mut was_measuring = false;
        while !orders.stopped() {
            if self.window.is_none() && orders.window().is_some() {
                self.window = orders.window();
                ticks = Schedule::new(ticks.due(), hz.into());
            }
            let due = ticks.due();
            let measuring = self.measures(due);
            if measuring != was_measuring {
                was_measuring = measuring;
                host.set_measuring(measuring);
            }
            if clock::now() < due + CATCH_UP_LIMIT {
                host.poll(self)?;
                self.send_snapshots(host, due, ticks.index as u32 + 1);
                host.flush()?;
            }
            ticks.advance();
            while H::RUNS_ONLY_WHEN_POLLED && clock::until(ticks.due()) > 2 * POLL_INTERVAL {
                host.sleep_until(clock::now() + POLL_INTERVAL);
                host.poll(self)?;
                host.flush()?;
            }
            host.sleep_until(ticks.due());
        }
        Ok(())
    }

    fn react(&mut self, host: &mut impl Host<Player = P>, orders: &Orders) -> Result<()> {
        while !orders.stopped() {
            host.wait(clock::now() + ORDERS_INTERVAL)?;
            self.window = orders.window();
            host.poll(self)?;
            host.flush()?;
        }
        Ok(())
    }

    fn send_snapshots(&mut self, host: &mut impl Host<Player = P>, due: Time, sequence: u32) {
        let (Some(_), Workload::Arena { keyed, .. }) = (self.window, self.workload) else { return };
        // Those who join a troubled arena later do not play.
        for (index, &player) in self.players.iter().enumerate().take(self.newest.len()) {
            if keyed {
                let entity = (due.as_nanos() as u64).to_le_bytes();
                (0..ENTITIES).for_each(|key| host.send_keyed(player, key, &entity));
            } else {
                let stamp = Stamp { due, sequence, player: index as u16, mode: Mode::Unreliable };
                host.send(player, stamp.mode, self.payloads.write(stamp, SNAPSHOT_BYTES));
            }
        }
        if let (Some(download), Some(&first)) = (&self.download, self.players.first()) {
            host.send(first, Mode::Reliable, download);
        }
    }

    fn measures(&self, time: Time) -> bool {
        self.window.is_some_and(|window| window.contains(time))
    }

    /// Counts a message, or returns `None` if it is damaged, repeated or out of order.
    fn count(&mut self, message: &[u8]) -> Option<Stamp> {
        let stamp = self.payloads.read(message, |mode| self.workload.bytes_to_server(mode))?;
        if stamp.mode != Mode::Unreliable {
            let newest = self.newest.get_mut(usize::from(stamp.player))?;
            if stamp.sequence <= *newest {
                // A game on a transport with no sequenced mode keeps only the newest.
                return (stamp.mode == Mode::Sequenced).then_some(stamp);
            }
            *newest = stamp.sequence;
        }
        let now = clock::now();
        let reliable = stamp.mode == Mode::Reliable;
        if reliable && self.measures(now) {
            self.reliable_bytes += message.len() as u64;
        }
        if self.measures(stamp.due) {
            let tally = if reliable { &mut self.reliable } else { &mut self.unreliable };
            tally.record(now.saturating_sub(stamp.due));
        }
        Some(stamp)
    }
}

impl<P: Copy + PartialEq> Game<P> for World<P> {
    fn joined(&mut self, player: P) {
        self.players.push(player);
    }

    fn left(&mut self, player: P) {
        self.players.retain(|&other| other != player);
        self.left += 1;
    }

    #[inline]
    fn message(&mut self, message: &[u8]) -> usize {
        // Checking millions a second here would be charged to the transport. The players check
        // the echoes instead.
        if self.workload == Workload::Messages {
            return message.len();
        }
        let Some(stamp) = self.count(message) else {
            self.corrupt += 1;
            return 0;
        };
        let skipped =
            self.workload == Workload::Mixed && !stamp.sequence.is_multiple_of(MIXED_CONFIRMED);
        if stamp.mode == Mode::Reliable && !skipped { self.workload.echo_bytes() } else { 0 }
    }
}
