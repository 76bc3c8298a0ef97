//! Every decoder survives any bytes, and reads back what its encoder wrote.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::ack::{Ack, MAX_RUNS, Run, Status};
use super::announcement::{Announcement, Topic};
use super::bytes::{Reader, Writer, capacity, sized_len, varint_len};
use super::capabilities::Capabilities;
use super::handshake::{HELLO_LEN, Handshake, Identity, Step, TransportParameters};
use super::header::{Header, OVERHEAD, Urgency, expand};
use super::item::{Close, Holds, Item, Piece, Segment, message_len};
use super::parity::{self, Parity};
use super::reset::ResetToken;
use super::{MAX_DATAGRAM, MIN_DATAGRAM};
use crate::channel::Channel;
use crate::congestion::Algorithm;
use crate::credentials::ticket::{Pass, Ticket, TicketKey};
use crate::reason::{Reason, Refusal};
use crate::{PublicKey, ServerKey};

fn written(item: &Item<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    item.write(&mut out);
    out
}

/// Bytes that are mostly small, and so often make sense as kinds and sizes.
fn plausible_bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![3 => 0u8..13, 1 => any::<u8>()], 0..80)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn varints_read_back_at_their_stated_length(value in 0..1u64 << 63, shift in 0..63u32) {
        let (value, mut out) = (value >> shift, Vec::new());
        out.put_varint(value);
        prop_assert_eq!((Reader(&out).varint(), out.len()), (Some(value), varint_len(value)));
        prop_assert_eq!(Reader(&out[..out.len() - 1]).varint(), None);
    }

    #[test]
    fn skipping_sized_strings_agrees_with_reading_them(runs in vec((prop_oneof![0..3usize, 126..131usize], 1..4usize), 0..6), cut in 0..200usize) {
        let mut bytes = Vec::new();
        for (len, count) in runs {
            (0..count).for_each(|_| bytes.put_sized(&vec![len as u8; len]));
        }
        bytes.truncate(bytes.len().saturating_sub(cut));
        let (mut skipping, mut reading) = (Reader(&bytes), Reader(&bytes));
        let lens: Vec<_> = std::iter::from_fn(|| reading.sized()).map(|string| sized_len(string.len())).collect();
        prop_assert_eq!(skipping.skip_sized(), lens.len());
        prop_assert_eq!(skipping.0, &bytes[lens.iter().sum::<usize>()..]);
    }

    #[test]
    fn a_truncated_number_expands_to_itself_near_the_expected(expected in 0..1u64 << 40, offset in -(1i64 << 23)..1 << 23) {
        let number = expected.saturating_add_signed(offset);
        prop_assert_eq!(expand(number as u32 & 0xff_ffff, expected), number);
    }

    #[test]
    fn headers_read_back(urgency in 0..4usize, pair: bool, measure: bool, connection: u32, number in 0..1u32 << 24) {
        let (urgency, mut out) = ([Urgency::None, Urgency::Lazy, Urgency::Soon, Urgency::Prompt][urgency], Vec::new());
        Header::begin(&mut out, connection, number.into());
        out[0] = Header::flags(urgency, pair, measure);
        out.resize(OVERHEAD, 0);
        prop_assert_eq!(Header::read(&out), Some(Header { urgency, pair, measure, connection, number }));
        prop_assert_eq!(Header::read(&out[..OVERHEAD - 1]), None);
    }

    #[test]
    fn items_read_back_and_no_prefix_reads(a: u32, b in 0..1u64 << 63, small in 1..64u8, flag: bool, data in vec(any::<u8>(), 1..300)) {
        let (channel, data) = (Channel(small), data.as_slice());
        for item in [
            Item::Message { channel, key: 0, data },
            Item::Message { channel, key: a, data },
            Item::Segment(Segment { channel, holds: if flag { Holds::Messages } else { Holds::Part }, offset: b, data }),
            Item::Segment(Segment { channel, holds: Holds::Abandonment, offset: b, data: &data[..1] }),
            Item::Arrival { number: a & 0xff_ffff, micros: b },
            Item::Fragment(Piece::First { count: small.into(), channel, key: a }, data),
            Item::WideFragment(Piece::First { count: 4 * u16::from(small) + 4, channel, key: a }, data),
            Item::WideFragment(Piece::Later { distance: 8 * u16::from(small) }, data),
            Item::Parity(data),
            Item::Fragment(Piece::Later { distance: small.into() }, data),
            Item::Close(Close { cause: small, data_left: flag, code: a, text: data }),
            Item::Rates { capacity: a, arrival: b as u32 },
            Item::Credit { channel, limit: b },
            Item::Recovered(a),
            Item::Challenge(b),
            Item::Response(b),
            Item::Clock(b),
            Item::Announcement(Announcement { number: a, topic: Topic::Text(data) }),
            Item::Announcement(Announcement { number: a, topic: Topic::Draining { millis_left: flag.then_some(b as u32) } }),
            Item::Skipped,
        ] {
            let bytes = written(&item);
            prop_assert_eq!(Item::read(&mut Reader(&bytes)), Some(item));
            prop_assert_eq!(Item::read(&mut Reader(&bytes[..bytes.len() - 1])), None);
        }
        prop_assert_eq!(written(&Item::Message { channel, key: a, data }).len(), message_len(a, data.len()));
    }

    #[test]
    fn an_announcement_of_any_bytes_is_read_or_skipped_whole(body in plausible_bytes()) {
        let mut bytes = vec![super::announcement::KIND];
        bytes.put_sized(&body);
        let mut reader = Reader(&bytes);
        let item = Item::read(&mut reader).unwrap();
        prop_assert!(reader.is_empty() && matches!(item, Item::Announcement(_) | Item::Skipped));
        let again = written(&item);
        prop_assert_eq!(Item::read(&mut Reader(&again)), Some(item));
    }

    #[test]
    fn parity_reads_back_only_if_its_members_rise_and_lie_before_it(distance: u8, count in 0..70u8, key: u32, lengths: u16, members in vec(0..40u8, 0..4), data in vec(any::<u8>(), 0..300)) {
        let (parity, mut out) = (Parity { distance, count, channel: Channel(1), key, members: &members, lengths, data: &data }, Vec::new());
        parity.write(&mut out);
        prop_assert!(out.len() <= parity::MAX_HEADER + members.len() + data.len());
        let Some(Item::Parity(contents)) = Item::read(&mut Reader(&out)) else { panic!("{out:?}") };
        let rises = members.iter().chain([&distance, &128]).is_sorted_by(|a, b| a < b);
        let sound = rises && (2..=64).contains(&count) && (1..=count.into()).contains(&members.len());
        prop_assert_eq!(Parity::read(contents), sound.then_some(parity));
    }

    #[test]
    fn acks_read_back(newest in 0..1u32 << 24, micros: u32, runs in vec((0..4usize, 1..1u64 << 20), 1..=MAX_RUNS)) {
        let statuses = [Status::Received, Status::Missing, Status::Lost, Status::Partly];
        let runs: Vec<_> = runs.into_iter().map(|(status, len)| Run { status: statuses[status], len }).collect();
        let (delay, mut out) = (Duration::from_micros(micros.into()), Vec::new());
        prop_assert!(Ack::write(&mut out, 1000, newest.into(), delay, &runs));
        prop_assert!(!Ack::write(&mut Vec::new(), out.len() - 1, newest.into(), delay, &runs));
        let ack = Ack::read(&mut Reader(&out[1..])).unwrap();
        prop_assert_eq!((ack.newest, ack.delay, ack.runs().collect::<Vec<_>>()), (newest, delay, runs));
    }

    #[test]
    fn whatever_reads_as_an_item_means_the_same_when_written_again(bytes in plausible_bytes()) {
        let mut reader = Reader(&bytes);
        while let Some(item) = Item::read(&mut reader) {
            let again = written(&item);
            prop_assert_eq!(Item::read(&mut Reader(&again)).map(|item| written(&item)), Some(again.clone()));
            if let Item::Close(close) = item {
                prop_assert!(!Reason::from_wire(&close).to_string().contains(char::is_control));
            }
        }
    }

    #[test]
    fn handshakes_read_back(nonce: [u8; 16], cookie: [u8; 20], game: [u8; 8], number: u32, ticketed: bool, data in vec(any::<u8>(), 0..200)) {
        let identity = Identity { game, game_version: number, channels: game.map(|byte| !byte) };
        for (step, size) in [
            (Step::Hello { identity, ticketed }, HELLO_LEN),
            (Step::ForeignHello, HELLO_LEN),
            (Step::Cookie { cookie, max_datagram: number as u16 }, 0),
            (Step::Initiate { identity, cookie, ticket: &data, noise: &data }, MIN_DATAGRAM),
            (Step::Accept { noise: &data }, 0),
            (Step::Refuse(Refusal::from_wire(number as u8 % 16)), 0),
        ] {
            let mut out = Vec::new();
            Handshake { nonce, step }.write(&mut out, size);
            prop_assert_eq!(Handshake::read(&out), Some(Handshake { nonce, step }));
            prop_assert_eq!(Handshake::read(&out[..out.len() - 1]), None);
            prop_assert_eq!(Header::read(&out), None);
        }
    }

    #[test]
    fn no_bytes_read_as_both_kinds_of_datagram_or_begin_like_the_beacon(first: u8, mut bytes in plausible_bytes(), size in 0..600usize) {
        bytes.insert(0, first);
        bytes.resize(size, 1);
        let readings = usize::from(Header::read(&bytes).is_some()) + usize::from(Handshake::read(&bytes).is_some());
        prop_assert!(readings <= usize::from(first != 0xff));
    }

    #[test]
    fn parameters_read_back_only_within_their_limits(max_datagram in 0..2000u16, millis: u32, max_message: u32, window in 0..40_000u32, reset: Option<Option<[u8; 16]>>) {
        let (timeout, mut out) = (Duration::from_millis(millis.into()), Vec::new());
        let capabilities = Capabilities { reset: reset.map(|token| token.map(ResetToken)), announcements: millis % 2 == 0, ..Capabilities::SUPPORTED };
        let parameters = TransportParameters { max_datagram, timeout, max_message, window, algorithm: Algorithm::UdtClassic, capabilities };
        parameters.write(&mut out);
        let sound = (MIN_DATAGRAM..=MAX_DATAGRAM).contains(&max_datagram.into()) && window >= 16_384;
        prop_assert_eq!(TransportParameters::read(&mut Reader(&out)), sound.then_some(parameters));
    }

    #[test]
    fn capabilities_of_later_releases_are_skipped(id in 64..1u64 << 62, value in vec(any::<u8>(), 0..200), cut: usize) {
        let mut unknown = Vec::new();
        unknown.put_varint(id);
        unknown.put_sized(&value);
        let mut list = unknown.clone();
        Capabilities::SUPPORTED.write(&mut list);
        list.extend_from_slice(&unknown[..cut % unknown.len()]);
        prop_assert_eq!(Capabilities::read(&mut Reader(&list)), Capabilities::SUPPORTED);
        prop_assert_eq!(Capabilities::read(&mut Reader(&unknown)), Capabilities::default());
    }

    #[test]
    fn a_ticket_opens_whole_and_only_unaltered(account: u64, room in "\\PC{0,15}", data in vec(any::<u8>(), 0..=127), bit: usize) {
        let (key, expires) = (TicketKey::generate(), std::time::SystemTime::now());
        let ticket = Ticket::new(account, "eu", expires).with_room(&room).with_data(&data);
        let mut pass: Pass = key.mint(&ticket).unwrap().reveal().parse().unwrap();
        prop_assert_eq!(key.open(&pass.sealed), Some((ticket, pass.secret.clone())));
        prop_assert!(TicketKey::generate().open(&pass.sealed).is_none());
        let bit = bit % (pass.sealed.len() * 8);
        pass.sealed[bit / 8] ^= 1 << (bit % 8);
        prop_assert!(key.open(&pass.sealed).is_none());
    }

    #[test]
    fn text_that_is_not_a_key_is_refused(label in "(drumfire-(server-key|public-key|ticket-key|ticket)-1-)?", rest in "\\PC{0,60}") {
        let text = label + &rest;
        prop_assert!(text.parse::<ServerKey>().is_err() && text.parse::<PublicKey>().is_err());
        prop_assert!(text.parse::<TicketKey>().is_err() && text.parse::<Pass>().is_err());
    }
}

#[test]
fn capacity_is_the_largest_payload_that_fits_with_its_own_size() {
    assert_eq!(capacity(1000, 2), 996);
    for room in (1..300).chain(16_380..16_392) {
        let payload = capacity(room + 2, 2);
        assert!(sized_len(payload) <= room && sized_len(payload + 1) > room, "{room}");
    }
}

#[test]
fn three_fragments_in_datagrams_1000_1001_and_1003_carry_82_01_03() {
    let first = Piece::First { count: 3, channel: Channel::UNRELIABLE, key: 0 };
    let pieces = [first, Piece::Later { distance: 1 }, Piece::Later { distance: 3 }];
    assert_eq!(pieces.map(|piece| written(&Item::Fragment(piece, b"x"))[1]), [0x82, 0x01, 0x03]);
}

#[test]
fn the_largest_unfragmented_message_fills_a_datagram_with_the_longest_key() {
    for datagram in super::MIN_DATAGRAM..=super::MAX_DATAGRAM {
        let len = super::item::max_unfragmented(datagram);
        assert_eq!(super::item::message_len(u32::MAX, len) + OVERHEAD, datagram);
    }
}
