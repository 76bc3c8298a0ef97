//! Which datagrams have arrived: the replay window, and the source of acknowledgements and NAKs.
//!
//! Only the exceptions are stored. Every number from the floor to the newest was received, unless
//! a mark says otherwise.

use std::collections::VecDeque;
use std::time::Duration;

use super::congestion::LOSS_WINDOW;
use super::congestion::rtt::Rtt;
use super::time::Time;
use super::wire::ack::{Ack, MAX_RUNS, Run, Status};
use super::wire::header::{ACK_DELAY, MAX_UNACKNOWLEDGED, Urgency};

/// A gap is forgotten, and its datagrams refused, after this long or behind so many newer marks.
const MARK_LIFE: Duration = Duration::from_secs(3);
const MAX_MARKS: usize = 1024;
/// A mark goes out in this many acknowledgements, against their loss.
const REPORTS: u8 = 6;
const MAX_RUN: u64 = (1 << 19) - 1;
const MAX_REORDER_STEPS: u32 = 16;
/// So many gaps in a row that never filled reset the reorder window, as in RFC 8985.
const LOSSES_TO_FORGET: u16 = 16;
/// All datagrams, as a share.
const WHOLE: u64 = u16::MAX as u64;

/// How much of a datagram was taken in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Taken {
    All,
    /// An unreliable message of it may not reach the game.
    Partly,
    /// Reliable data of it was not stored, so it must be reported lost.
    Refused,
}

#[derive(Debug)]
pub struct AckTracker {
    /// One past the newest number received.
    next: u64,
    /// Numbers below this are too old to tell from replays.
    floor: u64,
    newest_at: Time,
    marks: VecDeque<Mark>,
    unacknowledged: u32,
    ack_due: Time,
    nak_due: Time,
    /// The reorder window, in quarters of the least RTT.
    reorder_steps: u32,
    reorder_raised: Time,
    losses_in_a_row: u16,
    /// The share of recent datagrams that have not come, out of [`WHOLE`].
    loss: u16,
    /// Datagrams that arrived after their NAK, not yet told to the peer. It counts them as
    /// `false_naks`, and may undo its cut in rate.
    pub recovered: u32,
}

/// A run of datagrams that were not received in full.
#[derive(Clone, Copy, Debug)]
struct Mark {
    start: u64,
    end: u64,
    since: Time,
    status: Status,
    /// Whether the datagrams are yet to come, so that a late one is not taken for a replay.
    open: bool,
    reports: u8,
}

impl Mark {
    /// Whether its datagrams have arrived, and are reported as missing all the same.
    fn is_withheld(&self) -> bool {
        self.status == Status::Missing && !self.open
    }
}

impl AckTracker {
    pub fn new(first_number: u64) -> AckTracker {
        AckTracker {
            next: first_number,
            floor: first_number,
            newest_at: Time::ZERO,
            marks: VecDeque::new(),
            unacknowledged: 0,
            ack_due: Time::NEVER,
            nak_due: Time::NEVER,
            reorder_steps: 0,
            reorder_raised: Time::ZERO,
            losses_in_a_row: 0,
            loss: 0,
            recovered: 0,
        }
    }

    pub fn expected(&self) -> u64 {
        self.next
    }

    /// The share of the peer's recent datagrams that have not come.
    pub fn loss(&self) -> f32 {
        f32::from(self.loss) / WHOLE as f32
    }

    /// Reports a datagram that was just recorded as missing, until it is released.
    pub fn withhold(&mut self, number: u64, now: Time) {
        if number < self.floor {
            return;
        }
        let position = self.marks.partition_point(|mark| mark.end <= number);
        if self.marks.get(position).is_some_and(|mark| mark.start <= number) {
            self.take_out(position, number);
        }
        let position = self.marks.partition_point(|mark| mark.end <= number);
        match position.checked_sub(1).map(|before| &mut self.marks[before]) {
            Some(before) if before.is_withheld() && before.end == number => before.end += 1,
            _ => self.mark(position, number, Status::Missing, now),
        }
    }

    /// Gives a withheld datagram its status, and has the peer told by then. One that has been
    /// forgotten stays lost.
    pub fn release(&mut self, number: u64, status: Status, tell_by: Time) {
        let index = self.marks.partition_point(|mark| mark.end <= number);
        let holds_it = |mark: &&Mark| mark.is_withheld() && mark.start <= number;
        let Some(&Mark { since, .. }) = self.marks.get(index).filter(holds_it) else { return };
        let position = self.take_out(index, number);
        if status != Status::Received {
            self.mark(position, number, status, since);
        }
        self.unacknowledged = self.unacknowledged.max(1);
        self.acknowledge_by(tell_by);
    }

    /// Inserts a mark for one datagram that has arrived.
    fn mark(&mut self, position: usize, number: u64, status: Status, since: Time) {
        let (start, end) = (number, number + 1);
        self.marks.insert(position, Mark { start, end, since, status, open: false, reports: 0 });
    }

    pub fn is_new(&self, number: u64) -> bool {
        number >= self.next || self.gap_holding(number).is_some()
    }

    /// The first number from `from` on that has not arrived.
    pub fn first_gap(&self, from: u64) -> u64 {
        let later = self.marks.range(self.marks.partition_point(|mark| mark.end <= from)..);
        later.into_iter().find(|mark| mark.open).map_or(self.next, |mark| mark.start.max(from))
    }

    fn gap_holding(&self, number: u64) -> Option<usize> {
        let index = self.marks.partition_point(|mark| mark.end <= number);
        self.marks.get(index).is_some_and(|mark| mark.open && mark.start <= number).then_some(index)
    }

    /// Notes an authentic datagram that [`is_new`](Self::is_new).
    pub fn record(&mut self, number: u64, taken: Taken, urgency: Urgency, now: Time, rtt: &Rtt) {
        let position = match self.gap_holding(number) {
            Some(index) => self.fill(index, number, now, rtt),
            None => self.advance(number, now, rtt),
        };
        if taken != Taken::All {
            let status = if taken == Taken::Partly { Status::Partly } else { Status::Lost };
            self.mark(position, number, status, now);
        }
        self.forget(now);
        self.unacknowledged += 1;
        if urgency == Urgency::Prompt || self.unacknowledged >= MAX_UNACKNOWLEDGED {
            self.ack_due = Time::ZERO;
        } else if urgency == Urgency::Soon {
            self.acknowledge_by(now + ACK_DELAY);
        }
    }

    pub fn acknowledge_by(&mut self, time: Time) {
        self.ack_due = self.ack_due.min(time);
    }

    fn advance(&mut self, number: u64, now: Time, rtt: &Rtt) -> usize {
        if number > self.next {
            let (start, end, status) = (self.next, number, Status::Missing);
            self.marks.push_back(Mark { start, end, since: now, status, open: true, reports: 0 });
            self.nak_due = self.nak_due.min(now + self.reorder_window(rtt));
        }
        // Each missing datagram moves the average toward all, and the one that came toward none.
        let missing = (number - self.next).min(LOSS_WINDOW);
        let loss = u64::from(self.loss);
        let loss = loss + (WHOLE - loss) * missing / LOSS_WINDOW;
        self.loss = (loss - loss.div_ceil(LOSS_WINDOW)) as u16;
        self.next = number + 1;
        self.newest_at = now;
        self.marks.len()
    }

    /// Takes `number` out of its gap, and returns where a mark for it would go.
    fn fill(&mut self, index: usize, number: u64, now: Time, rtt: &Rtt) -> usize {
        self.losses_in_a_row = 0;
        self.loss = self.loss.saturating_sub((WHOLE / LOSS_WINDOW) as u16);
        if self.marks[index].status == Status::Lost {
            self.recovered = self.recovered.saturating_add(1);
            if now - self.reorder_raised >= rtt.smoothed() {
                self.reorder_steps = (self.reorder_steps + 1).min(MAX_REORDER_STEPS);
                self.reorder_raised = now;
            }
        }
        self.take_out(index, number)
    }

    /// Splits a mark around `number`, and returns where a mark for that would go.
    fn take_out(&mut self, index: usize, number: u64) -> usize {
        let mark = self.marks.remove(index).expect("the caller found the mark");
        if number + 1 < mark.end {
            self.marks.insert(index, Mark { start: number + 1, ..mark });
        }
        if mark.start < number {
            self.marks.insert(index, Mark { end: number, ..mark });
        }
        index + usize::from(mark.start < number)
    }

    /// How long a gap may be mere reordering before it is reported lost.
    ///
    /// It is zero at first. Each round trip in which a datagram arrives after its NAK adds a
    /// quarter of the least RTT, up to one round trip or 10 ms, whichever is more.
    fn reorder_window(&self, rtt: &Rtt) -> Duration {
        let step = (rtt.least() / 4).max(Duration::from_millis(1));
        (step * self.reorder_steps).min(rtt.smoothed().max(Duration::from_millis(10)))
    }

    pub fn forget(&mut self, now: Time) {
        while let Some(oldest) = self.marks.front()
            && (self.marks.len() > MAX_MARKS || now - oldest.since > MARK_LIFE)
        {
            self.floor = oldest.end;
            self.marks.pop_front();
        }
    }

    /// Turns the gaps that have waited long enough into NAKs.
    pub fn detect_losses(&mut self, now: Time, rtt: &Rtt) {
        if now < self.nak_due {
            return;
        }
        let wait = self.reorder_window(rtt);
        self.nak_due = Time::NEVER;
        for mark in self.marks.iter_mut().filter(|mark| mark.open && mark.status == Status::Missing)
        {
            if mark.since + wait > now {
                self.nak_due = self.nak_due.min(mark.since + wait);
                continue;
            }
            mark.status = Status::Lost;
            self.ack_due = Time::ZERO;
            self.losses_in_a_row += 1;
        }
        if self.losses_in_a_row > LOSSES_TO_FORGET {
            self.reorder_steps = 0;
            self.losses_in_a_row = 0;
        }
    }

    pub fn is_ack_due(&self, now: Time) -> bool {
        self.ack_due <= now
    }

    /// Makes an acknowledgement that is due by then due now, and returns whether there was one.
    pub fn hasten(&mut self, due_by: Time) -> bool {
        let due = self.ack_due <= due_by;
        if due {
            self.ack_due = Time::ZERO;
        }
        due
    }

    pub fn has_news(&self) -> bool {
        self.unacknowledged > 0
    }

    pub fn deadline(&self) -> Time {
        self.ack_due.min(self.nak_due)
    }

    /// Writes an acknowledgement if it fits in `room`.
    pub fn write_ack(&mut self, out: &mut Vec<u8>, room: usize, now: Time) -> bool {
        let (next, newest_at) = (self.next, self.newest_at);
        let written = if next <= self.floor {
            true
        } else if self.marks.is_empty() {
            let all = Run { status: Status::Received, len: (next - self.floor).min(MAX_RUN) };
            Ack::write(out, room, next - 1, now - newest_at, &[all])
        } else {
            self.write_marks(out, room, now - newest_at)
        };
        if written {
            self.unacknowledged = 0;
            self.ack_due = Time::NEVER;
        }
        written
    }

    /// Reaches down to the oldest mark that is still worth reporting, and through the received run
    /// below that.
    #[cold]
    fn write_marks(&mut self, out: &mut Vec<u8>, room: usize, delay: Duration) -> bool {
        let (next, last) = (self.next, self.marks.len());
        let recent = last.saturating_sub(MAX_RUNS / 2 - 1);
        let spent =
            self.marks.range(recent..last).take_while(|mark| mark.reports >= REPORTS).count();
        // The first run must hold the newest number, even if its mark has been reported enough.
        let holds_newest = last > 0 && self.marks[last - 1].end == next;
        let first = (recent + spent).min(last - usize::from(holds_newest));
        let bottom = first.checked_sub(1).map_or(self.floor, |below| self.marks[below].end);

        let mut runs = [Run { status: Status::Received, len: 0 }; MAX_RUNS];
        let (mut count, mut top) = (0, next);
        let marked = self.marks.range(first..last).rev();
        let edges =
            marked.flat_map(|mark| [(Status::Received, mark.end), (mark.status, mark.start)]);
        for (status, edge) in edges.chain([(Status::Received, bottom)]) {
            if top > edge {
                runs[count] = Run { status, len: (top - edge).min(MAX_RUN) };
                count += 1;
            }
            if top - edge > MAX_RUN {
                break;
            }
            top = edge;
        }
        if count > 0 && !Ack::write(out, room, next - 1, delay, &runs[..count]) {
            return false;
        }
        // Marks above an undecided gap stay in the report, or it would stop short of that gap.
        let decided =
            self.marks.range_mut(first..last).take_while(|mark| mark.status != Status::Missing);
        decided.for_each(|mark| mark.reports = mark.reports.saturating_add(1));
        true
    }
}
