//! The datagrams that were sent and not yet accounted for, and what each of them carried.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::channel::Channel;
use super::prefetch::prefetch_at;
use super::reason::Violation;
use super::time::Time;
use super::wire::MIN_DATAGRAM;
use super::wire::ack::{Ack, Status};
use super::wire::header::{Urgency, expand};

/// Past this many, the oldest record counts as lost, so a peer that never acknowledges costs little.
const MAX_RECORDS: usize = 1 << 16;
pub const MAX_ITEMS: usize = u8::MAX as usize;

/// Something in a datagram whose fate matters to the sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SentItem {
    Segment {
        channel: Channel,
        serial: u64,
    },
    Credit(Channel),
    /// An unreliable message that asked for a receipt.
    Receipt(u64),
    /// A fragment of such a message, known by its first fragment's datagram.
    Piece {
        anchor: u64,
    },
    Close,
    Idleness(u32),
    /// All the announcements that waited, up to this number.
    Announcements {
        newest: u32,
    },
}

#[derive(Debug, Default)]
pub struct SentPackets {
    /// The number of `records[0]`.
    base: u64,
    records: VecDeque<Record>,
    items: VecDeque<SentItem>,
    /// The serial of `items[0]`.
    item_base: u32,
    /// The serial of the first item of the datagram being written.
    item_mark: u32,
    /// Bytes under congestion control.
    bytes: usize,
    /// Unsettled datagrams that asked for an acknowledgement in bounded time.
    urgent: u32,
}

#[derive(Clone, Copy, Debug)]
struct Record {
    sent: Time,
    first_item: u32,
    /// Its size in bytes. A settled record reuses the field to skip ahead: so many records from
    /// here on are known to be settled.
    size: u16,
    item_count: u8,
    /// `None` once settled.
    urgency: Option<Urgency>,
}

/// What one acknowledgement settled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settled {
    pub rtt: Option<Duration>,
    /// How long the peer held the acknowledgement.
    pub held: Duration,
    pub newest: u64,
    pub received: u32,
    pub received_bytes: u32,
    pub lost: u32,
    pub lost_bytes: u32,
    pub newest_lost: u64,
    /// In how many unbroken runs the lost ones lay.
    pub loss_runs: u32,
    /// Whether any of them had asked for an acknowledgement in bounded time.
    pub urgent_lost: bool,
    /// How many of them a path may have dropped for their size.
    pub large_lost: u32,
    pub largest_lost: u16,
    pub largest_received: u16,
}

impl SentPackets {
    pub fn new(first_number: u64) -> SentPackets {
        // Most players never have more in flight, and a queue left to grow starts at four.
        let items = VecDeque::with_capacity(2);
        SentPackets { base: first_number, items, ..SentPackets::default() }
    }

    pub fn next_number(&self) -> u64 {
        self.base + self.records.len() as u64
    }

    #[inline]
    pub fn prefetch(&self) {
        // An empty queue still has its buffer, where the next record will go.
        prefetch_at(self.records.as_slices().0.as_ptr());
        self.records.back().into_iter().for_each(|newest| prefetch_at(newest));
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn awaits_ack(&self) -> bool {
        self.urgent > 0
    }

    /// Notes something that the datagram being written carries.
    pub fn add_item(&mut self, item: SentItem) {
        self.items.push_back(item);
    }

    /// How many items the datagram being written carries.
    pub fn item_count(&self) -> usize {
        self.items.len() - self.item_mark.wrapping_sub(self.item_base) as usize
    }

    pub fn sent(&mut self, now: Time, size: usize, urgency: Urgency) {
        let (first_item, item_count) = (self.item_mark, self.item_count() as u8);
        self.item_mark = first_item.wrapping_add(item_count.into());
        let size = if urgency == Urgency::None { 0 } else { size as u16 };
        self.bytes += usize::from(size);
        self.urgent += u32::from(urgency >= Urgency::Soon);
        let record = Record { sent: now, first_item, size, item_count, urgency: Some(urgency) };
        self.records.push_back(record);
    }

    /// Settles the datagram just sent, which carried nothing: its loss will count as none.
    pub fn disregard_newest(&mut self) {
        if let Some(newest) = self.records.back_mut() {
            newest.urgency = None;
            newest.size = 1;
        }
    }

    /// Applies an acknowledgement, telling `fate` of each item that it settles.
    pub fn acknowledge(
        &mut self,
        ack: &Ack<'_>,
        arrived: Time,
        mut fate: impl FnMut(SentItem, Status),
    ) -> Result<Settled, Violation> {
        let newest = expand(ack.newest, self.next_number());
        let covered: u64 = ack.runs().map(|run| run.len).sum();
        let bottom = (newest + 1).checked_sub(covered).ok_or(Violation)?;
        if newest >= self.next_number() {
            return Err(Violation);
        }
        let record = newest.checked_sub(self.base).map(|index| self.records[index as usize]);
        let elapsed =
            record.filter(|record| record.urgency.is_some()).map(|record| arrived - record.sent);
        let rtt = elapsed.and_then(|elapsed| elapsed.checked_sub(ack.delay));
        let mut settled = Settled {
            rtt,
            held: rtt.map_or(Duration::ZERO, |_| ack.delay),
            newest,
            ..Settled::default()
        };

        // What the peer no longer reports on cannot be confirmed.
        self.settle(self.base..bottom, Status::Lost, &mut settled, &mut fate);
        let mut top = newest + 1;
        for run in ack.runs() {
            if run.status != Status::Missing {
                self.settle(top - run.len..top, run.status, &mut settled, &mut fate);
            }
            top -= run.len;
        }
        Ok(settled)
    }

    /// Gives up on everything in flight.
    pub fn abandon(&mut self, mut fate: impl FnMut(SentItem, Status)) -> Settled {
        let (all, mut settled) = (self.base..self.next_number(), Settled::default());
        self.settle(all, Status::Lost, &mut settled, &mut fate);
        settled
    }

    /// Gives up on the oldest datagrams if there are too many.
    pub fn bound(&mut self, mut fate: impl FnMut(SentItem, Status)) {
        if self.records.len() >= MAX_RECORDS {
            self.settle(self.base..self.base + 1, Status::Lost, &mut Settled::default(), &mut fate);
        }
    }

    fn settle(
        &mut self,
        numbers: Range<u64>,
        status: Status,
        settled: &mut Settled,
        fate: &mut impl FnMut(SentItem, Status),
    ) {
        let (mut next, lost_before) = (numbers.start.max(self.base), settled.lost);
        while next < numbers.end {
            let (number, slot) = (next, &mut self.records[(next - self.base) as usize]);
            // A peer that keeps one old datagram unsettled could otherwise make us walk all the
            // records after it with every few bytes of acknowledgement.
            let (record, reach) = (*slot, (numbers.end - number).min(u16::MAX.into()) as u16);
            let Some(urgency) = slot.urgency.take() else {
                slot.size = reach.max(record.size);
                next = number + u64::from(record.size);
                continue;
            };
            slot.size = reach;
            next = number + 1;
            self.bytes -= usize::from(record.size);
            self.urgent -= u32::from(urgency >= Urgency::Soon);
            if status == Status::Lost {
                settled.lost += 1;
                settled.lost_bytes += u32::from(record.size);
                settled.newest_lost = settled.newest_lost.max(number);
                settled.urgent_lost |= urgency >= Urgency::Soon;
                if usize::from(record.size) > MIN_DATAGRAM {
                    settled.large_lost += 1;
                }
                settled.largest_lost = settled.largest_lost.max(record.size);
            } else {
                settled.received += 1;
                settled.received_bytes += u32::from(record.size);
                settled.largest_received = settled.largest_received.max(record.size);
            }
            let first = record.first_item.wrapping_sub(self.item_base) as usize;
            (first..first + usize::from(record.item_count))
                .for_each(|i| fate(self.items[i], status));
        }
        if settled.lost > lost_before {
            settled.loss_runs += 1;
        }
        while let Some(&Record { urgency: None, item_count, .. }) = self.records.front() {
            self.records.pop_front();
            self.base += 1;
            if item_count > 0 {
                self.items.drain(..usize::from(item_count));
                self.item_base = self.item_base.wrapping_add(item_count.into());
            }
        }
    }

    /// Returns the memory of a burst that is over.
    pub fn shrink(&mut self) {
        super::slab::trim(&mut self.records);
        super::slab::trim(&mut self.items);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flight_of(count: u64) -> SentPackets {
        let mut sent_packets = SentPackets::new(0);
        for number in 0..count {
            sent_packets.add_item(SentItem::Receipt(number));
            sent_packets.sent(Time::ZERO, 100, Urgency::Soon);
        }
        sent_packets
    }

    fn settle(sent_packets: &mut SentPackets, numbers: Range<u64>) -> Vec<SentItem> {
        let mut items = Vec::new();
        let fate = &mut |item, _| items.push(item);
        sent_packets.settle(numbers, Status::Received, &mut Settled::default(), fate);
        items
    }

    #[test]
    fn overlapping_reports_settle_each_datagram_once() {
        let (mut sent_packets, mut rng) = (flight_of(5000), fastrand::Rng::with_seed(1));
        let mut open = [true; 5000];
        for _ in 0..2000 {
            let start = rng.u64(..5000);
            let numbers = start..5000.min(start + rng.u64(..20));
            let fresh =
                numbers.clone().filter(|number| std::mem::take(&mut open[*number as usize]));
            assert_eq!(
                settle(&mut sent_packets, numbers),
                fresh.map(SentItem::Receipt).collect::<Vec<_>>()
            );
            assert_eq!(sent_packets.bytes(), 100 * open.iter().filter(|open| **open).count());
        }
    }

    #[test]
    fn at_the_bound_the_oldest_datagram_counts_as_lost() {
        let (mut sent_packets, mut fates) = (flight_of(MAX_RECORDS as u64), Vec::new());
        (0..2).for_each(|_| sent_packets.bound(|item, status| fates.push((item, status))));
        assert_eq!(fates, [(SentItem::Receipt(0), Status::Lost)]);
        assert_eq!(sent_packets.records.len(), MAX_RECORDS - 1);
    }

    #[test]
    fn a_report_leaps_over_what_earlier_ones_settled() {
        let mut sent_packets = flight_of(60_000);
        assert_eq!(settle(&mut sent_packets, 1..60_000).len(), 59_999);
        // A report that walked them would meet these, and settle them again.
        sent_packets
            .records
            .range_mut(501..)
            .for_each(|record| record.urgency = Some(Urgency::Soon));
        assert!((1..=500).all(|start| settle(&mut sent_packets, start..60_000).is_empty()));
    }
}
