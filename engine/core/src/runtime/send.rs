//! The send stage, `df-send-N`: writes batches to a socket. While the socket is full it keeps its
//! batch, so its queue fills, the shard stops packing, and data waits in the connections.

use std::sync::Arc;
use std::time::Duration;

use drumfire_proto::counters::Counters;
use drumfire_proto::time::Time;

use super::backend::Sink;
use super::datagrams::Outbound;
use super::fair_writer::FairWriter;
use super::shared::ServerShared;
use super::stage_metrics::{StageMetrics, Timing};
use super::{Next, Stage};

/// How soon to try a full socket again; the time doubles while nothing leaves. The kernel would call
/// the socket writable only once it is half empty, which one slow route can put off for seconds.
const FIRST_RETRY: Duration = Duration::from_micros(50);
const LAST_RETRY: Duration = Duration::from_millis(2);

pub struct Transmit {
    shared: Arc<ServerShared>,
    index: usize,
    writer: FairWriter,
    /// A batch that met a full socket, and how many of its datagrams are done with.
    unfinished: Option<(Outbound, usize)>,
    retry: Duration,
    retry_at: Time,
    last_progress: Time,
    counters: Counters,
    metrics: Arc<StageMetrics>,
}

impl Transmit {
    pub fn new(
        shared: Arc<ServerShared>,
        index: usize,
        sink: Box<dyn Sink>,
        metrics: Arc<StageMetrics>,
    ) -> Transmit {
        Transmit {
            shared,
            index,
            writer: FairWriter::new(sink),
            unfinished: None,
            retry: FIRST_RETRY,
            retry_at: Time::NEVER,
            last_progress: Time::ZERO,
            counters: Counters::default(),
            metrics,
        }
    }

    /// Goes on with the unfinished batch or the next, and returns how many datagrams it is done with.
    fn write_batch(&mut self, now: Time) -> usize {
        let queue = &self.shared.senders[self.index].queue;
        let next = self.unfinished.take().or_else(|| {
            let mut batch = queue.take()?;
            self.shared.tunnels.divert(&mut batch.datagrams, &mut self.counters);
            Some((batch, 0))
        });
        let Some((mut batch, done)) = next else { return 0 };
        let (bytes, rest) = (&batch.datagrams.bytes, &batch.datagrams.list()[done..]);
        let taken = self.writer.write(bytes, rest, now, &mut self.counters);
        if taken < rest.len() {
            self.unfinished = Some((batch, done + taken));
            return taken;
        }
        if let Some(flushed) = batch.flushed.take() {
            self.metrics.record(Timing::Flush, [self.shared.clock.now() - flushed]);
        }
        batch.datagrams.clear();
        queue.recycle(batch);
        taken
    }

    /// Writes about a full batch's worth, however that was divided. Returns whether it got anywhere.
    fn write_batches(&mut self, now: Time) -> bool {
        let mut written = self.write_batch(now);
        while written < self.shared.runtime.send_batch && self.has_new_batch() {
            written += self.write_batch(now);
        }
        written > 0
    }

    fn has_new_batch(&self) -> bool {
        self.unfinished.is_none() && self.shared.senders[self.index].queue.depth() > 0
    }
}

impl Stage for Transmit {
    fn step(&mut self) {
        let holds = |this: &Self| this.unfinished.is_some() || this.writer.holds_datagrams();
        if !holds(self) && !self.has_new_batch() {
            return;
        }
        let now = self.shared.clock.now();
        let fresh = self.unfinished.is_none();
        let progress =
            self.writer.write_deferred(now, &mut self.counters) | self.write_batches(now);
        self.metrics.publish(&self.counters);
        if progress || fresh {
            self.last_progress = now;
        }
        let blocked_since = if holds(self) { self.last_progress } else { Time::NEVER };
        self.shared.senders[self.index].blocked_since.store(blocked_since);
        self.metrics.set_delay(now - blocked_since);
        self.retry = if progress { FIRST_RETRY } else { LAST_RETRY.min(2 * self.retry) };
        self.retry_at =
            if holds(self) { self.shared.clock.now() + self.retry } else { Time::NEVER };
    }

    fn next(&self, _: Time) -> Next {
        if self.has_new_batch() { Next::NOW } else { Next::at(self.retry_at) }
    }
}
