//! What a game writes for each simulated player, and what it is given to do it with. Runs on the
//! load threads.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use drumfire::{Channel, Config, Event, SendError, ThreadlessClient, Ticket};

use crate::tally::{Check, Share, Tally, Total};

/// A message that takes longer than this from when it was due counts as late.
const LATE: Duration = Duration::from_millis(250);

/// One simulated player, from their join until they leave. What it sends is flushed after each call.
///
/// Thousands of bots share a thread, so none may block. One that panics, or takes a second over a
/// call, fails the run as the generator's fault. If bots are merely slow, the result says that the
/// generator could not keep up. The players' ticks are spread evenly over a tick's length.
#[allow(unused_variables)]
pub trait Bot {
    /// What the player connects with, such as their join data. `config` has the run's settings.
    fn join(&mut self, config: Config) -> Result<Config, drumfire::Error> {
        Ok(config)
    }

    /// Completes the player's ticket, if the run mints tickets.
    fn ticket(&mut self, ticket: Ticket) -> Ticket {
        ticket
    }

    /// The player's time to play has come: everyone has joined, and the first tick follows at once.
    fn start(&mut self, turn: &mut Turn<'_>) {}

    /// Called for each tick of the player's time, however late the generator is for it.
    fn tick(&mut self, turn: &mut Turn<'_>) {}

    /// Every event from `Connected` on, also before the start and after the last tick.
    fn event(&mut self, event: Event<'_>, turn: &mut Turn<'_>) {}
}

/// Which player a new bot is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Role {
    /// From 0, among the players of the whole run. One who comes in another's place has their number.
    pub number: usize,
    /// Unlike that of any other player in the run. It is also the account in their ticket.
    pub account: u64,
    /// From 0, among the players of this process.
    pub local_number: usize,
    /// How many play in this process: all of them, unless the run has several parts.
    pub local_players: usize,
    /// Ticks a second, or zero in a scenario without ticks.
    pub tick_rate: u32,
}

/// The kinds of message whose delivery a run reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Traffic {
    /// Unreliable messages to the server.
    Inputs,
    /// Unreliable messages from the server.
    Snapshots,
    /// Messages that must arrive: one that does not fails the run.
    Reliable,
}

/// What can be wrong with a message that arrived. Each fails the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Damage {
    /// It is not what was sent.
    Corrupt,
    /// It came before.
    Duplicated,
    /// It broke the order that its channel promises.
    Misordered,
    /// It was meant for another room.
    Crossed,
}

/// How far one player has got.
#[derive(Debug, Default)]
pub(crate) struct Session {
    /// The time that they play, once it is known.
    pub window: Option<Range<Instant>>,
    /// The ticks that they have played, and how many they play in all.
    pub tick: u32,
    pub ticks: u32,
    /// By [`Traffic`].
    pub shares: [Share; 3],
    /// By [`Traffic`]: whether a cut has ended its count.
    pub is_closed: [bool; 3],
    pub wants_to_leave: bool,
}

/// A bot's view of its player during one call: the connection, the clock and the run's figures.
#[derive(Debug)]
pub struct Turn<'a> {
    pub(crate) now: Instant,
    pub(crate) due: Instant,
    pub(crate) server: SocketAddr,
    pub(crate) client: &'a mut ThreadlessClient,
    pub(crate) session: &'a mut Session,
    pub(crate) tally: &'a mut Tally,
}

impl Turn<'_> {
    /// The time of this call.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// When this tick should have run; outside a tick, now. Count times from it, so that a stall
    /// anywhere shows in them.
    pub fn due(&self) -> Instant {
        self.due
    }

    /// How many ticks the player has finished, which within a tick is its number.
    pub fn tick(&self) -> u32 {
        self.session.tick
    }

    /// How many ticks the player has in all; known from [`Bot::start`] on.
    pub fn ticks(&self) -> u32 {
        self.session.ticks
    }

    /// The time that this player plays, once it is known.
    pub fn window(&self) -> Option<Range<Instant>> {
        self.session.window.clone()
    }

    /// Whether the moment is within the [`window`](Self::window).
    pub fn in_window(&self, moment: Instant) -> bool {
        self.session.window.as_ref().is_some_and(|window| window.contains(&moment))
    }

    /// The server's address.
    pub fn server(&self) -> SocketAddr {
        self.server
    }

    /// Queues a message.
    pub fn send(&mut self, channel: Channel, data: &[u8]) -> Result<(), SendError> {
        self.client.send(channel, data)
    }

    /// The connection, for keys, receipts, the link and the server's time.
    pub fn client(&mut self) -> &mut ThreadlessClient {
        self.client
    }

    /// Closes the connection, and a new player comes in this one's place. What the bot still
    /// expects is no longer due.
    pub fn leave(&mut self) {
        self.session.wants_to_leave = true;
    }

    /// So many more messages should arrive. The run waits for them, and reports the share that did.
    pub fn expect(&mut self, traffic: Traffic, count: u64) {
        self.shares(traffic).into_iter().for_each(|share| share.due = share.due.plus(count));
    }

    /// Takes back so many of the messages that are still expected.
    pub fn cancel(&mut self, traffic: Traffic, count: u64) {
        let count = count.min(self.session.shares[traffic as usize].missing());
        self.shares(traffic).into_iter().for_each(|share| share.due -= count);
    }

    /// So many of the expected messages have arrived.
    pub fn delivered(&mut self, traffic: Traffic, count: u64) {
        let count = if self.session.is_closed[traffic as usize] { 0 } else { count };
        for share in self.shares(traffic) {
            share.delivered = share.delivered.plus(count);
        }
    }

    /// So many messages arrived damaged.
    pub fn damaged(&mut self, damage: Damage, count: u64) {
        let counts = &mut self.tally.counts;
        let sum = match damage {
            Damage::Corrupt => &mut counts.corrupt,
            Damage::Duplicated => &mut counts.duplicated,
            Damage::Misordered => &mut counts.misordered,
            Damage::Crossed => &mut counts.crossed,
        };
        *sum = sum.plus(count);
    }

    /// The answer to a message that was due at `since` has come now. A ramp judges by this time.
    pub fn round_trip(&mut self, since: Instant) {
        let time = self.now.saturating_duration_since(since);
        self.tally.round_trip.record(time);
        if time > LATE {
            self.tally.counts.late += 1;
        }
    }

    /// A snapshot that was due at the server at `since` has come now. `tune` judges by this time.
    pub fn snapshot_age(&mut self, since: Instant) {
        let age = self.now.saturating_duration_since(since);
        self.tally.snapshot_age.record(age);
        if age > LATE {
            self.tally.counts.late += 1;
        }
    }

    /// How long a message took to reach the server's game.
    pub fn one_way(&mut self, time: Duration) {
        self.tally.one_way.record(time);
    }

    /// Adds a message of this size to the run's throughput.
    pub fn goodput(&mut self, bytes: usize) {
        self.tally.counts.answered.add(bytes);
    }

    /// Records a time of the game's own, whose percentiles are reported under the name.
    ///
    /// `time`, [`count`](Self::count) and [`check`](Self::check) each keep 64 names, and add up further
    /// ones as `other`. The figures appear in the summary, the JSON and the report.
    pub fn time(&mut self, name: &str, time: Duration) {
        self.tally.timings.get(name).record(time);
    }

    /// Adds to a counter of the game's own.
    pub fn count(&mut self, name: &str, count: u64) {
        let sum = self.tally.counters.get(name);
        *sum = sum.plus(count);
    }

    /// Records whether something that must be true was. One that was not fails the run.
    /// Returns `passed`.
    pub fn check(&mut self, name: &str, passed: bool) -> bool {
        *self.tally.checks.get(name) += Check { passed: passed.into(), failed: (!passed).into() };
        passed
    }

    /// Like [`check`](Self::check), for something that must be true only so often: at 0.99, the run fails
    /// if under 99% of all players' calls passed.
    pub fn check_share(&mut self, name: &str, passed: bool, least_share: f64) -> bool {
        let least = self.tally.least_shares.get(name);
        *least = least.max(least_share.min(1.0));
        self.check(name, passed)
    }

    /// Fails the run, with this among its reasons.
    pub fn fail(&mut self, reason: &str) {
        *self.tally.reasons.get(reason) += 1;
    }

    /// The player's own, and the tally's.
    fn shares(&mut self, traffic: Traffic) -> [&mut Share; 2] {
        let counts = &mut self.tally.counts;
        let all = match traffic {
            Traffic::Inputs => &mut counts.inputs,
            Traffic::Snapshots => &mut counts.snapshots,
            Traffic::Reliable => &mut counts.reliable,
        };
        [&mut self.session.shares[traffic as usize], all]
    }
}
