//! The half of congestion control that runs on the shard: pacing, the limit on bytes in flight,
//! slow start and what follows a timeout. All that keeps a connection safe is here, so
//! traffic goes on, and still stops on a dead path, if the controller stalls.

use std::time::Duration;

use super::game_allowance::{BLOAT, GameAllowance};
use super::rtt::Rtt;
use super::{Algorithm, Allowance, Feedback, RateUpdate, SYN, Tally};
use crate::sent_packets::{SentPackets, Settled};
use crate::time::{Time, nanos};

/// The smallest window of `udt`, in datagrams: its minimum rate while acknowledgements come.
pub const MIN_WINDOW_PACKETS: u32 = 2;
/// Loss above this share is congestion, queue or no queue.
pub const HEAVY_LOSS: f64 = 0.2;

/// Timeouts leave `udt-classic` so many datagrams a second, to find the path again.
const CLASSIC_LEAST_PACKETS: u32 = 4;
const FIRST_PACKETS: u32 = 32;
const CLASSIC_FIRST_PACKETS: u32 = 2;
/// The pacer's tick: a sender may run this far ahead of its rate, and save up as much again.
const TICK: Duration = Duration::from_millis(1);
/// How far light traffic may pass the pacer and the window, in datagrams.
const OVERDRAFT: u32 = 12;
const PAIR_INTERVAL: u8 = 16;
/// How long a loss marks a path as lossy.
const LOSS_MEMORY: Duration = Duration::from_secs(60);

/// What may be sent right now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    Open,
    /// The pacer is open, but transfers must yield to other players.
    NoTransfers,
    /// Only channels with little queued, so that a snapshot never waits behind a download.
    LightOnly,
    Closed,
}

#[derive(Debug)]
pub struct Pacer {
    algorithm: Algorithm,
    mtu: u32,
    max_window: u32,
    allowance: Allowance,
    game: GameAllowance,
    /// Whether the game allowance applies: the algorithm is `udt`, and no transfer is waiting.
    is_game: bool,
    /// Whether a timeout has passed since the last acknowledgement.
    silent: bool,
    next_send: Time,
    epoch: u32,
    slow_start: Option<SlowStart>,
    /// Datagrams before this number left while more were waiting.
    backlogged_to: u64,
    bytes_since_prompt: u32,
    /// The bytes between prompt acknowledgements that the delay calls for.
    prompt_spacing: u32,
    datagrams_since_pair: u8,
    capacity: u32,
    arrival: u32,
    /// The share of datagrams lost lately, out of 65,536.
    loss: u32,
    lossy_until: Time,
    /// Most players never have one. The box is kept for the next.
    tally: Option<Box<Option<Tally>>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct SlowStart {
    sent_bytes: u32,
    /// Since when every RTT sample has shown a queue.
    queued_since: Option<Time>,
}

/// What an acknowledgement says of congestion.
#[derive(Clone, Copy, Debug)]
struct Signs {
    backlogged: bool,
    bloated: bool,
}

impl Pacer {
    pub fn new(algorithm: Algorithm, mtu: u32, max_window: u32) -> Pacer {
        let classic = algorithm == Algorithm::UdtClassic;
        let packets = if classic { CLASSIC_FIRST_PACKETS } else { FIRST_PACKETS };
        Pacer {
            algorithm,
            mtu,
            max_window,
            allowance: Allowance { rate: 0, window: (packets * mtu).min(max_window) },
            game: GameAllowance::default(),
            is_game: false,
            silent: false,
            next_send: Time::ZERO,
            epoch: 0,
            slow_start: Some(SlowStart::default()),
            backlogged_to: 0,
            bytes_since_prompt: 0,
            prompt_spacing: 0,
            datagrams_since_pair: 0,
            capacity: if classic { mtu } else { 0 },
            arrival: if classic { mtu } else { 0 },
            loss: 0,
            lossy_until: Time::ZERO,
            tally: None,
        }
    }

    /// Forgets all that was learned of a path that is no longer in use.
    pub fn restart(&mut self) {
        *self = Pacer {
            epoch: self.epoch + 1,
            ..Pacer::new(self.algorithm, self.mtu, self.max_window)
        };
    }

    pub fn is_classic(&self) -> bool {
        self.algorithm == Algorithm::UdtClassic
    }

    /// Says whether a transfer is among what waits to be sent.
    #[inline]
    pub fn note_demand(&mut self, has_transfer: bool, sent_packets: &SentPackets) {
        self.is_game = !has_transfer && !self.is_classic();
        // The window is earned all the same, against the time when it must serve.
        if self.is_game && sent_packets.bytes() >= self.allowance.window as usize {
            self.backlogged_to = sent_packets.next_number();
        }
    }

    #[inline]
    fn in_force(&self) -> Allowance {
        if self.is_game { self.game.over(self.allowance, self.max_window) } else { self.allowance }
    }

    fn time_for(&self, bytes: u32) -> Duration {
        let nanos = (u64::from(bytes) * 1_000_000_000).checked_div(self.in_force().rate);
        Duration::from_nanos(nanos.unwrap_or(0))
    }

    pub fn permit(&self, now: Time, in_flight: usize) -> Permit {
        let window = self.in_force().window as usize;
        if in_flight < window && self.next_send <= now + TICK {
            return Permit::Open;
        }
        let overdraft = self.overdraft();
        let within = in_flight < window + overdraft as usize
            && self.next_send <= now + TICK + self.time_for(overdraft);
        if within && !self.is_classic() { Permit::LightOnly } else { Permit::Closed }
    }

    fn overdraft(&self) -> u32 {
        (OVERDRAFT * self.mtu).max(self.allowance.window / 4)
    }

    /// When the pacer next opens; never, if it takes an acknowledgement to open the window.
    pub fn opens_at(&self, in_flight: usize) -> Time {
        if in_flight < self.in_force().window as usize {
            self.next_send - TICK
        } else {
            Time::NEVER
        }
    }

    /// Notes that data is waiting and may not go.
    pub fn blocked(&mut self, sent_packets: &SentPackets) {
        // A burst that only the pacer spreads out says nothing about the window.
        if self.is_classic() || sent_packets.bytes() >= self.allowance.window as usize / 2 {
            self.backlogged_to = sent_packets.next_number();
        }
    }

    /// Whether the pacer has set the pace within the last window or so.
    pub fn is_backlogged(&self, sent_packets: &SentPackets) -> bool {
        let in_flight = (sent_packets.bytes() / self.mtu as usize) as u64;
        self.backlogged_to > 0 && self.backlogged_to + in_flight >= sent_packets.next_number()
    }

    /// Whether to ask the peer for its measurements.
    pub fn measures(&self, sent_packets: &SentPackets) -> bool {
        self.is_classic() || self.is_backlogged(sent_packets)
    }

    /// Whether the next two datagrams, which the caller has data for, should be a packet pair.
    pub fn take_pair(&mut self, sent_packets: &SentPackets) -> bool {
        let due = self.datagrams_since_pair >= PAIR_INTERVAL && self.measures(sent_packets);
        if due {
            self.datagrams_since_pair = 0;
        }
        due
    }

    /// Charges a datagram, and returns whether it should be acknowledged at once to keep the
    /// window turning: three to sixteen times a window, once a good part of it is in use.
    pub fn sent(&mut self, now: Time, size: usize, in_flight: usize) -> bool {
        let (size, window) = (size as u32, self.allowance.window);
        let mut credit = TICK;
        if let Some(slow_start) = &mut self.slow_start {
            slow_start.sent_bytes = slow_start.sent_bytes.saturating_add(size);
            credit = credit.max(self.time_for(FIRST_PACKETS / 4 * self.mtu));
        }
        self.next_send = self.next_send.max(now - credit) + self.time_for(size);
        self.datagrams_since_pair = self.datagrams_since_pair.saturating_add(1);
        self.bytes_since_prompt = self.bytes_since_prompt.saturating_add(size);
        let spacing = self.prompt_spacing.clamp(window / 16, window / 3);
        let prompt = (in_flight as u32 + size > window / 3 || self.game.suspects_queue())
            && self.bytes_since_prompt >= spacing;
        if prompt {
            self.bytes_since_prompt = 0;
        }
        prompt
    }

    pub fn acknowledged(&mut self, now: Time, settled: &Settled, rtt: &Rtt) {
        self.weigh_loss(now, settled);
        let backlogged = settled.newest < self.backlogged_to + u64::from(settled.received);
        let bloated = settled.rtt.is_some_and(|sample| self.game.sample(now, sample, rtt));
        self.game.review(now, bloated, self.loss(), backlogged, rtt);
        if std::mem::take(&mut self.silent) && settled.lost > settled.received {
            self.start_again();
        }
        let signs = Signs { backlogged, bloated };
        match (self.slow_start, self.algorithm) {
            (Some(_), Algorithm::Udt) => self.slow_start_udt(now, settled, rtt, signs),
            (Some(_), Algorithm::UdtClassic) => self.slow_start_classic(settled),
            (None, _) => self.note_for_controller(now, settled, signs),
        }
        if !self.is_classic() {
            self.keep_pace(now, settled, rtt);
            self.space_prompts(rtt);
        }
    }

    /// The delay may be that of acknowledgements which fill a thin way back. So they are asked for
    /// no more often than the RTT is over its least, down to one each SYN.
    fn space_prompts(&mut self, rtt: &Rtt) {
        let excess = nanos((rtt.smoothed() - rtt.least()).min(SYN));
        let spacing = u64::from(self.allowance.window) * excess / nanos(rtt.smoothed()).max(1);
        self.prompt_spacing = spacing as u32;
    }

    /// A rate set while the RTT was long, and the debt run up at it, must not keep the window from
    /// filling: the controller would get no more feedback, and the smoothed RTT would come down
    /// only by one slow datagram at a time.
    fn keep_pace(&mut self, now: Time, settled: &Settled, rtt: &Rtt) {
        let round = settled.rtt.map_or(rtt.smoothed(), |sample| rtt.smoothed().min(2 * sample));
        self.allowance.rate = self.allowance.rate.max(self.window_rate(round));
        if self.next_send > now + TICK {
            let deepest = now + TICK + self.time_for(self.overdraft() + self.mtu);
            self.next_send = self.next_send.min(deepest);
        }
    }

    fn note_for_controller(&mut self, now: Time, settled: &Settled, signs: Signs) {
        if signs.backlogged || signs.bloated || settled.lost_bytes > 0 || self.has_feedback() {
            let tally = self.tally();
            tally.backlogged |= signs.backlogged;
            tally.bloated |= signs.bloated;
            tally.last_ack = now;
            tally.received_bytes = tally.received_bytes.saturating_add(settled.received_bytes);
            tally.lost_bytes = tally.lost_bytes.saturating_add(settled.lost_bytes);
            tally.lost = tally.lost.saturating_add(settled.lost);
            tally.naks += u32::from(settled.lost_bytes > 0);
            tally.newest_acked = tally.newest_acked.max(settled.newest);
            tally.newest_lost = tally.newest_lost.max(settled.newest_lost);
            if let Some(sample) = settled.rtt {
                let (low, high) = tally.rtt_range.unwrap_or((sample, sample));
                tally.rtt_range = Some((low.min(sample), high.max(sample)));
            }
        }
    }

    fn weigh_loss(&mut self, now: Time, settled: &Settled) {
        let total = u64::from(settled.received + settled.lost);
        let change = (i64::from(settled.lost) << 16) - i64::from(self.loss) * total as i64;
        self.loss = (i64::from(self.loss) + change.div_euclid(total.max(128) as i64)) as u32;
        if settled.lost > 0 {
            self.lossy_until = now + LOSS_MEMORY;
        }
    }

    /// Doubles the window each round trip that it is full, until a queue or heavy loss shows.
    fn slow_start_udt(&mut self, now: Time, settled: &Settled, rtt: &Rtt, signs: Signs) {
        let Some(slow_start) = &mut self.slow_start else { return };
        if let Some(sample) = settled.rtt {
            let queue = (rtt.least() / 8).clamp(4 * TICK, 40 * TICK);
            let queued = signs.backlogged && sample > rtt.least() + queue;
            slow_start.queued_since = queued.then(|| slow_start.queued_since.unwrap_or(now));
        }
        // A queue that lasts less than half a round trip comes of a burst.
        let lasting = (rtt.least() / 2).max(4 * TICK);
        let queued = slow_start.queued_since.is_some_and(|since| now - since >= lasting);
        let lossy = signs.backlogged && settled.lost > 0 && f64::from(self.loss()) > HEAVY_LOSS;
        let mut window = self.allowance.window;
        if queued || lossy || signs.bloated {
            // The signal is a round trip old, and the window has doubled since.
            window = (window / 2).max(MIN_WINDOW_PACKETS * self.mtu);
            (self.slow_start, self.epoch) = (None, self.epoch + 1);
        } else if signs.backlogged {
            window = window.saturating_add(settled.received_bytes).min(self.max_window);
        }
        self.allowance.window = window;
        self.allowance.rate = 2 * self.window_rate(rtt.smoothed());
    }

    /// What was in flight during a silence was lost, so the path that is back may be another.
    fn start_again(&mut self) {
        let packets =
            (self.allowance.window / 2 / self.mtu).clamp(MIN_WINDOW_PACKETS, FIRST_PACKETS);
        self.allowance.window = (packets * self.mtu).min(self.max_window);
        (self.slow_start, self.epoch) = (Some(SlowStart::default()), self.epoch + 1);
        (self.tally, self.loss) = (None, 0);
    }

    fn slow_start_classic(&mut self, settled: &Settled) {
        let sent = self.slow_start.map_or(0, |slow_start| slow_start.sent_bytes);
        self.allowance.window = sent.max(CLASSIC_FIRST_PACKETS * self.mtu).min(self.max_window);
        if settled.lost_bytes > 0 || sent >= self.max_window {
            self.allowance.rate = self.arrival.max(1).into();
            (self.slow_start, self.epoch) = (None, self.epoch + 1);
        }
    }

    /// Takes the peer's B and AS.
    pub fn measured(&mut self, capacity: u32, arrival: u32) {
        let smoothed = (u64::from(self.capacity) * 7 + u64::from(capacity)) / 8;
        self.capacity = if self.capacity == 0 { capacity } else { smoothed as u32 };
        self.arrival = arrival;
    }

    /// Takes back so many reports of loss.
    pub fn recovered(&mut self, count: u32) {
        self.loss = self.loss.saturating_sub(count.saturating_mul((1 << 16) / 128));
        if self.slow_start.is_none() {
            let tally = self.tally();
            tally.recovered = tally.recovered.saturating_add(count);
        }
    }

    /// Nothing was acknowledged for a whole timeout. `udt` is held by its window meanwhile, and waits
    /// to hear whether the link lost its datagrams or only stalled. `udt-classic` halves its rate.
    pub fn timed_out(&mut self) {
        if !self.is_classic() {
            self.silent = true;
            return;
        }
        (self.epoch, self.tally) = (self.epoch + 1, None);
        let least = self.allowance.rate.min((CLASSIC_LEAST_PACKETS * self.mtu).into());
        self.allowance.rate = least.max(self.allowance.rate / 2);
        // Probes pass a closed pacer, and their debt would grow with every halving.
        self.next_send = Time::ZERO;
    }

    pub fn has_feedback(&self) -> bool {
        self.tally.as_deref().is_some_and(Option::is_some)
    }

    fn tally(&mut self) -> &mut Tally {
        self.tally.get_or_insert_default().get_or_insert_default()
    }

    pub fn take_feedback(&mut self, sent_packets: &SentPackets, rtt: &Rtt) -> Option<Feedback> {
        Some(Feedback {
            tally: self.tally.as_mut()?.take()?,
            epoch: self.epoch,
            current: self.allowance,
            mtu: self.mtu,
            max_window: self.max_window,
            smoothed_rtt: rtt.smoothed(),
            least_rtt: rtt.least(),
            capacity: self.capacity,
            arrival: self.arrival,
            in_flight: sent_packets.bytes() as u32,
            newest_sent: sent_packets.next_number().saturating_sub(1),
        })
    }

    /// Adopts the controller's rate update, unless the pacer has acted on its own since that
    /// feedback.
    pub fn apply_rate_update(&mut self, rate_update: RateUpdate) {
        if rate_update.epoch == self.epoch {
            let Allowance { rate, window } = rate_update.allowance;
            self.allowance = Allowance { rate, window: window.min(self.max_window) };
        }
    }

    pub fn loss(&self) -> f32 {
        self.loss as f32 / 65536.0
    }

    /// Whether spare room is worth spending on repeats: the path loses datagrams, and not to a queue.
    pub fn favours_repeats(&self, now: Time, sent_packets: &SentPackets, rtt: &Rtt) -> bool {
        now < self.lossy_until
            && !self.is_classic()
            && !self.is_backlogged(sent_packets)
            && rtt.smoothed() < rtt.least() + BLOAT
    }

    /// A window each round trip, in bytes a second.
    fn window_rate(&self, round_trip: Duration) -> u64 {
        u64::from(self.allowance.window) * 1_000_000_000 / nanos(round_trip).max(1000)
    }

    /// The bytes a second that the connection may send.
    pub fn rate(&self, rtt: &Rtt) -> u64 {
        match self.allowance.rate {
            0 => self.window_rate(rtt.smoothed()),
            paced => paced.min(self.window_rate(rtt.smoothed())),
        }
    }
}
