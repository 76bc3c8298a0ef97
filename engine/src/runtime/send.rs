//! The send stage, `df-send-N`: writes batches to a socket, and owns nothing else.

use std::sync::Arc;

use super::hub::Hub;
use super::{Next, Stage};
use crate::protocol::counters::Counters;
use crate::protocol::time::Time;
use crate::socket::{Datagrams, Socket, Writer};
use crate::stats::ledger::{Page, Timing};

#[derive(Debug, Default)]
pub struct Outbound {
    pub datagrams: Datagrams,
    /// On the last batch of a flush, when the game flushed.
    pub flushed: Option<Time>,
}

/// Where datagrams go.
pub trait Sink: Send {
    fn write(&mut self, datagrams: &Datagrams, counters: &mut Counters);
}

impl Sink for (Arc<Socket>, Writer) {
    fn write(&mut self, datagrams: &Datagrams, counters: &mut Counters) {
        self.1.write(&self.0, datagrams, counters);
    }
}

pub struct Transmit {
    hub: Arc<Hub>,
    index: usize,
    sink: Box<dyn Sink>,
    counters: Counters,
    page: Arc<Page>,
}

impl Transmit {
    pub fn new(hub: Arc<Hub>, index: usize, sink: Box<dyn Sink>, page: Arc<Page>) -> Transmit {
        Transmit { hub, index, sink, counters: Counters::default(), page }
    }
}

impl Stage for Transmit {
    fn step(&mut self) -> Next {
        let queue = &self.hub.senders[self.index];
        let Some(mut batch) = queue.take() else { return Next::IDLE };
        self.sink.write(&batch.datagrams, &mut self.counters);
        if let Some(flushed) = batch.flushed.take() {
            self.page.record(Timing::Flush, [self.hub.clock.now() - flushed]);
        }
        batch.datagrams.clear();
        queue.recycle(batch);
        self.page.publish(&self.counters);
        if queue.depth() > 0 { Next::NOW } else { Next::IDLE }
    }
}
