//! The half of congestion control that runs on the shard. It enforces the allowance, asks for
//! acknowledgements and adds up what they say. All that keeps a connection safe is here, so traffic
//! goes on, and still stops on a dead path, if the controller stalls.

mod feedback;

use std::time::Duration;

use super::reverse_path::ReversePath;
use super::rtt::Rtt;
use super::{Allowance, Law, Limit, Limits, RateUpdate, Rules, Tally};
use crate::sent_packets::SentPackets;
use crate::time::{Time, nanos};
use crate::wire::header::{MAX_UNACKNOWLEDGED, Urgency};

/// The resolution of timers: a sender may run this far ahead of its rate, and save up as much again.
const TICK: Duration = Duration::from_millis(1);
/// Game traffic saves up for longer, so that a tick's datagrams need no timer between them.
pub const GAME_BURST: Duration = Duration::from_millis(3);
/// A game's rate is judged over this.
const LONGEST_TICK: Duration = Duration::from_millis(100);
/// What is allowed for before the first sample, as by TCP's first timeout.
const LONGEST_RTT: Duration = Duration::from_secs(1);
/// UDT sends one packet pair in so many datagrams.
const PAIR_INTERVAL: u8 = 16;

/// What may be sent right now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    Open,
    /// The pacer is open, but transfers must yield to other players.
    NoTransfers,
    /// Only game traffic, so that a snapshot never waits behind a download.
    GameOnly,
    Closed,
}

/// What waits to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    None,
    Game,
    /// A transfer, and perhaps game traffic.
    Transfer,
}

#[derive(Debug)]
pub struct Pacer {
    limits: Limits,
    allowance: Allowance,
    epoch: u32,
    /// When what was sent is paid for, at each of the two rates.
    next_transfer: Time,
    next_game: Time,
    /// The same at half of the estimate, with longer to save up.
    next_at_half: Time,
    /// When game traffic is held to the window, unless the acknowledgement that was asked for has come.
    silent_at: Time,
    is_silent: bool,
    /// When the peer got the newest datagram that it has acknowledged, on our clock and a one-way
    /// trip later.
    last_ack: Time,
    /// Datagrams before these numbers left with half of the window in use, and while data waited.
    filled_to: u64,
    backlogged_to: u64,
    sent_bytes: u32,
    bytes_since_prompt: u32,
    /// Datagrams since an acknowledgement came or was asked for, and since a long queue showed.
    unreported: u8,
    since_queue: u16,
    datagrams_since_pair: u8,
    /// Whether the last RTT sample showed a long queue.
    is_queued: bool,
    /// Whether most of it was on the reverse path, which more acknowledgements would only add to.
    is_reverse_queued: bool,
    demand: Demand,
    /// Since the last acknowledgement: whether game traffic has been held back, and whether half of
    /// the estimate has been in use.
    game_waited: bool,
    uses_estimate: bool,
    reverse_path: ReversePath,
    capacity: u32,
    arrival: u32,
    /// The share of datagrams lost lately, out of 65,536.
    loss: u32,
    /// Most players never have one. The box is kept for the next.
    tally: Option<Box<Option<Tally>>>,
}

impl Limit {
    fn time_for(&self, bytes: u32) -> Duration {
        let nanos = (u64::from(bytes) * 1_000_000_000).checked_div(self.rate.into());
        Duration::from_nanos(nanos.unwrap_or(0))
    }

    /// Never, if it takes an acknowledgement to open the window.
    #[inline]
    fn opens_at(&self, paid_by: Time, in_flight: usize) -> Time {
        if in_flight < self.window as usize { paid_by - TICK } else { Time::NEVER }
    }

    /// When a debt that was run up at this rate is paid at the rate of `next`.
    fn repriced(&self, paid_by: Time, next: Limit, now: Time) -> Time {
        let owed = (paid_by - now).as_secs_f64() * f64::from(self.rate);
        paid_by.min(now + next.time_for(owed as u32))
    }
}

impl Pacer {
    pub fn new(law: &dyn Law, limits: Limits) -> Pacer {
        // As in UDT, a law that measures all the time starts from one datagram a second.
        let (assumed, since_pair) =
            if law.rules().measures_all { (limits.mtu, 0) } else { (0, PAIR_INTERVAL) };
        Pacer {
            limits,
            allowance: law.first_allowance(limits),
            epoch: 0,
            next_transfer: Time::ZERO,
            next_game: Time::ZERO,
            next_at_half: Time::ZERO,
            silent_at: Time::NEVER,
            is_silent: false,
            last_ack: Time::NEVER,
            filled_to: 0,
            backlogged_to: 0,
            sent_bytes: 0,
            bytes_since_prompt: 0,
            unreported: 0,
            since_queue: 0,
            datagrams_since_pair: since_pair,
            is_queued: false,
            is_reverse_queued: false,
            demand: Demand::None,
            game_waited: false,
            uses_estimate: false,
            reverse_path: ReversePath::default(),
            capacity: assumed,
            arrival: assumed,
            loss: 0,
            tally: None,
        }
    }

    /// Forgets all that was learned of a path that is no longer in use.
    pub fn restart(&mut self, law: &dyn Law) {
        *self = Pacer { epoch: self.epoch + 1, ..Pacer::new(law, self.limits) };
    }

    /// Precedes each datagram.
    #[inline]
    pub fn prepare(&mut self, now: Time, demand: Demand) {
        self.is_silent = now >= self.silent_at;
        self.demand = demand;
    }

    #[inline]
    pub fn permit(&self, now: Time, in_flight: usize) -> Permit {
        if self.transfer_opens_at(in_flight) <= now {
            Permit::Open
        } else if self.game_opens_at(in_flight) <= now {
            if self.demand == Demand::Transfer { Permit::GameOnly } else { Permit::Open }
        } else {
            Permit::Closed
        }
    }

    #[inline]
    fn transfer_opens_at(&self, in_flight: usize) -> Time {
        self.allowance.transfer.opens_at(self.next_transfer, in_flight)
    }

    #[inline]
    fn game_opens_at(&self, in_flight: usize) -> Time {
        match self.is_silent {
            true => Time::NEVER,
            false => self.allowance.game.opens_at(self.next_game, in_flight),
        }
    }

    /// When the pacer next opens; never, if it takes an acknowledgement.
    pub fn opens_at(&self, in_flight: usize, for_game: bool) -> Time {
        let game = if for_game { self.game_opens_at(in_flight) } else { Time::NEVER };
        self.transfer_opens_at(in_flight).min(game)
    }

    /// Notes that data is waiting and may not go.
    pub fn blocked(&mut self, sent_packets: &SentPackets, is_game: bool) {
        self.game_waited |= is_game;
        self.backlogged_to = sent_packets.next_number();
    }

    /// Whether the pacer has set the pace within the last window or so.
    pub fn is_backlogged(&self, sent_packets: &SentPackets) -> bool {
        let in_flight = (sent_packets.bytes() / self.limits.mtu as usize) as u64;
        let last = self.backlogged_to.min(self.filled_to);
        last > 0 && last + in_flight >= sent_packets.next_number()
    }

    /// Whether to ask the peer for its measurements.
    pub fn measures(&self, sent_packets: &SentPackets, rules: &Rules) -> bool {
        rules.measures_all
            || self.demand == Demand::Transfer
            || self.is_queued
            || self.is_backlogged(sent_packets)
    }

    /// Whether the next two datagrams, which the caller has data for, should be a packet pair.
    pub fn take_pair(&mut self, sent_packets: &SentPackets, rules: &Rules) -> bool {
        let due = self.datagrams_since_pair >= PAIR_INTERVAL
            && self.max_fill() >= 2 * self.limits.mtu as usize
            && self.measures(sent_packets, rules);
        if due {
            self.datagrams_since_pair = 0;
        }
        due
    }

    #[inline]
    pub fn max_fill(&self) -> usize {
        self.allowance.max_fill.into()
    }

    /// Charges a datagram, and returns how soon it should be acknowledged.
    pub fn sent(&mut self, now: Time, size: usize, sent_packets: &SentPackets) -> Urgency {
        let (size, Allowance { transfer, game, estimate, .. }) = (size as u32, self.allowance);
        let in_flight = sent_packets.bytes() as u32 + size;
        if self.demand != Demand::Transfer || self.transfer_opens_at(sent_packets.bytes()) > now {
            self.next_game = self.next_game.max(now - GAME_BURST) + game.time_for(size);
        }
        // Game traffic that runs ahead of the transfers' rate leaves them a debt of one window at most.
        let next_transfer = self.next_transfer.max(now - TICK) + transfer.time_for(size);
        self.next_transfer = next_transfer.min(now + transfer.time_for(transfer.window + size));
        self.sent_bytes = self.sent_bytes.saturating_add(size);
        self.datagrams_since_pair = self.datagrams_since_pair.saturating_add(1);
        // On a short path, a game that sends all that it is told to has little in flight.
        let half = Limit { rate: estimate / 2, window: 0 };
        self.next_at_half = self.next_at_half.clamp(now - LONGEST_TICK, now) + half.time_for(size);
        self.uses_estimate |= self.next_at_half > now;
        if in_flight > transfer.window / 2 {
            self.filled_to = sent_packets.next_number() + 1;
        }
        self.ask_for_ack(size, in_flight)
    }

    /// Acknowledgements keep the window turning. They also show a queue in time where the peer sends
    /// nothing of its own, so they are asked for often at first, and ever more rarely while none shows.
    fn ask_for_ack(&mut self, size: u32, in_flight: u32) -> Urgency {
        self.bytes_since_prompt = self.bytes_since_prompt.saturating_add(size);
        let Allowance { transfer, game, .. } = self.allowance;
        let is_needed = match self.is_reverse_queued && self.demand != Demand::Transfer {
            true => in_flight > game.window / 3,
            false => in_flight > transfer.window / 3 || self.is_queued,
        };
        if is_needed {
            if self.bytes_since_prompt >= self.allowance.ack_interval {
                self.bytes_since_prompt = 0;
                return Urgency::Prompt;
            }
        } else if self.demand != Demand::None {
            self.unreported = self.unreported.saturating_add(1);
            self.since_queue = self.since_queue.saturating_add(1);
            if u32::from(self.unreported) > 1 + u32::from(self.since_queue) / MAX_UNACKNOWLEDGED {
                self.unreported = 0;
                return Urgency::Soon;
            }
        }
        Urgency::Lazy
    }

    /// Notes that a datagram has left whose acknowledgement should be here in a round trip.
    pub fn asked(&mut self, now: Time, rtt: &Rtt, rules: &Rules) {
        if self.silent_at == Time::NEVER {
            let patience = if rtt.is_known() { rtt.patience() } else { LONGEST_RTT };
            self.silent_at = now + patience + rules.longest_stall;
        }
    }

    /// Nothing was acknowledged for a whole timeout. Returns whether all in flight is to be given up.
    pub fn timed_out(&mut self, law: &dyn Law) -> bool {
        let Some(allowance) = law.after_timeout(self.allowance, self.limits) else { return false };
        self.allowance = allowance;
        self.epoch += 1;
        self.tally = None;
        // Probes pass a closed pacer, and their debt would grow with every halving.
        self.next_transfer = Time::ZERO;
        true
    }

    /// Whether to answer the acknowledgement that has just come with a small datagram, ahead of any data.
    #[inline]
    pub fn take_ping(&mut self) -> bool {
        std::mem::take(&mut self.allowance.pings)
    }

    /// Adopts the controller's update, unless the pacer has acted on its own since that feedback.
    pub fn apply_rate_update(&mut self, update: RateUpdate, now: Time) {
        if update.epoch != self.epoch {
            return;
        }
        let (old, new) = (self.allowance, update.allowance);
        self.next_transfer = old.transfer.repriced(self.next_transfer, new.transfer, now);
        self.next_game = old.game.repriced(self.next_game, new.game, now);
        self.allowance = Allowance { pings: old.pings || new.pings, ..new };
    }

    pub fn loss(&self) -> f32 {
        self.loss as f32 / 65536.0
    }

    /// Whether spare room is worth spending on repeats: nothing suggests that the link is full.
    pub fn favours_repeats(&self, sent_packets: &SentPackets, rtt: &Rtt, rules: &Rules) -> bool {
        !self.is_backlogged(sent_packets)
            && rules.long_queue.is_some_and(|long| rtt.smoothed() < rtt.least() + long)
    }

    /// The bytes a second that the path is taken to carry.
    #[inline]
    pub fn rate(&self, rtt: &Rtt) -> u32 {
        if self.allowance.estimate > 0 {
            return self.allowance.estimate;
        }
        let Limit { rate, window } = self.allowance.transfer;
        let by_window = u64::from(window) * 1_000_000_000 / nanos(rtt.smoothed()).max(1000);
        by_window.min(if rate == 0 { u32::MAX } else { rate }.into()) as u32
    }

    /// The bytes in flight that the path cannot hold, and that so wait in a queue.
    #[inline]
    pub fn excess(&self, in_flight: usize) -> usize {
        let last_datagram = self.max_fill().min(self.limits.mtu as usize);
        in_flight.saturating_sub(self.allowance.transfer.window as usize + last_datagram)
    }
}
