//! Writing a batch, for as long as the socket takes it.

use std::time::{Duration, Instant};

use super::{Outgoing, Socket, SocketOptions, Written, linux, portable};

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// The buffers for writing. One serves any number of sockets that have the same options.
#[derive(Debug)]
pub struct Writer {
    batched: Option<linux::Writer>,
    /// With it, the writer is for the sockets of one port alone.
    pub(crate) xdp: Option<linux::xdp::Transmitter>,
    last_warning: Option<Instant>,
    refused_since_warning: usize,
}

impl Writer {
    pub fn new(options: &SocketOptions) -> Writer {
        let batched = options.is_batched().then(|| linux::Writer::new(options.offload));
        Writer { batched, xdp: None, last_warning: None, refused_since_warning: 0 }
    }

    /// Whether datagrams that it took are still in a ring. They leave with a later
    /// [`write`](Self::write), which may be of no datagrams.
    pub fn has_unsent(&self) -> bool {
        self.xdp.as_ref().is_some_and(|xdp| xdp.has_unsent())
    }

    /// Sends datagrams in order until the socket is full. One that the host refuses is counted, and
    /// those after it still go.
    pub fn write<D: Outgoing>(&mut self, socket: &Socket, bytes: &[u8], batch: &[D]) -> Written {
        let mut by_socket = |batch: &[D]| match &mut self.batched {
            Some(writer) => writer.write(&socket.udp, bytes, batch),
            None => portable::write(&socket.udp, bytes, batch),
        };
        let written = match &mut self.xdp {
            Some(xdp) => xdp.write(bytes, batch, by_socket),
            None => by_socket(batch),
        };
        if let Some(error) = &written.error {
            socket.note_error(error);
            self.refused_since_warning += written.refused;
            if self.last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
                let datagrams = std::mem::take(&mut self.refused_since_warning);
                tracing::warn!(%error, datagrams, "the host refused to send");
                self.last_warning = Some(Instant::now());
            }
        }
        written
    }
}
