//! A send stage's way onto one of a device's queues.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::frame;
use super::next_hops::NextHops;
use super::rings::TxRings;
use crate::{Outgoing, Written};

#[derive(Debug)]
pub struct Transmitter {
    /// Taken once for a batch, and contended only where send stages outnumber the queues.
    pub(super) rings: Arc<Mutex<TxRings>>,
    pub(super) next_hops: NextHops,
    pub(super) has_unsent: bool,
}

impl Transmitter {
    /// Sends datagrams in order until the ring or the socket is full. Each run that the ring cannot
    /// carry goes to `by_socket`.
    pub fn write<D: Outgoing>(
        &mut self,
        bytes: &[u8],
        batch: &[D],
        mut by_socket: impl FnMut(&[D]) -> Written,
    ) -> Written {
        let Transmitter { rings, next_hops, has_unsent } = self;
        next_hops.refresh(Instant::now());
        let mut headers = |datagram: &D| {
            next_hops.headers(datagram.remote(), datagram.local(), datagram.range().len())
        };
        let mut rings = rings.lock();
        let mut written = Written::default();
        while let rest @ [first, ..] = &batch[written.taken()..] {
            if let Some(headers) = headers(first) {
                let payload = &bytes[first.range()];
                let fill = |frame: &mut [u8]| frame::write(frame, &headers, payload);
                if !rings.push(fill) {
                    written.calls += rings.kick();
                    if !rings.push(fill) {
                        break;
                    }
                }
                written.sent += 1;
                written.sent_bytes += payload.len();
                continue;
            }
            let run =
                1 + rest[1..].iter().take_while(|datagram| headers(datagram).is_none()).count();
            // What is in the ring leaves first, so that a player's datagrams keep their order.
            written.calls += rings.kick();
            let part = by_socket(&rest[..run]);
            let is_full = part.taken() < run;
            written.add(part);
            if is_full {
                break;
            }
        }
        written.calls += rings.kick();
        *has_unsent = rings.has_unsent() && next_hops.is_device_up();
        written
    }

    pub fn has_unsent(&self) -> bool {
        self.has_unsent
    }
}
