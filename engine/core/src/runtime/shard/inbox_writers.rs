//! How a shard delivers events: one writer for each inbox that has any of its players. A step looks
//! only at the writers that it has used, so an idle inbox costs nothing. Runs on the shard's
//! thread.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use drumfire_proto::event_batch::EventBatch;
use drumfire_proto::time::Time;

use crate::runtime::inbox::{BATCHES_OUT, InboxShared};

/// The writer of the server's own inbox, where every player starts.
pub const SERVER_INBOX: usize = 0;
/// An event batch that cannot be delivered yet is closed at this weight, and another begun.
const MAX_WEIGHT: usize = 4 << 20;
/// What all the event batches together may keep of earlier bursts. A slow tick has hundreds of them,
/// and each would in time grow to the largest.
const POOL_SLACK: usize = 2 << 20;
const MAX_TICKS_FOLLOWED: usize = 64;

#[derive(Debug, Default)]
pub struct InboxWriters {
    shard: usize,
    writers: Vec<Option<InboxWriter>>,
    /// By the address of the inbox's shared end.
    indices: HashMap<usize, usize>,
    free: Vec<usize>,
    /// Those that were used since the last delivery.
    touched: Vec<usize>,
    /// Of all the writers together, as of the last delivery or return.
    total: Load,
    #[expect(clippy::vec_box, reason = "batches travel boxed, to keep the channels small")]
    spares: Vec<Box<EventBatch>>,
    /// The fewest spare batches that there have been since the pool was last shrunk.
    unneeded: usize,
}

/// The event batches that the game has not finished with.
#[derive(Clone, Copy, Debug, Default)]
struct Load {
    weight: usize,
    batches: usize,
}

#[derive(Debug)]
pub struct InboxWriter {
    pub inbox: Arc<InboxShared>,
    /// The event batch being written.
    pub events: Box<EventBatch>,
    /// Closed event batches that wait for the inbox to return others.
    waiting: VecDeque<Box<EventBatch>>,
    out: usize,
    /// The weight of the event batches that are waiting or out.
    pub weight: usize,
    pub members: usize,
    /// Changes whenever the game has finished with some of this writer's batches.
    pub frame: u32,
    touched: bool,
    backlogged: bool,
    /// Its part of the total.
    counted: Load,
}

impl InboxWriters {
    pub fn new(shard: usize, server_inbox: Arc<InboxShared>) -> InboxWriters {
        let mut writers = InboxWriters { shard, ..InboxWriters::default() };
        writers.to(&server_inbox);
        writers
    }

    /// The writer to this inbox; a new one if there is none.
    pub fn to(&mut self, inbox: &Arc<InboxShared>) -> usize {
        *self.indices.entry(Arc::as_ptr(inbox).addr()).or_insert_with(|| {
            let index = self.free.pop().unwrap_or(self.writers.len());
            self.writers.resize_with(self.writers.len().max(index + 1), || None);
            self.writers[index] = Some(InboxWriter::new(inbox.clone()));
            index
        })
    }

    #[inline]
    pub fn get(&mut self, index: usize) -> &mut InboxWriter {
        let writer =
            self.writers[index].as_mut().expect("a writer stays while it has members or events");
        if !writer.touched {
            writer.touched = true;
            self.touched.push(index);
        }
        writer
    }

    /// The writers whose inboxes were dropped, in order. They give back the event batches that they
    /// had out.
    pub fn retired(&mut self) -> Vec<usize> {
        let is_retired = |writer: &InboxWriter| writer.inbox.is_retired();
        let retired: Vec<_> = (0..self.writers.len())
            .filter(|index| self.writers[*index].as_ref().is_some_and(is_retired))
            .collect();
        retired.iter().for_each(|index| self.get(*index).inbox.return_unread());
        retired
    }

    /// The weight of all the event batches that the game has not finished with.
    pub fn weight(&self) -> usize {
        self.total.weight
    }

    /// The earliest that an inbox with any of the shard's players is next polled. Among very many
    /// inboxes, one always is about to be.
    pub fn next_poll(&self) -> Time {
        if self.writers.len() > MAX_TICKS_FOLLOWED {
            return Time::ZERO;
        }
        let used = self.writers.iter().flatten().filter(|writer| writer.members > 0);
        used.map(|writer| Time(writer.inbox.next_poll.load(Relaxed))).min().unwrap_or(Time::ZERO)
    }

    pub fn batches_out(&self) -> usize {
        self.total.batches
    }

    /// Delivers what has been written. A writer that has too much out keeps writing to the same
    /// event batch.
    pub fn deliver(&mut self) {
        while let Some(index) = self.touched.pop() {
            let Some(writer) = &mut self.writers[index] else { continue };
            writer.touched = false;
            let room = writer.out + writer.waiting.len() < BATCHES_OUT;
            if writer.events.weight() > 0 && (room || writer.events.weight() >= MAX_WEIGHT) {
                let events =
                    std::mem::replace(&mut writer.events, self.spares.pop().unwrap_or_default());
                self.unneeded = self.unneeded.min(self.spares.len());
                writer.close(events);
            }
            writer.send_waiting(self.shard, index);
            writer.recount(&mut self.total);
            let unused = writer.members == 0 && writer.counted.weight == 0;
            if unused && index != SERVER_INBOX && writer.inbox.is_retired() {
                self.indices.remove(&Arc::as_ptr(&writer.inbox).addr());
                self.free.push(index);
                self.writers[index] = None;
            }
        }
    }

    /// Notes that an inbox is done with an event batch. A dropped inbox is done with all of them.
    pub fn returned(&mut self, events: &EventBatch) {
        let mut total = self.total;
        let writer = self.get(events.inbox);
        writer.out -= 1;
        writer.weight -= events.weight();
        writer.frame = writer.frame.wrapping_add(1);
        writer.recount(&mut total);
        self.total = total;
    }

    pub fn recycle(&mut self, mut events: Box<EventBatch>) {
        if self.spares.len() < BATCHES_OUT {
            events.limit_slack(POOL_SLACK / (1 + self.spares.len() + self.total.batches));
            events.recycle();
            self.spares.push(events);
        }
    }

    /// Lets go of half of the spare event batches that were not needed since the last call.
    pub fn shrink(&mut self) {
        self.spares.drain(..self.unneeded / 2);
        self.unneeded = self.spares.len();
    }
}

impl InboxWriter {
    fn new(inbox: Arc<InboxShared>) -> InboxWriter {
        InboxWriter {
            inbox,
            events: Box::default(),
            waiting: VecDeque::new(),
            out: 0,
            weight: 0,
            members: 0,
            frame: 0,
            touched: false,
            backlogged: false,
            counted: Load::default(),
        }
    }

    fn close(&mut self, mut events: Box<EventBatch>) {
        events.seal();
        self.weight += events.weight();
        self.waiting.push_back(events);
    }

    fn send_waiting(&mut self, shard: usize, index: usize) {
        let count = self.waiting.len().min(BATCHES_OUT - self.out);
        for mut events in self.waiting.drain(..count) {
            events.sender = shard;
            events.inbox = index;
            let delivered = self.inbox.events.0.try_send(events);
            debug_assert!(delivered.is_ok(), "an inbox holds all that every shard may have out");
        }
        let backlogged = !self.waiting.is_empty() || self.events.weight() > 0;
        if backlogged && !self.backlogged {
            self.inbox.backlogged.fetch_add(1, Release);
        } else if !backlogged && self.backlogged {
            self.inbox.backlogged.fetch_sub(1, Release);
        }
        self.backlogged = backlogged;
        if count > 0 {
            self.out += count;
            self.inbox.waker.wake();
            self.inbox.return_unread();
        }
    }

    fn recount(&mut self, total: &mut Load) {
        let now = Load {
            weight: self.weight + self.events.weight(),
            batches: self.out + self.waiting.len(),
        };
        let before = std::mem::replace(&mut self.counted, now);
        total.weight = total.weight + now.weight - before.weight;
        total.batches = total.batches + now.batches - before.batches;
    }

    /// Puts a whole event batch after all that has been written so far.
    pub fn append(&mut self, events: Box<EventBatch>) {
        let written = std::mem::replace(&mut self.events, events);
        if written.weight() > 0 {
            self.close(written);
        }
    }
}
