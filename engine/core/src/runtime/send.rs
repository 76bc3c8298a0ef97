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
            last_progress: Time::ZERO,
            counters: Counters::default(),
            metrics,
        }
    }

    /// Goes on with the unfinished batch or the next, and returns whether that got anywhere.
    fn write_batch(&mut self, now: Time) -> bool {
        let queue = &self.shared.senders[self.index];
        let next = self.unfinished.take().or_else(|| {
            let mut batch = queue.take()?;
            self.shared.tunnels.divert(&mut batch.datagrams, &mut self.counters);
            Some((batch, 0))
        });
        let Some((mut batch, done)) = next else { return false };
        let (bytes, rest) = (&batch.datagrams.bytes, &batch.datagrams.list()[done..]);
        let taken = self.writer.write(bytes, rest, now, &mut self.counters);
        if taken < rest.len() {
            self.unfinished = Some((batch, done + taken));
            return taken > 0;
        }
        if let Some(flushed) = batch.flushed.take() {
            self.metrics.record(Timing::Flush, [self.shared.clock.now() - flushed]);
        }
        batch.datagrams.clear();
        queue.recycle(batch);
        true
    }
}

impl Stage for Transmit {
    fn step(&mut self) -> Next {
        let depth = |this: &Self| this.shared.senders[this.index].depth();
        if self.unfinished.is_none() && !self.writer.holds_datagrams() && depth(self) == 0 {
            return Next::IDLE;
        }
        let now = self.shared.clock.now();
        let fresh = self.unfinished.is_none();
        let progress = self.writer.write_deferred(now, &mut self.counters) | self.write_batch(now);
        self.metrics.publish(&self.counters);
        if progress || fresh {
            self.last_progress = now;
        }
        // Never zero while it holds datagrams, which a server that is ending waits for.
        let holds = self.unfinished.is_some() || self.writer.holds_datagrams();
        let delay = if holds { now - self.last_progress + self.retry } else { Duration::ZERO };
        self.metrics.set_delay(delay);
        self.retry = if progress { FIRST_RETRY } else { LAST_RETRY.min(2 * self.retry) };
        match self.unfinished {
            None if depth(self) > 0 => Next::NOW,
            None if !self.writer.holds_datagrams() => Next::IDLE,
            _ => Next::at(self.shared.clock.now() + self.retry),
        }
    }
}
