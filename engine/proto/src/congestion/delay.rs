//! What `udt` makes of a connection's RTT samples. Each is the path's base, plus delay that comes
//! and goes by itself, plus a queue. Times are in seconds.

use super::SYN;
use super::rtt::BASE_PERIOD;
use crate::time::Time;

/// The slack is so many times the unrest, less what ordinary pacing causes.
const SLACK_PER_UNREST: f64 = 2.0;
const USUAL_UNREST: f64 = 0.0003;
/// The most queue that is kept to bridge a link's gaps, less a datagram's time. Snapshots wait
/// behind it.
const MAX_SLACK: f64 = 0.024;
/// On a slow link one datagram takes milliseconds, which is neither a queue nor a gap. This bounds
/// that allowance.
const MAX_DATAGRAM_TIME: f64 = 0.012;
/// One stall moves the unrest no more than an ordinary gap does.
const MAX_MOVEMENT: f64 = 0.024;
/// The unrest is averaged over so many reports.
const UNREST_MEMORY: f64 = 16.0;
/// The trough follows a rising queue over so many times the slack.
const TROUGH_LAG: f64 = 2.0;
/// The floor rises by the slack in so many reports. It may be our own queue, so it stays within
/// this share of the slack above the least RTT.
const FLOOR_LAG: f64 = 300.0;
const FLOOR_REACH: f64 = 0.75;
/// The base is so far under the floor, since even an idle radio link seldom gives its least RTT.
const FLOOR_MARGIN: f64 = 0.003;

#[derive(Debug)]
pub struct Delay {
    /// The least RTT of the last period and of this one.
    least: [f64; 2],
    period_ends: Time,
    /// The least RTT of the last few seconds. Under jitter a datagram waits for the slowest of
    /// those ahead of it, so a busy link never repeats the least RTT that it gave when idle.
    floor: f64,
    /// A base above the least RTT, since the route seems to have become longer.
    raised: Option<f64>,
    /// How far the RTT moves from one report to the next.
    unrest: f64,
    last_low: f64,
    /// How long the link takes over one datagram.
    pub datagram_time: f64,
    /// The least queue of the last report.
    pub queue: f64,
    /// The queue, less the spikes that bunching puts on it.
    pub trough: f64,
}

impl Delay {
    pub fn new(now: Time, least: f64, smoothed: f64) -> Delay {
        Delay {
            least: [least; 2],
            period_ends: now + BASE_PERIOD,
            floor: least,
            raised: None,
            unrest: 0.0,
            last_low: smoothed,
            datagram_time: 0.0,
            queue: 0.0,
            trough: 0.0,
        }
    }

    /// Takes the least and the greatest sample of a report.
    pub fn sample(&mut self, now: Time, low: f64, high: f64, datagram_time: f64) {
        self.datagram_time = datagram_time.min(MAX_DATAGRAM_TIME);
        if now >= self.period_ends {
            (self.least, self.period_ends) = ([self.least[1], low], now + BASE_PERIOD);
        }
        self.least[1] = self.least[1].min(low);
        let (least, slack) = (self.least(), self.slack());
        let highest = low.min(least + FLOOR_REACH * slack);
        self.floor = (self.floor + slack / FLOOR_LAG).min(highest).max(least);
        // A longer route never gives a third of its length back. A queue does.
        self.raised.take_if(|raised| low < *raised - (*raised - least) / 3.0);
        let movement = high.max(self.last_low) - low.min(self.last_low);
        self.unrest += (movement.min(MAX_MOVEMENT) - self.unrest) / UNREST_MEMORY;
        (self.last_low, self.queue) = (low, (low - self.base()).max(0.0));
        let reports = 1.0 + TROUGH_LAG * self.slack().min(self.base()) / SYN.as_secs_f64();
        self.trough = self.queue.min(self.trough + (self.queue - self.trough) / reports);
    }

    pub fn least(&self) -> f64 {
        self.least[0].min(self.least[1]).max(1e-6)
    }

    /// The round trip with no queue.
    pub fn base(&self) -> f64 {
        self.raised.unwrap_or(0.0).max(self.least()).max(self.floor - FLOOR_MARGIN)
    }

    /// With `None`, the base is the least RTT again.
    pub fn set_base(&mut self, base: Option<f64>) {
        self.raised = base;
    }

    /// How much queue keeps this link busy through its gaps and bunches. Near zero on a steady one.
    pub fn slack(&self) -> f64 {
        let wanted = SLACK_PER_UNREST * (self.unrest - USUAL_UNREST);
        wanted.clamp(0.0, MAX_SLACK - self.datagram_time)
    }
}
