//! Ethernet, IP and UDP headers: reading them from a frame, and writing them for a payload.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

pub type Mac = [u8; 6];

pub const ETHERNET: usize = 14;
pub const IPV4: usize = 20;
pub const IPV6: usize = 40;
pub const UDP: usize = 8;
pub const TYPE_IPV4: [u8; 2] = [0x08, 0x00];
pub const TYPE_IPV6: [u8; 2] = [0x86, 0xdd];
/// The first byte of an IPv4 header that has no options.
pub const PLAIN_IPV4: u8 = 0x45;
pub const PROTOCOL_UDP: u8 = 17;
/// The bits of an IPv4 header's seventh and eighth bytes that mark a fragment.
pub const FRAGMENT: u16 = 0x3fff;
const DONT_FRAGMENT: u8 = 0x40;
const HOP_LIMIT: u8 = 64;

/// A UDP datagram in a frame.
#[derive(Debug, PartialEq, Eq)]
pub struct Parsed {
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub payload: Range<usize>,
}

/// Refuses what the kernel would: bad lengths and checksums, and sources that no sender can have.
#[inline]
pub fn parse(frame: &[u8]) -> Option<Parsed> {
    let (ethernet, packet) = frame.split_first_chunk::<ETHERNET>()?;
    let (source, destination, addresses, header_len, body): (IpAddr, IpAddr, _, _, _) =
        match array(ethernet, 12) {
            TYPE_IPV4 => {
                let ip = packet.first_chunk::<IPV4>()?;
                let source = Ipv4Addr::from(array::<4>(ip, 12));
                let sound = (ip[0], ip[9]) == (PLAIN_IPV4, PROTOCOL_UDP)
                    && number(ip, 6) & FRAGMENT == 0
                    && fold(sum(ip)) == u16::MAX
                    && !matches!(ip[12], 0 | 127 | 224..=239)
                    && !source.is_broadcast();
                let body = packet.get(IPV4..number(ip, 2).into()).filter(|_| sound)?;
                (source.into(), array::<4>(ip, 16).into(), sum(&ip[12..]), IPV4, body)
            }
            TYPE_IPV6 => {
                let (ip, rest) = packet.split_first_chunk::<IPV6>()?;
                let source = Ipv6Addr::from(array::<16>(ip, 8));
                let sound = (ip[0] >> 4, ip[6]) == (6, PROTOCOL_UDP)
                    && !(source.is_loopback() || source.is_unspecified() || source.is_multicast())
                    && source.to_ipv4_mapped().is_none();
                let body = rest.get(..number(ip, 4).into()).filter(|_| sound)?;
                (source.into(), array::<16>(ip, 24).into(), sum(&ip[8..]), IPV6, body)
            }
            _ => return None,
        };
    let udp = body.first_chunk::<UDP>()?;
    let datagram = body.get(..number(udp, 4).into()).filter(|datagram| datagram.len() >= UDP)?;
    let pseudo = pseudo_header(addresses, datagram.len());
    let intact = match u16::from_ne_bytes(array(udp, 6)) {
        0 => source.is_ipv4(),
        // A sender behind a virtual device leaves this much, for a card that never comes, to finish.
        checksum => checksum == fold(pseudo) || fold(pseudo + sum(datagram)) == u16::MAX,
    };
    let start = ETHERNET + header_len;
    intact.then(|| Parsed {
        source: (source, number(udp, 0)).into(),
        destination: (destination, number(udp, 2)).into(),
        payload: start + UDP..start + datagram.len(),
    })
}

/// Where a frame goes. The two IP addresses are of one family.
#[derive(Clone, Copy, Debug)]
pub struct Headers {
    pub next_hop: Mac,
    pub device: Mac,
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

/// Fills the front of `frame`, which has room, and returns how many bytes that took.
#[inline]
pub fn write(frame: &mut [u8], headers: &Headers, payload: &[u8]) -> usize {
    let len = UDP + payload.len();
    frame[..6].copy_from_slice(&headers.next_hop);
    frame[6..12].copy_from_slice(&headers.device);
    let (addresses, start) = match (headers.source.ip(), headers.destination.ip()) {
        (IpAddr::V4(source), IpAddr::V4(destination)) => {
            let mut ip = [0; IPV4];
            ip[0] = PLAIN_IPV4;
            ip[6] = DONT_FRAGMENT;
            ip[8] = HOP_LIMIT;
            ip[9] = PROTOCOL_UDP;
            ip[2..4].copy_from_slice(&((IPV4 + len) as u16).to_be_bytes());
            ip[12..16].copy_from_slice(&source.octets());
            ip[16..].copy_from_slice(&destination.octets());
            let checksum = !fold(sum(&ip));
            ip[10..12].copy_from_slice(&checksum.to_ne_bytes());
            frame[12..ETHERNET].copy_from_slice(&TYPE_IPV4);
            frame[ETHERNET..][..IPV4].copy_from_slice(&ip);
            (sum(&ip[12..]), ETHERNET + IPV4)
        }
        (source, destination) => {
            let mut ip = [0; IPV6];
            ip[0] = 6 << 4;
            ip[6] = PROTOCOL_UDP;
            ip[7] = HOP_LIMIT;
            ip[4..6].copy_from_slice(&(len as u16).to_be_bytes());
            ip[8..24].copy_from_slice(&as_ipv6(source).octets());
            ip[24..].copy_from_slice(&as_ipv6(destination).octets());
            frame[12..ETHERNET].copy_from_slice(&TYPE_IPV6);
            frame[ETHERNET..][..IPV6].copy_from_slice(&ip);
            (sum(&ip[8..]), ETHERNET + IPV6)
        }
    };
    let mut udp = [0; UDP];
    udp[..2].copy_from_slice(&headers.source.port().to_be_bytes());
    udp[2..4].copy_from_slice(&headers.destination.port().to_be_bytes());
    udp[4..6].copy_from_slice(&(len as u16).to_be_bytes());
    let checksum = match !fold(pseudo_header(addresses, len) + sum(&udp) + sum(payload)) {
        // Zero would mean that there is none.
        0 => u16::MAX,
        checksum => checksum,
    };
    udp[6..].copy_from_slice(&checksum.to_ne_bytes());
    frame[start..][..UDP].copy_from_slice(&udp);
    frame[start + UDP..][..payload.len()].copy_from_slice(payload);
    start + len
}

/// An address as an IPv6 socket shows it.
#[inline]
pub fn as_ipv6(ip: IpAddr) -> Ipv6Addr {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    }
}

#[inline]
fn array<const N: usize>(header: &[u8], at: usize) -> [u8; N] {
    *header[at..].first_chunk().expect("the field lies within its header")
}

#[inline]
fn number(header: &[u8], at: usize) -> u16 {
    u16::from_be_bytes(array(header, at))
}

/// The Internet checksum's sum, not yet folded. It is the same in either byte order, so it is taken
/// in the machine's own, by words that the compiler adds several at a time.
#[inline]
fn sum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<4>();
    let last = std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
    let value = |word: &[u8; 4]| u64::from(u32::from_ne_bytes(*word));
    words.iter().map(value).sum::<u64>() + value(&last)
}

#[inline]
fn pseudo_header(addresses: u64, len: usize) -> u64 {
    addresses + u64::from(u16::from(PROTOCOL_UDP).to_be()) + u64::from((len as u16).to_be())
}

#[inline]
fn fold(sum: u64) -> u16 {
    let sum = (sum.wrapping_add(sum.rotate_left(32)) >> 32) as u32;
    (sum.wrapping_add(sum.rotate_left(16)) >> 16) as u16
}

/// Parses any bytes, and checks that what is accepted reads the same after being written again.
#[cfg(any(test, fuzzing))]
pub fn check_frame(frame: &[u8]) {
    let Some(Parsed { source, destination, payload }) = parse(frame) else { return };
    assert!(!source.ip().to_canonical().is_loopback() && !source.ip().is_multicast());
    let headers = Headers { next_hop: [2; 6], device: [4; 6], source, destination };
    let mut again = vec![0; frame.len()];
    assert_eq!(write(&mut again, &headers, &frame[payload.clone()]), payload.end);
    assert_eq!(again[payload.clone()], frame[payload.clone()]);
    assert_eq!(parse(&again), Some(Parsed { source, destination, payload }));
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn frame(source: &str, payload: &[u8]) -> Vec<u8> {
        let source = SocketAddr::new(source.parse().unwrap(), 4000);
        let destination = if source.is_ipv4() { "192.0.2.9:7777" } else { "[2001:db8::9]:7777" };
        let destination = destination.parse().unwrap();
        let mut frame = vec![0; 2048];
        let headers = Headers { next_hop: [2; 6], device: [4; 6], source, destination };
        let len = write(&mut frame, &headers, payload);
        frame.truncate(len);
        frame
    }

    /// The checksum's sum as RFC 1071 defines it.
    fn plain_sum(bytes: &[u8]) -> u16 {
        let words = bytes.chunks(2).map(|pair| [pair[0], *pair.get(1).unwrap_or(&0)]);
        words.map(u16::from_be_bytes).fold(0, |sum: u16, word| {
            let (sum, carry) = sum.overflowing_add(word);
            sum + u16::from(carry)
        })
    }

    #[test]
    fn a_source_that_no_sender_can_have_is_refused() {
        let v4 = ["127.0.0.1", "0.0.0.0", "224.0.0.1", "255.255.255.255"];
        for source in v4.into_iter().chain(["::1", "::", "ff02::1", "::ffff:192.0.2.1"]) {
            assert_eq!(parse(&frame(source, b"hello")), None, "{source}");
        }
    }

    #[test]
    fn damage_is_refused_and_only_ipv4_may_go_without_a_checksum() {
        for (source, udp) in [("192.0.2.1", ETHERNET + IPV4), ("2001:db8::1", ETHERNET + IPV6)] {
            let mut frame = frame(source, b"hello");
            assert!((0..frame.len()).all(|len| parse(&frame[..len]).is_none()));
            for index in udp - 8..frame.len() {
                frame[index] ^= 0x10;
                assert_eq!(parse(&frame), None, "byte {index}");
                frame[index] ^= 0x10;
            }
            frame[udp + 6..udp + 8].fill(0);
            assert_eq!(parse(&frame).is_some(), source.contains('.'));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_fast_sum_is_the_plain_one(bytes in vec(prop_oneof![Just(255u8), any::<u8>()], 0..1500)) {
            assert_eq!(u16::from_be(fold(sum(&bytes))), plain_sum(&bytes));
        }

        #[test]
        fn a_frame_reads_back_despite_padding_and_no_change_to_it_panics(
            source in prop_oneof![Just("192.0.2.1"), Just("2001:db8::1")],
            payload in vec(any::<u8>(), 0..100),
            changes in vec(any::<(Index, u8)>(), 0..4),
        ) {
            let mut frame = frame(source, &payload);
            frame.extend([0xaa; 7]);
            assert_eq!(frame[parse(&frame).unwrap().payload], payload);
            changes.into_iter().for_each(|(index, byte)| *index.get_mut(&mut frame) = byte);
            check_frame(&frame);
        }
    }
}
