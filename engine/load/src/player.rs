//! One simulated player's life: joining, ticking, waiting for stragglers and leaving. A load thread
//! steps it, and it calls the bot.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use drumfire::{Event, ThreadlessClient};

use crate::bot::{Bot, Role, Session, Traffic, Turn};
use crate::tally::{Counts, Tally};
use crate::watch::Watch;

/// How long a player whose session is over waits for reliable messages.
const RELIABLE_TIMEOUT: Duration = Duration::from_secs(10);
/// And for unreliable ones, beside two round trips and four ticks.
const UNRELIABLE_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Player {
    pub role: Role,
    /// Which of the run's links they are on.
    pub link: usize,
    /// How many had this number before.
    pub generation: u64,
    bot: Box<dyn Bot>,
    state: State,
    session: Session,
    dialed: Instant,
    /// The time between ticks, if there are any.
    period: Option<Duration>,
    /// Whether they leave after their window, and not with everyone at the end of the run.
    leaves_early: bool,
    /// By [`Traffic`]: what the bot expected at its start, and so of its whole window.
    expected_at_start: [u64; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Joining,
    /// In, and their window is not yet known.
    Waiting,
    Starting {
        at: Instant,
    },
    Ticking {
        next: Instant,
    },
    /// Past their last tick, and still hearing from the server.
    Listening,
    Leaving,
    /// By their own choice, so that another takes their place.
    Left,
    Lost,
}

/// What a player needs of their thread during one step.
pub struct Context<'a> {
    pub now: Instant,
    pub server: SocketAddr,
    pub client: &'a mut ThreadlessClient,
    pub tally: &'a mut Tally,
    pub watch: &'a Watch,
}

impl Player {
    pub fn new(role: Role, link: usize, generation: u64, bot: Box<dyn Bot>) -> Player {
        Player {
            role,
            link,
            generation,
            bot,
            state: State::Joining,
            session: Session::default(),
            dialed: Instant::now(),
            period: None,
            leaves_early: false,
            expected_at_start: [0; 3],
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.state == State::Waiting
    }

    pub fn has_left(&self) -> bool {
        self.state == State::Left
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.state, State::Left | State::Lost)
    }

    /// Gives a waiting player their time, and their `phase` within a tick, from 0 to 1.
    pub fn schedule(&mut self, window: Range<Instant>, rate: Option<u32>, phase: f64, early: bool) {
        let seconds = (window.end - window.start).as_secs_f64();
        self.period = rate.map(|rate| Duration::from_secs(1) / rate);
        self.session.ticks = rate.map_or(0, |hz| ((seconds * f64::from(hz)).round() as u32).max(1));
        let at = window.start + self.period.unwrap_or_default().mul_f64(phase);
        self.state = State::Starting { at };
        self.leaves_early = early;
        self.session.window = Some(window);
    }

    /// Ends the player's window early. A bot may have expected a whole window's messages at its start,
    /// so those that could not have arrived by now are taken back, and later arrivals do not count.
    pub fn cut_short(&mut self, end: Instant, client: &ThreadlessClient, tally: &mut Tally) {
        let Some(window) = self.session.window.as_mut().filter(|window| end < window.end) else {
            return;
        };
        let rtt = client.link().map_or(Duration::ZERO, |link| link.rtt());
        let rest = window.end - end + rtt + 2 * self.period.unwrap_or_default();
        let unplayed = rest.div_duration_f64(window.end - window.start).min(1.0);
        self.session.is_closed = self.expected_at_start.map(|expected| expected > 0);
        window.end = end;
        self.session.ticks = self.session.tick;
        if matches!(self.state, State::Starting { .. } | State::Ticking { .. }) {
            self.state = State::Listening;
        }
        let Counts { inputs, snapshots, reliable, .. } = &mut tally.counts;
        let shares = self.session.shares.iter_mut().zip([inputs, snapshots, reliable]);
        for ((own, all), expected) in shares.zip(self.expected_at_start) {
            let count = ((expected as f64 * unplayed).ceil() as u64).min(own.missing());
            own.due -= count;
            all.due -= count;
        }
    }

    /// The bot is not called again, and the end of the connection is no fault.
    pub fn dismiss_bot(&mut self) {
        if !self.is_gone() {
            self.state = State::Leaving;
        }
    }

    /// Passes the client's events to the bot, and returns whether there were any.
    pub fn handle_events(&mut self, cx: &mut Context<'_>) -> bool {
        let mut any = false;
        for event in &cx.client.poll() {
            any = true;
            if matches!((event, self.state), (Event::Connected { .. }, State::Joining)) {
                self.state = State::Waiting;
                match self.generation {
                    0 => cx.tally.counts.connected += 1,
                    _ => cx.tally.rejoin.record(cx.now - self.dialed),
                }
            }
            let before = self.state;
            if self.is_playing() {
                self.call(cx.now, cx, |bot, turn| bot.event(event, turn));
            }
            match (event, before) {
                (Event::Disconnected { .. }, State::Leaving) => self.state = State::Left,
                (Event::Disconnected { reason, .. }, state) => {
                    self.state = State::Lost;
                    match (state, self.generation) {
                        (State::Joining, 0) => cx.tally.counts.failed += 1,
                        _ => cx.tally.counts.dropped += 1,
                    }
                    *cx.tally.reasons.get(&reason.to_string()) += 1;
                }
                _ => {}
            }
        }
        any
    }

    /// Does all that is due by the clock, and returns when there is more.
    pub fn advance(&mut self, cx: &mut Context<'_>) -> Option<Instant> {
        loop {
            match self.state {
                State::Starting { at } | State::Ticking { next: at } if at > cx.now => {
                    return Some(at);
                }
                State::Starting { at } => {
                    self.state = self.after_tick(at);
                    self.call(at, cx, |bot, turn| bot.start(turn));
                    self.expected_at_start = self.session.shares.map(|share| share.due);
                }
                State::Ticking { next } => {
                    cx.tally.lag.record(cx.now - next);
                    self.call(next, cx, |bot, turn| bot.tick(turn));
                    self.session.tick += 1;
                    if self.is_playing() {
                        self.state = self.after_tick(next + self.period?);
                    }
                }
                State::Listening if self.leaves_early => match self.departure(cx.client)? {
                    at if at > cx.now => return Some(at),
                    _ => self.leave(cx),
                },
                _ => return None,
            }
        }
    }

    fn is_playing(&self) -> bool {
        !self.is_gone() && !matches!(self.state, State::Joining | State::Leaving)
    }

    fn after_tick(&self, next: Instant) -> State {
        match self.session.tick < self.session.ticks {
            true => State::Ticking { next },
            false => State::Listening,
        }
    }

    /// The end of the window, or later while messages are still expected.
    fn departure(&self, client: &ThreadlessClient) -> Option<Instant> {
        let end = self.session.window.as_ref()?.end;
        Some(match self.session.shares.map(|share| share.missing()) {
            [0, 0, 0] => end,
            [_, _, 0] => {
                let rtt = client.link().map_or(Duration::ZERO, |link| link.rtt());
                end + UNRELIABLE_TIMEOUT + 2 * rtt + 4 * self.period.unwrap_or_default()
            }
            _ => end + RELIABLE_TIMEOUT,
        })
    }

    fn call(
        &mut self,
        due: Instant,
        cx: &mut Context<'_>,
        call: impl FnOnce(&mut dyn Bot, &mut Turn<'_>),
    ) {
        let (now, server, session) = (cx.now, cx.server, &mut self.session);
        let mut turn = Turn { now, due, server, client: cx.client, session, tally: cx.tally };
        cx.watch.during(self.role.number, || call(&mut *self.bot, &mut turn));
        if turn.session.wants_to_leave {
            for traffic in [Traffic::Inputs, Traffic::Snapshots, Traffic::Reliable] {
                turn.cancel(traffic, u64::MAX);
            }
            self.leave(cx);
        }
    }

    fn leave(&mut self, cx: &mut Context<'_>) {
        self.state = State::Leaving;
        cx.client.close(0, "the player left", cx.now);
    }
}
