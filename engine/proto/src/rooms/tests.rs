//! The room format reads back what it wrote, and a member's view follows the relay's notices.

use std::collections::HashSet;
use std::time::Duration;

use proptest::prelude::*;

use super::early::MAX_EARLY_BYTES;
use super::format::{
    Application, Audience, Change, Ids, Notice, Numbered, Options, Relayed, Submission, Via,
    Welcome, WelcomeDetails, code_text, member, parse_code,
};
use super::room::USUAL_MAX_UNRELIABLE;
use super::*;
use crate::time::Instant;
use crate::wire::item::max_unreliable;
use crate::{Channel, Config, Event, PlayerId, Reason, SendError};

fn feed(room: &mut Room, channel: Channel, data: &[u8]) -> Vec<String> {
    let event = Event::Message { player: PlayerId::SERVER, channel, data, arrived: Instant::now() };
    room.handle(event).map(describe).collect()
}

fn describe(event: RoomEvent) -> String {
    match event {
        RoomEvent::Welcomed { me, host } => format!("{me} under {host}"),
        RoomEvent::Joined { member } => format!("+{}", member.id),
        RoomEvent::Left { member, .. } => format!("-{}", member.id),
        RoomEvent::HostChanged { host } => format!("host {host}"),
        RoomEvent::Message { from, key, .. } => format!("{from}:{key}"),
        RoomEvent::Changed { version, .. } => format!("v{version}"),
        _ => "link".into(),
    }
}

fn say(room: &mut Room, channel: Channel, from: u32, key: u16, data: &[u8]) -> Vec<String> {
    let mut bytes = Vec::new();
    Relayed { from: MemberId(from), via: Via::Others, key, data }.encode(&mut bytes);
    feed(room, channel, &bytes)
}

fn notify(room: &mut Room, notice: &Notice) -> Vec<String> {
    feed(room, Channel::ORDERED, &notice.encode())
}

fn welcome() -> Notice {
    Notice::Welcome(welcome_with(None, None))
}

fn welcome_with(max_unreliable: Option<u32>, details: Option<WelcomeDetails>) -> Box<Welcome> {
    let members = vec![member(MemberId(1), None, b"A"), member(MemberId(2), Some(7), b"")];
    let (room, you, host) = ("den".into(), MemberId(2), MemberId(1));
    Box::new(Welcome { room, capacity: 8, you, host, members, max_unreliable, details })
}

fn host_left() -> Notice {
    Notice::Left { member: MemberId(1), departure: Departure::Lost, host: MemberId(2) }
}

fn changed(key: u32, version: u64) -> Notice {
    let (owner, key, value) = (Owner::Member(MemberId(1)), key.into(), Some("hi".into()));
    Notice::Changes(vec![Change { owner, key, by: MemberId(1), version, value }])
}

fn join_data(request: Request) -> Vec<u8> {
    request.apply(Config::default()).unwrap().join_data
}

fn welcomed() -> Room {
    let mut room = Room::new();
    assert_eq!(notify(&mut room, &welcome()), ["2 under 1", "+1"]);
    room
}

#[test]
fn the_size_limit_leaves_room_for_the_header_that_the_relay_writes() {
    let (defaults, long_id) = (Config::default().settings, MemberId(1 << 20));
    let usual = max_unreliable(defaults.base_datagram(), defaults.max_fragments);
    assert_eq!(usual, USUAL_MAX_UNRELIABLE as usize);
    for (told, whole) in [(None, usual), (Some(3000), 3000)] {
        let (mut room, mut welcome, mut relayed) =
            (Room::new(), welcome_with(told, None), Vec::new());
        welcome.you = long_id;
        notify(&mut room, &Notice::Welcome(welcome));
        for key in [0, u16::MAX] {
            let mut send =
                |channel, len| room.message(To::Others, channel, key, &vec![0; len]).err();
            let Some(SendError::TooLarge { limit, .. }) = send(Channel::SEQUENCED, whole) else {
                panic!("it was taken");
            };
            assert_eq!(
                [send(Channel::UNRELIABLE, limit), send(Channel::ORDERED, whole)],
                [None; 2]
            );
            Relayed { from: long_id, via: Via::Others, key, data: &vec![0; limit] }
                .encode(&mut relayed);
            assert_eq!(relayed.len(), whole);
        }
    }
}

#[test]
fn the_documented_vectors_are_what_is_sent() {
    let (mut up, mut down) = (Vec::new(), Vec::new());
    let up_key = Submission { to: Audience::To(To::Member(MemberId(300))), key: 5, data: b"hi" }
        .encode(&mut up);
    let down_key =
        Relayed { from: MemberId(2), via: Via::Others, key: 0, data: b"hi" }.encode(&mut down);
    assert_eq!((up_key, down_key), (0x0005_0259, 4));
    let application = join_data(Request::new("den").with_capacity(8).with_profile(b"A"));
    let joined = Notice::Joined(member(MemberId(3), None, b"C")).encode();
    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/rooms-format.md");
    let page = std::fs::read_to_string(page).unwrap();
    let quick = Request::quick().with_capacity(8).with_property("m", b"x");
    let (mut write, mut list) = (Vec::new(), Vec::new());
    Numbered::encode(1, &Command::set(Scope::Me, "hp", &[9]), &mut write).unwrap();
    Submission { to: Audience::List(Ids(&[[0, 0, 0, 2]])), key: 0, data: b"hi" }.encode(&mut list);
    let quick = join_data(quick.with_hold(Duration::from_secs(1)));
    let first = [application, up, down, welcome().encode(), joined, host_left().encode()];
    for bytes in first.into_iter().chain([quick, write, list, changed(7, 5).encode()]) {
        let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert!(page.contains(&format!("`{}`", hex.join(" "))), "{hex:?}");
    }
}

#[test]
fn members_past_any_capacity_are_counted_and_not_kept() {
    let mut room = welcomed();
    for id in 3..=65_540 {
        notify(&mut room, &Notice::Joined(member(MemberId(id), None, b"")));
    }
    assert_eq!((room.members().len(), room.unreadable()), (65_535, 5));
}

#[test]
fn a_message_waits_for_the_notice_that_it_overtook() {
    let mut room = Room::new();
    assert!(say(&mut room, Channel::RELIABLE, 1, 0, b"").is_empty());
    assert!(say(&mut room, Channel::SEQUENCED, 3, 1, b"").is_empty());
    assert_eq!(notify(&mut room, &welcome()), ["2 under 1", "+1", "1:0"]);
    assert!(say(&mut room, Channel::SEQUENCED, 3, 2, b"").is_empty());
    let joined = Notice::Joined(member(MemberId(3), None, b""));
    assert_eq!(notify(&mut room, &joined), ["+3", "3:1", "3:2"]);
}

#[test]
fn an_unreliable_message_does_not_wait_until_it_is_stale_nor_push_others_out_of_turn() {
    let (mut room, mut bytes, long_ago) = (Room::new(), Vec::new(), Instant::now());
    Relayed { from: MemberId(1), via: Via::Others, key: 7, data: &[0; 60_000] }.encode(&mut bytes);
    let mut hand = |channel, data, arrived| {
        let event = Event::Message { player: PlayerId::SERVER, channel, data, arrived };
        room.handle(event).map(describe).collect::<Vec<_>>()
    };
    assert!(hand(Channel::RELIABLE, &bytes, long_ago).is_empty());
    assert!((0..1000).all(|_| hand(Channel::SEQUENCED, &bytes, long_ago).is_empty()));
    let (welcome, now) = (welcome().encode(), long_ago + Duration::from_secs(1));
    assert_eq!(hand(Channel::ORDERED, &welcome, now), ["2 under 1", "+1", "1:7"]);
}

#[test]
fn only_reliable_messages_follow_their_senders_leaving() {
    let mut room = welcomed();
    assert_eq!(notify(&mut room, &host_left()), ["-1", "host 2"]);
    assert!(say(&mut room, Channel::SEQUENCED, 1, 0, b"").is_empty());
    assert_eq!(say(&mut room, Channel::LATEST, 1, 0, b""), ["1:0"]);
    let to_the_gone = room.message(To::Member(MemberId(1)), Channel::ORDERED, 0, b"");
    assert_eq!(to_the_gone.err(), Some(SendError::NotConnected));
}

#[test]
fn waiting_messages_are_handed_over_at_the_bound_and_at_the_end() {
    let (mut room, half) = (welcomed(), vec![0; MAX_EARLY_BYTES / 2]);
    assert!(say(&mut room, Channel::RELIABLE, 3, 0, &half).is_empty());
    assert_eq!(say(&mut room, Channel::RELIABLE, 3, 1, &half), ["3:0", "3:1"]);
    assert!(say(&mut room, Channel::RELIABLE, 3, 2, &half).is_empty());
    let (player, reason) = (PlayerId::SERVER, &Reason::TimedOut);
    let end = room.handle(Event::Disconnected { player, reason, data_left: false });
    assert_eq!(end.map(describe).collect::<Vec<_>>(), ["3:2", "link"]);
}

#[test]
fn senders_targets_and_keys_never_share_a_transport_key() {
    let (mut up, mut down, out) = (HashSet::new(), HashSet::new(), &mut Vec::new());
    for key in [0, 1, u16::MAX] {
        let targets = (0..=255).map(To::Group).chain([To::Others, To::Host]).map(Audience::To);
        for to in targets.chain([Audience::List(Ids(&[]))]) {
            assert!(up.insert(Submission { to, key, data: b"" }.encode(out)));
        }
        for id in (1..0x4000).map(MemberId) {
            assert!(up.insert(
                Submission { to: Audience::To(To::Member(id)), key, data: b"" }.encode(out)
            ));
            for via in [Via::Others, Via::Direct] {
                assert!(down.insert(Relayed { from: id, via, key, data: b"" }.encode(out)));
            }
        }
    }
}

#[test]
fn a_request_over_its_limits_names_the_part() {
    let fault = |request: Request| request.apply(Config::default()).unwrap_err().to_string();
    assert_eq!(fault(Request::new(&"n".repeat(64))), "room name: must be at most 63 bytes");
    assert_eq!(
        fault(Request::new("").with_profile(&[0; 256])),
        "profile: must be at most 255 bytes"
    );
}

#[test]
fn the_welcome_waits_for_the_whole_state_which_leaves_with_its_owner() {
    let (mut room, secret) = (Room::new(), Secret::from_bytes([7; 16]));
    let (code, away) = (String::new(), Vec::new());
    let details = WelcomeDetails { secret, code, locked: false, away, entries: 2, listed: false };
    let welcome = Notice::Welcome(welcome_with(Some(1000), Some(details)));
    assert!(notify(&mut room, &welcome).is_empty() && room.is_catching_up());
    assert!(notify(&mut room, &changed(1, 9)).is_empty());
    assert!(say(&mut room, Channel::RELIABLE, 1, 0, b"").is_empty());
    assert_eq!(notify(&mut room, &changed(2, 4)), ["2 under 1", "+1", "v4", "v9", "1:0"]);
    assert_eq!(secret.to_string().parse().ok(), room.secret());
    assert_eq!(room.get(Owner::Member(MemberId(1)), 2).unwrap().version, 4);
    notify(&mut room, &host_left());
    assert_eq!(room.entries().count(), 0);
}

#[test]
fn a_code_is_read_as_people_type_it() {
    assert_eq!(code_text(u64::MAX << 5), "0ZZZZZZZZ");
    assert_eq!(parse_code("\u{feff}oIl\u{2013}abc\u{a0}9-x z\r\n").as_deref(), Some("011ABC9XZ"));
    assert_eq!(["", "12345678", "12345678U", "1234567é"].map(parse_code), [const { None }; 4]);
}

#[test]
fn what_the_relay_would_not_read_is_refused_before_it_is_sent() {
    let (mut room, long) = (welcomed(), "n".repeat(64));
    let mut limit = |command| match room.command(&command) {
        Err(SendError::TooLarge { limit, .. }) => limit,
        _ => 0,
    };
    assert_eq!(limit(Command::set(Scope::Me, &*long, b"")), 63);
    assert_eq!(limit(Command::set(Scope::Me, 1, &[0; 16_385])), 16_384);
    assert_eq!(limit(Command::List(Query::new().with_property("a", &[0; 65]))), 64);
    let crowded =
        (0..8).fold(Request::quick(), |request, n| request.with_property(&long[..=n], &[0; 64]));
    let fault = crowded.apply(Config::default()).unwrap_err().to_string();
    assert_eq!(fault, "the whole request: must be at most 512 bytes");
}

/// One of each kind of request, message, command and notice.
fn samples() -> Vec<Vec<u8>> {
    let (id, secret) = (MemberId(1), Secret::from_bytes([7; 16]));
    let (code, away) = ("A".into(), vec![id]);
    let details = WelcomeDetails { secret, code, locked: true, away, entries: 1, listed: true };
    let full = welcome_with(Some(1000), Some(details));
    let room =
        Listing { name: "a".into(), properties: vec![("m".into(), vec![1])], ..Listing::default() };
    let page = Notice::Page { command: 1, page: Page { rooms: vec![room], next: Some(3) } };
    let (outcome, limit) = (Err(Denial::OverLimit), Some(RoomLimit::Bans));
    let answer = Notice::Answer { command: 1, outcome, limit };
    let notices = [
        Notice::Welcome(full),
        page,
        answer,
        changed(1, 1),
        Notice::Away(id),
        Notice::Locked(true),
        Notice::Reconfigured { capacity: 300, listed: true },
    ];
    let mut samples: Vec<_> = notices.iter().map(Notice::encode).collect();
    let mut out = Vec::new();
    let list = Command::List(Query::new().with_property("m", b"x").after(9));
    for command in [
        Command::compare_and_set(Scope::Me, "a", 3, b"v"),
        Command::remove(Scope::Host, 7),
        list,
        Command::Ban(id),
        Command::SetCapacity(300),
        Command::SetListed(true),
        Command::SetListedProperty { name: "m".into(), value: Some("x".into()) },
    ] {
        Numbered::encode(300, &command, &mut out).unwrap();
        samples.push(out.clone());
    }
    Submission { to: Audience::List(Ids(&[[0; 4], [1; 4]])), key: 1, data: b"" }.encode(&mut out);
    samples.extend([out, join_data(Request::returning(secret).with_property("m", b"x"))]);
    samples
}

#[test]
fn whatever_a_damaged_sample_is_read_as_means_the_same_when_written_again() {
    let (mut rng, samples, mut read) = (fastrand::Rng::with_seed(1), samples(), [0; 4]);
    let (mut room, out) = (welcomed(), &mut Vec::new());
    for _ in 0..200_000 {
        let mut bytes = rng.choice(&samples).unwrap().clone();
        for _ in 0..rng.u8(..4) {
            let (at, byte) = (rng.usize(..bytes.len()), rng.u8(..) >> rng.u8(..8));
            match rng.u8(..4) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, byte),
                _ => bytes[at] = byte,
            }
        }
        if let Some(it) = Application::decode(&bytes) {
            assert_eq!(Application::decode(&it.encode()), Some(it));
            read[0] += 1;
        }
        if let Some(it) = Submission::decode(&bytes) {
            it.encode(out);
            assert_eq!(Submission::decode(out), Some(it));
            read[1] += 1;
        }
        if let Some(Numbered { number, command: Some(command) }) = Numbered::decode(&bytes) {
            Numbered::encode(number, &command, out).unwrap();
            assert_eq!(Numbered::decode(out), Some(Numbered { number, command: Some(command) }));
            read[2] += 1;
        }
        if let Some(it) = Notice::decode(&bytes) {
            assert_eq!(Notice::decode(&it.encode()), Some(it));
            feed(&mut room, Channel::ORDERED, &bytes);
            read[3] += 1;
        }
    }
    assert!(read.iter().all(|count| *count > 4000), "{read:?}");
}

proptest! {
    #[test]
    fn what_is_encoded_decodes(id: u32, key: u16, direct: bool, account: Option<u64>, data: Vec<u8>) {
        let (id, data, out) = (MemberId(id), data.as_slice(), &mut Vec::new());
        let to = Audience::To(if direct { To::Member(id) } else { To::Group(key as u8) });
        let up = Submission { to, key, data };
        up.encode(out);
        prop_assert_eq!(Submission::decode(out), Some(up));
        let down = Relayed { from: id, via: to.via(), key, data };
        down.encode(out);
        prop_assert_eq!(Relayed::decode(out), Some(down));
        let joined = Notice::Joined(member(id, account, data));
        prop_assert_eq!(Notice::decode(&joined.encode()), Some(joined));
        let application = Application {
            room: "é".into(),
            profile: data.into(),
            options: Options { capacity: key, listed: direct, ..Options::default() },
            ..Application::default()
        };
        let bytes = application.encode();
        prop_assert_eq!(Application::decode(&bytes), Some(application));
    }

    #[test]
    fn any_bytes_are_read_or_counted(kind in 0..0x1du8, rest: Vec<u8>) {
        let (mut room, bytes) = (welcomed(), [vec![kind], rest].concat());
        let _ = (Application::decode(&bytes), Submission::decode(&bytes), Numbered::decode(&bytes));
        feed(&mut room, Channel::ORDERED, &bytes);
        let read = Relayed::decode(&bytes).is_some() || Notice::decode(&bytes).is_some();
        prop_assert_eq!(room.unreadable(), u64::from(!read));
    }
}
