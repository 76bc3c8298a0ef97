//! How large a datagram the path carries in this end's direction, found as in RFC 8899.
//!
//! A size is tried with a probe, a datagram of padding, and a small follow-up ping right behind it.
//! Only a probe that is lost while its follow-up arrives counts against the size, so an outage
//! does not.
//!
//! The two also try segmentation offload, since they leave as one run. Some devices lose such runs
//! without a word, so data goes in runs only once a probe has passed.
//!
//! The search begins once more than 508 bytes wait to be sent. It probes the limit first and
//! bisects after a failure, with one probe in flight. When large datagrams are lost and a probe of
//! their size fails, the size falls to the handshake's, or from there to 508, and the search begins
//! again. Queued messages are then cut to fit. With a peer that lacks the capability, the size
//! never changes.

use std::time::Duration;

use crate::counters::{Counter, Counters};
use crate::sent_packets::Settled;
use crate::time::Time;
use crate::wire::MIN_DATAGRAM;
use crate::wire::ack::{Ack, Status};

/// Elsewhere drumfire's sockets do not forbid IP fragmentation, so a probe of any size would pass.
const PROBES_PAST_BASE: bool = cfg!(target_os = "linux");
/// So many probes of a size must fail in a row: the RFC's MAX_PROBES.
const MAX_PROBES: u8 = 3;
/// The search ends this near a size that failed.
const RESOLUTION: u16 = 16;
/// How long a size that failed is not tried again.
const RAISE_AFTER: Duration = Duration::from_secs(60);
/// So many large datagrams must be lost, and none as large arrive, before their size is probed.
const SUSPICIOUS_LOSSES: u32 = 2;
/// Keeps the probes of a path that is merely lossy rare.
const TRUST: Duration = Duration::from_secs(1);
/// Probes are outside congestion control, so these bound what a peer can draw with its acks.
const PROBE_GAP: Duration = Duration::from_millis(10);
const MAX_DOUBLINGS: u8 = 8;

/// What a back end may do with a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handling {
    /// Pass it through the kernel in a run with its neighbours.
    pub may_segment: bool,
    /// Send it in IP fragments, if its route is known to be too narrow.
    pub may_fragment: bool,
}

impl Handling {
    pub const ANY: Handling = Handling { may_segment: true, may_fragment: true };
}

#[derive(Debug, Default)]
pub struct PathSize {
    /// The size of the handshake's datagrams.
    base: u16,
    /// The most that either end takes.
    limit: u16,
    size: u16,
    negotiated: bool,
    /// Whether a probe of this size has passed. Until then the size is only a guess, and the host may
    /// be hiding a narrow route by fragmenting.
    is_confirmed: bool,
    /// Set once probes and their follow-ups have kept vanishing together.
    runs_vanish: bool,
    /// The next datagram is a small one that asks for an acknowledgement at once.
    follow_up_due: bool,
    search: Option<Box<Search>>,
}

#[derive(Debug, Default)]
struct Search {
    /// The least size that has failed, and when to forget that.
    too_large: Option<(u16, Time)>,
    /// Whether data has waited that a larger datagram, or a confirmed size, would have served.
    wanted: bool,
    /// The number of the probe in flight.
    in_flight: Option<u64>,
    /// The size of the latest probe, and how often it has failed.
    tried: u16,
    failures: u8,
    /// Probes in a row that were lost along with their follow-ups.
    unanswered: u8,
    next_probe: Time,
    /// The largest of the `losses` since a datagram as large last arrived.
    suspect: u16,
    losses: u32,
    trusted_until: Time,
}

impl PathSize {
    /// `limit` is the lower of the two ends' limits, if both listed the capability.
    pub fn new(base: u16, limit: Option<u16>) -> PathSize {
        let (negotiated, limit) = (limit.is_some(), limit.unwrap_or(base).max(base));
        PathSize { base, limit, size: base, negotiated, ..PathSize::default() }
    }

    /// For the datagram with this number, which has just been written.
    #[inline]
    pub fn handling(&self, number: u64) -> Handling {
        let probe = self.search.as_ref().and_then(|search| search.in_flight);
        let is_trial = probe.is_some_and(|probe| number - probe <= 1);
        if !self.negotiated {
            Handling::ANY
        } else if self.is_confirmed || is_trial {
            Handling { may_segment: !self.runs_vanish, may_fragment: false }
        } else {
            Handling { may_segment: false, may_fragment: true }
        }
    }

    pub fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    /// The most to put in a datagram now.
    pub fn size(&self) -> usize {
        self.size.into()
    }

    pub fn base(&self) -> usize {
        self.base.into()
    }

    pub fn limit(&self) -> usize {
        self.limit.into()
    }

    pub fn is_negotiated(&self) -> bool {
        self.negotiated
    }

    fn ceiling(&self) -> u16 {
        if PROBES_PAST_BASE { self.limit } else { self.base }
    }

    /// Notes that so many bytes wait to be sent. A probe follows, if it could teach something of use.
    #[inline]
    pub fn note_demand(&mut self, bytes: usize) {
        let is_useful = match self.is_confirmed || !(self.negotiated && PROBES_PAST_BASE) {
            true => bytes > self.size() && self.size < self.ceiling(),
            false => bytes > MIN_DATAGRAM,
        };
        if is_useful {
            self.search.get_or_insert_default().wanted = true;
        }
    }

    /// Notes that so many bytes got no acknowledgement. They may have been too large for the path,
    /// and only the acknowledgement of a small datagram can show that, so one is sent.
    pub fn unanswered(&mut self, bytes: usize) {
        self.follow_up_due |= self.negotiated && bytes.min(self.size()) > MIN_DATAGRAM;
    }

    pub fn take_follow_up(&mut self) -> bool {
        std::mem::take(&mut self.follow_up_due)
    }

    /// When a probe is due even though nothing else is sent.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.search.as_ref().map_or(Time::NEVER, |search| search.deadline())
    }

    /// The size of the probe to send now as datagram `number`, if any.
    #[inline]
    pub fn take_probe(&mut self, number: u64, now: Time) -> Option<usize> {
        let ceiling = self.ceiling();
        let search = self.search.as_mut()?;
        let size = if search.deadline() <= now {
            search.suspect
        } else if search.in_flight.is_none()
            && search.next_probe <= now
            && search.losses < SUSPICIOUS_LOSSES
            && std::mem::take(&mut search.wanted)
        {
            search.too_large.take_if(|(_, until)| *until <= now);
            match search.too_large {
                None => (self.size < ceiling || !self.is_confirmed).then_some(ceiling)?,
                Some(_) if !self.is_confirmed && PROBES_PAST_BASE => self.size,
                Some((failed, _)) if self.size < self.base && self.base < failed => self.base,
                Some((failed, _)) => {
                    (self.size + RESOLUTION < failed).then_some(self.size.midpoint(failed))?
                }
            }
        } else {
            return None;
        };
        if search.tried != size {
            search.tried = size;
            search.failures = 0;
        }
        search.in_flight = Some(number);
        search.next_probe = now + PROBE_GAP;
        self.follow_up_due = true;
        Some(size.into())
    }

    /// Weighs what became of ordinary datagrams. The next round trip's may yet clear a suspicion.
    #[inline]
    pub fn settled(&mut self, settled: &Settled, now: Time, rtt: Duration) {
        // Datagrams from before a fall say nothing of the present size.
        if settled.large_lost > 0 && self.negotiated && settled.largest_lost <= self.size {
            let search = self.search.get_or_insert_default();
            if search.losses < SUSPICIOUS_LOSSES {
                search.suspect = search.suspect.max(settled.largest_lost);
                search.losses = search.losses.saturating_add(settled.large_lost);
                // A long queue that has just emptied leaves the RTT far too high.
                search.trusted_until = search.trusted_until.max(now + rtt.min(TRUST));
            }
        }
        if let Some(search) = &mut self.search {
            // Until the size is confirmed, ordinary datagrams may have come in fragments.
            match self.is_confirmed || !PROBES_PAST_BASE {
                true => search.passed(settled.largest_received),
                false => search.clear_suspicion(settled.largest_received),
            }
        }
    }

    /// Looks for the fate of the probe in flight. Returns whether the size fell.
    #[inline]
    pub fn acknowledged(
        &mut self,
        ack: &Ack<'_>,
        newest: u64,
        now: Time,
        counters: &mut Counters,
    ) -> bool {
        let Some(search) = &mut self.search else { return false };
        let Some(number) = search.in_flight else { return false };
        let size = search.tried;
        match [number, number + 1].map(|number| ack.status(number, newest)) {
            [Status::Missing, _] | [Status::Lost, Status::Missing] => return false,
            [Status::Lost, Status::Lost] => {
                search.unanswered = MAX_DOUBLINGS.min(search.unanswered + 1);
                search.next_probe = now + PROBE_GAP * (1 << search.unanswered);
                if search.unanswered == MAX_PROBES && !self.runs_vanish {
                    self.runs_vanish = true;
                    counters[Counter::GsoFallbacks] += 1;
                }
            }
            [Status::Lost, _] => {
                search.failures += 1;
                search.unanswered = 0;
            }
            _ => {
                search.passed(size);
                search.unanswered = 0;
                if size <= self.size {
                    search.trusted_until = now + TRUST;
                } else {
                    counters[Counter::PathIncreases] += 1;
                }
                self.is_confirmed |= size >= self.size;
                self.size = self.size.max(size);
            }
        }
        search.in_flight = None;
        if search.failures < MAX_PROBES {
            return false;
        }
        search.too_large = Some((size, now + RAISE_AFTER));
        search.failures = 0;
        if size > self.size {
            return false;
        }
        counters[Counter::BlackHoles] += 1;
        search.suspect = 0;
        search.losses = 0;
        self.is_confirmed = false;
        self.size = if size > self.base { self.base } else { MIN_DATAGRAM as u16 };
        true
    }

    /// Forgets a path that is no longer in use.
    pub fn restart(&mut self) {
        self.size = self.size.min(self.base);
        self.is_confirmed = false;
        self.runs_vanish = false;
        if let Some(search) = &mut self.search {
            **search = Search { next_probe: search.next_probe, ..Search::default() };
        }
    }

    /// Returns the memory of a search that has nothing to remember.
    pub fn shrink_memory(&mut self, now: Time) {
        self.search.take_if(|search| {
            let remembers = search.too_large.is_some_and(|(_, until)| now < until);
            let has_failed = search.losses > 0 || search.failures > 0 || search.unanswered > 0;
            !remembers && search.in_flight.is_none() && !has_failed
        });
    }
}

impl Search {
    fn deadline(&self) -> Time {
        let verifies = self.losses >= SUSPICIOUS_LOSSES && self.in_flight.is_none();
        if verifies { self.next_probe.max(self.trusted_until) } else { Time::NEVER }
    }

    /// A datagram of this size has arrived whole.
    fn passed(&mut self, size: u16) {
        self.clear_suspicion(size);
        if size >= self.tried {
            self.failures = 0;
        }
    }

    fn clear_suspicion(&mut self, arrived: u16) {
        if arrived >= self.suspect {
            self.suspect = 0;
            self.losses = 0;
        }
    }
}
