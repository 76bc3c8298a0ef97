//! `sendmmsg`, with the source address set, and GSO for runs to one player.

use std::io;
use std::net::{IpAddr, UdpSocket};
use std::os::fd::AsRawFd;

use super::layout::Messages;
use crate::protocol::counters::{Counter, Counters};
use crate::socket::{Datagram, Datagrams};

const MESSAGES: usize = 128;
/// The kernel's limits on one segmented message.
const MAX_SEGMENTS: usize = 64;
const MAX_RUN_BYTES: usize = 65_000;

#[derive(Debug)]
pub struct Writer {
    messages: Messages,
    /// How many datagrams each message holds.
    runs: [u8; MESSAGES],
    /// Whether to segment; `None` until the kernel has been asked. One that does not know GSO
    /// would ignore the request and send a run as one datagram.
    offload: Option<bool>,
}

impl Writer {
    pub fn new(offload: bool) -> Writer {
        Writer {
            messages: Messages::new(MESSAGES),
            runs: [0; MESSAGES],
            offload: (!offload).then_some(false),
        }
    }

    /// Returns the last error, if there was any.
    pub fn write(
        &mut self,
        socket: &UdpSocket,
        datagrams: &Datagrams,
        counters: &mut Counters,
    ) -> Option<io::Error> {
        let probe = || super::option::<1>(socket, libc::SOL_UDP, libc::UDP_SEGMENT).is_some();
        let mut segment = *self.offload.get_or_insert_with(probe);
        let (mut rest, mut failure) = (datagrams.list(), None);
        while !rest.is_empty() {
            let count = self.prepare(&datagrams.bytes, rest, segment);
            // SAFETY: the first `count` headers point at their slots and into `datagrams`, which is
            // borrowed until after the call; the kernel only reads the data.
            let sent = unsafe {
                libc::sendmmsg(
                    socket.as_raw_fd(),
                    self.messages.headers.as_mut_ptr(),
                    count as _,
                    0,
                )
            };
            counters[Counter::SendCalls] += 1;
            if let Ok(sent @ 1..) = usize::try_from(sent) {
                let (done, later) =
                    rest.split_at(self.runs[..sent].iter().map(|run| usize::from(*run)).sum());
                counters[Counter::DatagramsSent] += done.len() as u64;
                counters[Counter::BytesSent] +=
                    (done[done.len() - 1].range().end - done[0].range().start) as u64;
                if self.offload.replace(segment) != Some(segment) {
                    counters[Counter::GsoFallbacks] += 1;
                    tracing::warn!("the host rejected segmentation offload, which is now off");
                }
                rest = later;
                continue;
            }
            let error = io::Error::last_os_error();
            match error.raw_os_error() {
                Some(libc::EINTR) => {}
                Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE) if self.runs[0] > 1 => {
                    segment = false
                }
                _ => {
                    counters[Counter::DroppedSendError] += u64::from(self.runs[0]);
                    (rest, failure) = (&rest[self.runs[0].into()..], Some(error));
                    // If it fails unsegmented too, the address was at fault and not the offload.
                    segment = self.offload == Some(true);
                }
            }
        }
        failure
    }

    /// Fills as many headers as there are, and returns how many.
    fn prepare(&mut self, bytes: &[u8], mut rest: &[Datagram], segment: bool) -> usize {
        let mut count = 0;
        while let Some(first) = rest.first().filter(|_| count < MESSAGES) {
            let run = if segment { run_length(rest) } else { 1 };
            let data = &bytes[first.range().start..rest[run - 1].range().end];
            self.messages.prepare(count, data.as_ptr().cast_mut(), data.len());
            self.messages.address_to(count, first.route.remote);
            self.set_source(count, first.route.local);
            if run > 1 {
                self.messages.add_control(
                    count,
                    libc::SOL_UDP,
                    libc::UDP_SEGMENT,
                    first.range().len() as u16,
                );
            }
            self.runs[count] = run as u8;
            (rest, count) = (&rest[run..], count + 1);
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
fn run_length(datagrams: &[Datagram]) -> usize {
    let (route, size) = (datagrams[0].route, datagrams[0].range().len());
    let most = MAX_RUN_BYTES.checked_div(size).unwrap_or(1).clamp(1, MAX_SEGMENTS);
    let continues = |pair: &&[Datagram]| {
        pair[1].route == route
            && pair[0].range().len() == size
            && (1..=size).contains(&pair[1].range().len())
    };
    1 + datagrams.windows(2).take(most - 1).take_while(continues).count()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::protocol::player::Route;
    use crate::protocol::time::Time;

    /// Sends five numbered datagrams to a socket, with two to `between` after the second, and
    /// returns the numbers that arrive.
    fn send_five(sender: &UdpSocket, between: Option<&str>, counters: &mut Counters) -> Vec<u8> {
        let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();
        receiver.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        let mut datagrams = Datagrams::default();
        for number in 0..5 {
            datagrams.push(&[number; 100], Route::to(receiver.local_addr().unwrap()), Time::ZERO);
            for address in [between, between].into_iter().flatten().filter(|_| number == 1) {
                datagrams.push(&[9; 100], Route::to(address.parse().unwrap()), Time::ZERO);
            }
        }
        Writer::new(true).write(sender, &datagrams, counters);
        let mut buffer = [0; 2000];
        (0..5).map(|_| receiver.recv(&mut buffer).map(|len| buffer[..len][99]).unwrap()).collect()
    }

    #[test]
    fn a_run_goes_out_in_one_call() {
        let (sender, mut counters) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Counters::default());
        assert_eq!(send_five(&sender, None, &mut counters), [0, 1, 2, 3, 4]);
        assert_eq!([Counter::SendCalls, Counter::DatagramsSent].map(|it| counters[it]), [1, 5]);
    }

    /// Without checksums the kernel passes the probe and refuses to segment.
    #[test]
    fn a_run_that_the_host_rejects_goes_out_unsegmented() {
        const SO_NO_CHECK: libc::c_int = 11;
        let (sender, mut counters) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Counters::default());
        super::super::enable(&sender, libc::SOL_SOCKET, SO_NO_CHECK).unwrap();
        assert_eq!(send_five(&sender, None, &mut counters), [0, 1, 2, 3, 4]);
        assert_eq!(
            [Counter::GsoFallbacks, Counter::DroppedSendError].map(|it| counters[it]),
            [1, 0]
        );
    }

    /// Nothing can be sent to port 0.
    #[test]
    fn an_error_in_mid_batch_costs_only_its_own_datagrams() {
        let (sender, mut counters) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Counters::default());
        assert_eq!(send_five(&sender, Some("127.0.0.1:0"), &mut counters), [0, 1, 2, 3, 4]);
        assert_eq!(
            [Counter::GsoFallbacks, Counter::DroppedSendError].map(|it| counters[it]),
            [0, 2]
        );
    }
}
