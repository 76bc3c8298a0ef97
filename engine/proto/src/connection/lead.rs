//! When a datagram that a client sends now will reach the server, on the server's clock.
//!
//! Each of the server's [reports](super::arrivals) gives the offset from our clock at a send to the
//! server's at its arrival. That holds the uplink's delay and the difference between the clocks, and
//! neither needs to be known by itself. The lead is the worst offset of the last few seconds.

use std::collections::VecDeque;
use std::time::Duration;

use crate::time::Time;
use crate::wire::header::expand;

/// Long enough to span two of the stalls that Wi-Fi's scans cause.
const MEMORY: Duration = Duration::from_secs(8);
/// A datagram that is later than the usual by this much met an outage, which no game would wait out.
const LONGEST_STALL: f64 = 0.25;
/// The usual offset is the least of so many reports.
const USUAL_OF: usize = 3;
/// In seconds a second. A late input costs more than an early one, so the lead rises faster.
const RISE: f64 = 0.25;
const FALL: f64 = 0.05;
/// A larger error, in seconds, comes of a clock that stood still, and is corrected at once.
const STEP: f64 = 1.0;
/// The engine itself repeats reliable data by about then.
const LONGEST_FLUSH_INTERVAL: f64 = 0.1;
/// Datagrams that leave this close together share one entry.
const RESOLUTION: Duration = Duration::from_millis(1);
const MAX_ENTRIES: usize = 4096;

/// Offsets are in seconds.
#[derive(Debug, Default)]
pub struct Lead {
    /// The first number of each run of datagrams, and when it left.
    sent: VecDeque<(u64, Time)>,
    /// When each came, and its offset.
    reports: VecDeque<(Time, f64)>,
    last_flush: Option<Time>,
    flush_interval: f64,
    shown: Option<Ramp>,
}

#[derive(Clone, Copy, Debug)]
struct Ramp {
    start: Time,
    from: f64,
    to: f64,
}

impl Ramp {
    fn at(&self, now: Time) -> f64 {
        let elapsed = (now - self.start).as_secs_f64();
        self.to.clamp(self.from - FALL * elapsed, self.from + RISE * elapsed)
    }
}

fn seconds(time: Time) -> f64 {
    (time - Time::ZERO).as_secs_f64()
}

impl Lead {
    #[inline]
    pub fn sent(&mut self, number: u64, now: Time) {
        if self.sent.back().is_none_or(|(_, last)| now - *last >= RESOLUTION) {
            if self.sent.len() == MAX_ENTRIES {
                self.sent.pop_front();
            }
            self.sent.push_back((number, now));
        }
    }

    /// The game has flushed some messages.
    pub fn flushed(&mut self, now: Time) {
        if let Some(last) = self.last_flush.replace(now).filter(|last| now - *last >= RESOLUTION) {
            let interval = (now - last).as_secs_f64().min(LONGEST_FLUSH_INTERVAL);
            self.flush_interval += (interval - self.flush_interval) / 8.0;
        }
    }

    /// Takes a report. The lead leaves room for so many `repeats`, each in the next flush.
    pub fn report(&mut self, number: u32, server_time: Duration, repeats: u8, now: Time) {
        let number = expand(number, self.sent.back().map_or(0, |(newest, _)| *newest));
        let runs_begun = self.sent.partition_point(|(first, _)| *first <= number);
        let Some(run) = runs_begun.checked_sub(1) else { return };
        self.sent.drain(..run);
        while self.reports.len() >= USUAL_OF
            && (now - self.reports[0].0 > MEMORY || self.reports.len() >= MAX_ENTRIES)
        {
            self.reports.pop_front();
        }
        self.reports.push_back((now, server_time.as_secs_f64() - seconds(self.sent[0].1)));

        let offsets = || self.reports.iter().rev().map(|(_, offset)| *offset);
        let usual = offsets().take(USUAL_OF).fold(f64::INFINITY, f64::min);
        let worst =
            offsets().filter(|offset| *offset <= usual + LONGEST_STALL).fold(usual, f64::max);
        let to = worst + f64::from(repeats) * self.flush_interval;
        let from = self.shown.map(|ramp| ramp.at(now)).filter(|from| (to - from).abs() < STEP);
        self.shown = Some(Ramp { start: now, from: from.unwrap_or(to), to });
    }

    /// `None` until the first report.
    pub fn arrival(&self, now: Time) -> Option<Duration> {
        Some(Duration::from_secs_f64((seconds(now) + self.shown?.at(now)).max(0.0)))
    }
}
