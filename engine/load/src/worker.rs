//! One load thread, `df-load-N`: it brings its share of the players in, steps them as its driver
//! says, replaces those who leave, and has all of them leave at the end.
//!
//! Under `--session`, a leaver first waits for what is still on its way. Their replacement has a new
//! ticket, and a new port unless the socket is shared.

use std::net::SocketAddr;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::driver::Driver;
use crate::error::Error;
use crate::player::{Context, Player};
use crate::record::Effort;
use crate::system::thread_cpu_time;
use crate::tally::{Counts, Tally};
use crate::watch::Watch;
use crate::workload::Workload;

/// Handshakes under way at once, and closes begun in one round.
const WAVE: usize = 128;
/// How often a thread posts its counts and looks for the window.
const REPORT_INTERVAL: Duration = Duration::from_millis(10);
/// A thread with this many players sleeps out the rest of each millisecond. If every datagram woke
/// it, both it and the server, whose send pays for the wake-up, would spend more on that than on
/// the traffic.
const GATHER_FROM: usize = 64;
const GATHER: Duration = Duration::from_millis(1);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the main thread and the load threads of one run share.
#[derive(Debug)]
pub struct RunShared {
    pub workload: Workload,
    pub server: SocketAddr,
    /// Each player's link, by their number.
    pub links: Vec<u8>,
    /// Over all threads.
    pub sockets: usize,
    /// The time that is played and measured, once everyone has joined.
    pub window: OnceLock<Range<Instant>>,
    /// When the window ends instead, if the run is cut short.
    pub cut: OnceLock<Instant>,
    pub leave: AtomicBool,
    /// One for each load thread.
    pub statuses: Vec<Status>,
}

/// What a load thread shows the main thread while it runs.
#[derive(Debug, Default)]
pub struct Status {
    pub watch: Watch,
    counts: Mutex<(Counts, Option<Instant>)>,
}

impl Status {
    /// The thread's counts, and when they were so.
    pub fn counts(&self) -> (Counts, Option<Instant>) {
        *self.counts.lock()
    }
}

pub struct Worker<'a> {
    run: &'a RunShared,
    status: &'a Status,
    /// The local numbers of the players who have yet to dial.
    waiting: std::iter::StepBy<Range<usize>>,
    driver: Driver,
    /// By their numbers in the driver.
    players: Vec<Player>,
    /// By link.
    tallies: Vec<Tally>,
    window: Option<Range<Instant>>,
    is_leaving: bool,
    busy: BusyMeter,
}

impl<'a> Worker<'a> {
    /// The players are dealt to the threads in turn, so that each thread's work is spread over a tick.
    pub fn new(run: &'a RunShared, n: usize) -> Result<Worker<'a>, Error> {
        let (workload, threads) = (&run.workload, run.statuses.len());
        let sockets = (n..run.sockets).step_by(threads).len();
        Ok(Worker {
            run,
            status: &run.statuses[n],
            waiting: (n..workload.local_players()).step_by(threads),
            driver: Driver::new(run.server, &workload.settings.engine, sockets)?,
            players: Vec::new(),
            tallies: vec![Tally::default(); workload.spec.links.len()],
            window: None,
            is_leaving: false,
            busy: BusyMeter::default(),
        })
    }

    pub fn run(mut self) -> Result<(Vec<Tally>, Effort), Error> {
        let fault = match catch_unwind(AssertUnwindSafe(|| self.play())) {
            Ok(played) => played.map(|()| None)?,
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
                Some(match self.status.watch.player() {
                    Some(player) => format!("the bot of player {player} panicked: {text}"),
                    None => return Err(Error::Run(format!("a load thread panicked: {text}"))),
                })
            }
        };
        // If a bot has panicked, the others need not play on, and the watch must stop naming it.
        self.run.leave.store(true, Relaxed);
        self.status.watch.reset();
        let socket_drops = self.driver.socket_drops();
        self.leave()?;
        let counts = &mut self.tallies[0].counts;
        counts.sent = self.driver.sent;
        counts.received = self.driver.received;
        let effort = Effort { busy: self.busy.share, socket_drops, fault, ..Effort::default() };
        Ok((self.tallies, effort))
    }

    fn play(&mut self) -> Result<(), Error> {
        let mut next_report = Instant::now();
        while !self.run.leave.load(Relaxed) {
            self.dial()?;
            let now = self.round(next_report)?;
            if now < next_report {
                continue;
            }
            next_report = now + REPORT_INTERVAL;
            let counts = (self.counts(), Some(now));
            *self.status.counts.lock() = counts;
            match (&self.window, self.run.window.get()) {
                (None, Some(window)) => self.start(window)?,
                (Some(window), _) => self.busy.look(window, now),
                (None, None) => {}
            }
            if let Some(end) = self.run.cut.get() {
                self.cut_short(*end);
            }
        }
        Ok(())
    }

    fn counts(&self) -> Counts {
        let (sent, received) = (self.driver.sent, self.driver.received);
        let mut counts = Counts { sent, received, ..Counts::default() };
        self.tallies.iter().for_each(|tally| counts += tally.counts);
        counts
    }

    fn dial(&mut self) -> Result<(), Error> {
        if self.waiting.len() == 0 {
            return Ok(());
        }
        let Counts { connected, failed, .. } = self.counts();
        if connected == 0 && failed > 0 {
            // Nobody gets in, so the rest need not each wait to learn it.
            self.tallies[0].counts.failed += self.waiting.by_ref().count() as u64;
            return Ok(());
        }
        for _ in self.players.len().saturating_sub((connected + failed) as usize)..WAVE {
            let Some(local_number) = self.waiting.next() else { break };
            self.bring_in(self.players.len(), local_number, 0)?;
        }
        Ok(())
    }

    /// Puts a new player in a slot of the driver: a further one, or that of a player who has left.
    fn bring_in(&mut self, slot: usize, local_number: usize, generation: u64) -> Result<(), Error> {
        let RunShared { workload, server, links, .. } = self.run;
        let role = workload.role(local_number, generation);
        let link = links[role.number].into();
        let new = || workload.new_player(role, link, *server);
        let (client, bot) = self.status.watch.during(role.number, new)?;
        let player = Player::new(role, link, generation, bot);
        let opened = match self.players.get_mut(slot) {
            Some(old) => {
                self.status.watch.during(role.number, || *old = player);
                self.driver.replace(slot, client)
            }
            None => self.driver.add(client).map(|_| self.players.push(player)),
        };
        opened.map_err(|error| {
            let number = role.number;
            Error::Run(format!(
                "cannot open a socket for player {number}: {error}; lower --sockets"
            ))
        })?;
        self.step(slot)
    }

    fn start(&mut self, window: &Range<Instant>) -> Result<(), Error> {
        self.window = Some(window.clone());
        self.driver.measured = Some(window.clone());
        (0..self.players.len()).try_for_each(|slot| self.step(slot))
    }

    fn cut_short(&mut self, end: Instant) {
        let Some(window) = self.window.as_mut().filter(|window| end < window.end) else { return };
        window.end = end;
        self.driver.measured = Some(window.clone());
        self.waiting.by_ref().for_each(drop);
        for (slot, player) in self.players.iter_mut().enumerate() {
            player.cut_short(end, self.driver.client(slot), &mut self.tallies[player.link]);
        }
    }

    fn leave(&mut self) -> Result<(), Error> {
        self.is_leaving = true;
        self.players.iter_mut().for_each(Player::dismiss_bot);
        for slot in 0..self.players.len() {
            self.driver.client(slot).close(0, "the run is over", Instant::now());
            self.step(slot)?;
            if slot % WAVE == WAVE - 1 {
                self.round(Instant::now())?;
            }
        }
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        while !self.players.iter().all(Player::is_gone) && self.round(deadline)? < deadline {}
        Ok(())
    }

    /// Waits for work, but not past `limit`, and does it. Returns when it began the work.
    fn round(&mut self, limit: Instant) -> Result<Instant, Error> {
        self.driver.wait(limit)?;
        let began = Instant::now();
        while let Some(slot) = self.driver.next_ready() {
            self.step(slot)?;
        }
        if self.players.len() >= GATHER_FROM && self.run.workload.spec.tick_rate.is_some() {
            std::thread::sleep(GATHER.saturating_sub(began.elapsed()));
        }
        Ok(began)
    }

    /// Does all that is due for one player.
    fn step(&mut self, slot: usize) -> Result<(), Error> {
        let (now, spec) = (Instant::now(), &self.run.workload.spec);
        let (player, server, watch) =
            (&mut self.players[slot], self.run.server, &self.status.watch);
        // Transmitting runs the timers and the simulated link, which can bring further events.
        for pass in 0.. {
            let (client, tally) = (self.driver.client(slot), &mut self.tallies[player.link]);
            let cx = &mut Context { now, server, client, tally, watch };
            if !player.handle_events(cx) && pass > 0 {
                break;
            }
            if let Some(window) = self.window.as_ref().filter(|_| player.is_waiting())
                && let Some(stay) = spec.stay(window, now, player.generation == 0)
            {
                let phase = player.role.number as f64 / spec.players as f64;
                player.schedule(stay.clone(), spec.tick_rate, phase, stay.end < window.end);
            }
            player.advance(cx).into_iter().for_each(|due| self.driver.wake_at(slot, due));
            self.driver.transmit(slot, now);
        }
        let goes_on =
            !self.is_leaving && self.window.as_ref().is_none_or(|window| now < window.end);
        if player.has_left() && goes_on {
            let (local_number, generation) = (player.role.local_number, player.generation + 1);
            return self.bring_in(slot, local_number, generation);
        }
        Ok(())
    }
}

/// The share of a core that this thread uses within the window.
#[derive(Debug, Default)]
struct BusyMeter {
    first: Option<(Instant, Duration)>,
    share: f64,
}

impl BusyMeter {
    fn look(&mut self, window: &Range<Instant>, now: Instant) {
        if window.contains(&now) {
            let (now, used) = (Instant::now(), thread_cpu_time());
            let (then, used_then) = *self.first.get_or_insert((now, used));
            self.share = (used - used_then).div_duration_f64((now - then).max(REPORT_INTERVAL));
        }
    }
}
