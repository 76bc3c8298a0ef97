//! How a shard divides its time, and how it knows that it has too little.
//!
//! A shard with nothing to send takes in freely. One whose players wait for their turn takes in only
//! a little for each batch that it sends, so that input cannot crowd out the work that it has begun.
//! When work keeps waiting too long all the same, the shard is overloaded and sheds unreliable data.
//! Well before that, datagrams that keep waiting have the shard drop those of its uploaders.

use std::time::Duration;

use drumfire_proto::time::Time;

use crate::config::RuntimeSettings;
use crate::runtime::ports::Load;

/// What a step may take in when no player is waiting: a few milliseconds of work each.
const IDLE_DATAGRAMS: isize = 1024;
const IDLE_COMMANDS: isize = 1 << 15;
/// Otherwise, for each datagram that it may send.
const DATAGRAMS_PER_SEND: isize = 2;
const COMMANDS_PER_SEND: isize = 32;

/// The most datagrams in one player's turn, two full GSO runs; and the fewest, however many wait.
const LONGEST_TURN: usize = 108;
const SHORTEST_TURN: usize = 8;
/// Turns shrink so that all who wait are served within about so many datagrams.
const PASS_DATAGRAMS: usize = 1024;

/// Work that has waited this long is late.
const LATE: Duration = Duration::from_millis(50);
/// Uploads yield once datagrams wait this long.
const LATE_FOR_UPLOADS: Duration = Duration::from_millis(5);
/// Lateness counts once it has lasted so many times as long, and been seen so often. A pause of the
/// whole process is caught up sooner, and loses nothing.
const STANDING: u32 = 5;
const STANDING_SAMPLES: u32 = 8;
/// Overload has ended when nothing was late for so long.
const RECOVERY: Duration = Duration::from_secs(1);
/// Flushes wait no longer for a pass to end, or a full socket would in time block the game.
const LONGEST_HOLD: Duration = Duration::from_millis(500);
/// How often the share of datagrams to shed is changed, and how far it goes.
const SHED_STEP: Duration = Duration::from_millis(100);
const MAX_SHED_EIGHTHS: u8 = 6;

/// The queues in which a shard's work waits.
#[derive(Clone, Copy, Debug)]
pub enum Backlog {
    Datagrams,
    CommandBatch,
    Turns,
}

#[derive(Debug)]
pub struct Scheduler {
    /// What the present step may still take in. A batch that overdraws is paid for by later steps.
    pub datagrams: isize,
    pub commands: isize,
    /// After so many players' commands, the step serves those players before it takes more.
    pub players: usize,
    send_batch: isize,
    /// By backlog.
    delays: [Delay; 3],
    overloaded_until: Time,
    upload_delay: Delay,
    uploads_yield_until: Time,
    shed_eighths: u8,
    next_shed_step: Time,
    /// The present pass over the waiting players.
    pass_began: Time,
    turns_left: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Delay {
    last: Duration,
    sampled: Time,
    /// The run of late samples that ends with the last.
    late_since: Time,
    late_samples: u32,
}

impl Delay {
    /// Returns whether the work is late, and either has been for long or was before `until`. That then
    /// moves on.
    fn note(&mut self, waited: Duration, late: Duration, until: &mut Time, now: Time) -> bool {
        (self.last, self.sampled) = (waited, now);
        if waited <= late {
            self.late_samples = 0;
            return false;
        }
        if self.late_samples == 0 {
            self.late_since = now;
        }
        self.late_samples = self.late_samples.saturating_add(1);
        let standing =
            self.late_samples >= STANDING_SAMPLES && now - self.late_since >= STANDING * late;
        let counts = standing || now < *until;
        if counts {
            *until = now + RECOVERY;
        }
        counts
    }
}

/// How many datagrams a turn may send, if so many players wait for one.
pub fn turn_length(waiting: usize) -> usize {
    (PASS_DATAGRAMS / waiting.max(1)).clamp(SHORTEST_TURN, LONGEST_TURN)
}

impl Scheduler {
    pub fn new(settings: &RuntimeSettings) -> Scheduler {
        Scheduler {
            datagrams: 0,
            commands: 0,
            players: 0,
            send_batch: settings.send_batch as isize,
            delays: Default::default(),
            overloaded_until: Time::ZERO,
            upload_delay: Delay::default(),
            uploads_yield_until: Time::ZERO,
            shed_eighths: 0,
            next_shed_step: Time::ZERO,
            pass_began: Time::ZERO,
            turns_left: 0,
        }
    }

    /// Grants a step its budgets, given how many players wait for their turn.
    pub fn begin_step(&mut self, waiting: usize, now: Time) {
        (self.datagrams, self.commands) = match waiting {
            0 => (IDLE_DATAGRAMS, IDLE_COMMANDS),
            _ => (
                self.datagrams.min(0) + DATAGRAMS_PER_SEND * self.send_batch,
                self.commands.min(0) + COMMANDS_PER_SEND * self.send_batch,
            ),
        };
        let keeps_up = waiting <= self.send_batch as usize && !self.is_overloaded(now);
        self.players = if keeps_up { self.send_batch as usize } else { usize::MAX };
        if self.is_overloaded(now) {
            // Flushes wait for the end of the pass, where the oldest of them are cheap to shed.
            let in_pass = self.turns_left > 0 && now - self.pass_began < LONGEST_HOLD;
            self.commands = if in_pass { 0 } else { IDLE_COMMANDS };
        }
    }

    /// The share of unreliable datagrams to drop rises while work is late.
    /// If `socket_is_full`, turns are late for lack of bandwidth, which less input cannot mend.
    pub fn load(&mut self, socket_is_full: impl FnOnce() -> bool, now: Time) -> Load {
        if !self.is_overloaded(now) {
            self.shed_eighths = 0;
        } else if now >= self.next_shed_step {
            self.next_shed_step = now + SHED_STEP;
            let inbound = self.delays[Backlog::Datagrams as usize].last;
            let delay = if socket_is_full() { inbound } else { self.delay(now) };
            if delay > LATE {
                // One more while the sockets back up, since reliable data waits there too.
                let most = MAX_SHED_EIGHTHS + u8::from(inbound > LATE);
                let step = (delay.div_duration_f32(LATE) as u8).min(most);
                self.shed_eighths = most.min(self.shed_eighths + step);
            } else if delay < LATE * 3 / 4 {
                self.shed_eighths = self.shed_eighths.saturating_sub(1);
            }
            if self.shed_eighths > 0 {
                self.overloaded_until = now + RECOVERY;
            }
        }
        Load { is_overloaded: self.is_overloaded(now), shed_eighths: self.shed_eighths }
    }

    /// Notes that players are about to be served, or would be if there were room for their datagrams.
    pub fn begin_serving(&mut self, waiting: usize, now: Time) {
        if self.turns_left == 0 {
            (self.pass_began, self.turns_left) = (now, waiting);
        } else if now - self.pass_began > LATE {
            self.note_delay(Backlog::Turns, now - self.pass_began, now);
        }
    }

    /// Returns how many datagrams the turn may send.
    #[inline]
    pub fn begin_turn(&mut self, waiting: usize, now: Time) -> usize {
        if self.turns_left == 1 {
            self.note_delay(Backlog::Turns, now - self.pass_began, now);
        }
        self.turns_left = self.turns_left.saturating_sub(1);
        turn_length(waiting)
    }

    /// Notes how long some work has waited. Returns whether it is late in an overloaded shard.
    pub fn note_delay(&mut self, backlog: Backlog, waited: Duration, now: Time) -> bool {
        self.delays[backlog as usize].note(waited, LATE, &mut self.overloaded_until, now)
    }

    /// Notes how long a batch of datagrams has waited. Returns whether to drop its uploads.
    pub fn note_datagrams(&mut self, waited: Duration, now: Time) -> bool {
        self.note_delay(Backlog::Datagrams, waited, now);
        self.upload_delay.note(waited, LATE_FOR_UPLOADS, &mut self.uploads_yield_until, now)
    }

    pub fn is_overloaded(&self, now: Time) -> bool {
        now < self.overloaded_until
    }

    /// How long the work of the last second has waited, in its slowest queue.
    pub fn delay(&self, now: Time) -> Duration {
        let recent = self.delays.iter().filter(|delay| now - delay.sampled < RECOVERY);
        recent.map(|delay| delay.last).max().unwrap_or_default()
    }

    /// When the shard must step to report that it has recovered.
    pub fn deadline(&self, now: Time) -> Time {
        if self.is_overloaded(now) { self.overloaded_until } else { Time::NEVER }
    }
}
