//! `sendmmsg`, with the source address set, and GSO for runs to one player.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use super::super::{Outgoing, Written};
use super::fragmentation::retry_oversized;
use super::layout::Messages;

const MESSAGES: usize = 128;
/// The kernel's limits on one segmented message.
const MAX_SEGMENTS: usize = 64;
const MAX_RUN_BYTES: usize = 65_000;
/// Routes that rejected segmentation are all forgotten this long after the last one did, since
/// routes change and players leave; or when there are too many to keep.
const REJECTION_MEMORY: Duration = Duration::from_secs(60);
const MAX_REJECTIONS: usize = 1 << 16;

#[derive(Debug)]
pub struct Writer {
    messages: Messages,
    /// How many datagrams each message holds.
    runs: [u8; MESSAGES],
    /// Whether to segment; `None` until the kernel has been asked. One that does not know GSO
    /// would ignore the request and send a run as one datagram.
    offload: Option<bool>,
    /// Where a run was rejected. The cause lies in the route: a small MTU, a tunnel, or a device
    /// that cannot compute checksums.
    unsegmented: HashSet<SocketAddr>,
    last_rejection: Instant,
}

impl Writer {
    pub fn new(offload: bool) -> Writer {
        Writer {
            messages: Messages::new(MESSAGES),
            runs: [0; MESSAGES],
            offload: (!offload).then_some(false),
            unsegmented: HashSet::new(),
            last_rejection: Instant::now(),
        }
    }

    pub fn write(&mut self, socket: &UdpSocket, bytes: &[u8], batch: &[impl Outgoing]) -> Written {
        let probe = || super::option::<1>(socket, libc::SOL_UDP, libc::UDP_SEGMENT).is_some();
        let offload = *self.offload.get_or_insert_with(probe);
        self.forget_rejections();
        // `retrying` is set while a rejected run is tried again unsegmented.
        let (mut written, mut retrying) = (Written::default(), false);
        while let rest @ [first, ..] = &batch[written.taken()..] {
            let result = match self.send(socket, bytes, rest, offload) {
                Err(error) if self.runs[0] == 1 => {
                    let send = || self.send(socket, bytes, &rest[..1], false);
                    retry_oversized(error, socket, first.may_fragment(), send)
                }
                result => result.map(Some),
            };
            match result {
                Ok(None) => {
                    // Its size was at fault, and not the offload.
                    if std::mem::take(&mut retrying) {
                        self.unsegmented.remove(&first.remote());
                    }
                    written.sent += 1;
                }
                Ok(Some(count)) => {
                    written.calls += 1;
                    written.sent += count;
                    written.sent_bytes += rest[count - 1].range().end - first.range().start;
                    if std::mem::take(&mut retrying) {
                        written.offload_fallbacks += 1;
                    }
                }
                Err(error) => match error.raw_os_error() {
                    Some(libc::EINTR) => {}
                    Some(libc::EAGAIN) => break,
                    Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE) if self.runs[0] > 1 => {
                        self.unsegmented.insert(first.remote());
                        self.last_rejection = Instant::now();
                        retrying = true;
                    }
                    _ => {
                        // If it fails unsegmented too, the address was at fault and not the offload.
                        if std::mem::take(&mut retrying) {
                            self.unsegmented.remove(&first.remote());
                        }
                        written.refuse(self.runs[0].into(), error);
                    }
                },
            }
        }
        written
    }

    fn forget_rejections(&mut self) {
        let count = self.unsegmented.len();
        if count >= MAX_REJECTIONS
            || (count > 0 && self.last_rejection.elapsed() > REJECTION_MEMORY)
        {
            self.unsegmented = HashSet::new();
        }
    }

    /// Makes one call, and returns how many datagrams it sent: at least one, or else the error that
    /// the first run met.
    fn send(
        &mut self,
        socket: &UdpSocket,
        bytes: &[u8],
        batch: &[impl Outgoing],
        offload: bool,
    ) -> io::Result<usize> {
        let count = self.prepare(bytes, batch, offload);
        let headers = self.messages.headers.as_mut_ptr();
        // SAFETY: the first `count` headers point at their slots and into `bytes`, which is borrowed
        // until after the call; the kernel only reads the data.
        let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), headers, count as _, 0) };
        match usize::try_from(sent) {
            Ok(sent @ 1..) => Ok(self.runs[..sent].iter().map(|run| usize::from(*run)).sum()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Fills as many headers as there are, and returns how many.
    fn prepare(&mut self, bytes: &[u8], mut rest: &[impl Outgoing], offload: bool) -> usize {
        let mut count = 0;
        while let Some(first) = rest.first().filter(|_| count < MESSAGES) {
            let segment = offload && !self.unsegmented.contains(&first.remote());
            let run = if segment { run_length(rest) } else { 1 };
            let data = &bytes[first.range().start..rest[run - 1].range().end];
            self.messages.prepare(count, data.as_ptr().cast_mut(), data.len());
            self.messages.address_to(count, first.remote());
            self.set_source(count, first.local());
            if run > 1 {
                self.messages.add_control(
                    count,
                    libc::SOL_UDP,
                    libc::UDP_SEGMENT,
                    first.range().len() as u16,
                );
            }
            self.runs[count] = run as u8;
            rest = &rest[run..];
            count += 1;
        }
        count
    }

    fn set_source(&mut self, index: usize, source: Option<IpAddr>) {
        match source {
            None => {}
            Some(IpAddr::V4(ip)) => {
                let [ipi_spec_dst, ipi_addr] =
                    [u32::from_ne_bytes(ip.octets()), 0].map(|s_addr| libc::in_addr { s_addr });
                let info = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr };
                self.messages.add_control(index, libc::IPPROTO_IP, libc::IP_PKTINFO, info);
            }
            Some(IpAddr::V6(ip)) => {
                let info = libc::in6_pktinfo {
                    ipi6_ifindex: 0,
                    ipi6_addr: libc::in6_addr { s6_addr: ip.octets() },
                };
                self.messages.add_control(index, libc::IPPROTO_IPV6, libc::IPV6_PKTINFO, info);
            }
        }
    }
}

/// How many datagrams from the front can go as one: to one place and of one size, but that the
/// last may be shorter.
fn run_length<D: Outgoing>(datagrams: &[D]) -> usize {
    let route = |datagram: &D| (datagram.remote(), datagram.local());
    let (first, size) = (route(&datagrams[0]), datagrams[0].range().len());
    let most = MAX_RUN_BYTES.checked_div(size).unwrap_or(1).clamp(1, MAX_SEGMENTS);
    let continues = |pair: &&[D]| {
        route(&pair[1]) == first
            && pair.iter().all(D::may_segment)
            && pair[0].range().len() == size
            && (1..=size).contains(&pair[1].range().len())
    };
    1 + datagrams.windows(2).take(most - 1).take_while(continues).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SendQueue;

    /// Sends five numbered datagrams to a socket, with two to `between` after the second, and
    /// checks that the five arrive.
    fn send_five(sender: &UdpSocket, between: Option<&str>) -> Written {
        let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();
        receiver.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        let mut plan: Vec<_> = (0..5).map(|n| (receiver.local_addr().unwrap(), n)).collect();
        if let Some(address) = between {
            plan.splice(2..2, [(address.parse().unwrap(), 9); 2]);
        }
        let mut queue = SendQueue::default();
        for (address, number) in plan {
            queue.bytes.extend([number; 100]);
            queue.commit(address, true, false);
        }
        let written = Writer::new(true).write(sender, &queue.bytes, &queue.list);
        for number in 0..5 {
            let mut buffer = [0; 2000];
            let len = receiver.recv(&mut buffer).unwrap();
            assert_eq!(buffer[..len], [number; 100]);
        }
        written
    }

    #[test]
    fn a_run_goes_out_in_one_call() {
        let written = send_five(&UdpSocket::bind("127.0.0.1:0").unwrap(), None);
        assert_eq!([written.calls, written.sent, written.sent_bytes], [1, 5, 500]);
    }

    /// Without checksums the kernel passes the probe and refuses to segment.
    #[test]
    fn a_run_that_the_host_rejects_goes_out_unsegmented() {
        const SO_NO_CHECK: libc::c_int = 11;
        let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
        super::super::enable(&sender, libc::SOL_SOCKET, SO_NO_CHECK).unwrap();
        let written = send_five(&sender, None);
        assert_eq!([written.offload_fallbacks, written.refused], [1, 0]);
    }

    /// Nothing can be sent to port 0.
    #[test]
    fn an_error_in_mid_batch_costs_only_its_own_datagrams() {
        let written = send_five(&UdpSocket::bind("127.0.0.1:0").unwrap(), Some("127.0.0.1:0"));
        assert_eq!([written.offload_fallbacks, written.refused], [0, 2]);
    }
}
