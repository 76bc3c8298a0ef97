//! Reads the byte vectors out of `docs/reference/protocol.md` and holds the engine to them. They were worked
//! out from the page's own formulas, with another cryptographic library.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use base16ct::lower::encode_string as hex;
use ring::aead::{AES_128_GCM, Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

use super::ack::{Ack, Run, Status};
use super::announcement::{Announcement, Topic};
use super::bytes::{Reader, Writer};
use super::capabilities::Capabilities;
use super::handshake::{Handshake, RequestHash, Step, TransportParameters};
use super::header::{HEADER, Header, Urgency, expand};
use super::item::{Holds, Item, Segment, max_unreliable};
use crate::connection::{Connection, Side};
use crate::context::{Context, ProtocolConfig, ThreadState};
use crate::entropy::Entropy;
use crate::event_batch::Entry;
use crate::handshake::Established;
use crate::handshake::cookie::CookieKey;
use crate::handshake::dialer::{Credentials, Dialer};
use crate::handshake::listener::{Conditions, Listener, ListenerConfig, Reaction};
use crate::handshake::reset::Resets;
use crate::internals::Surroundings;
use crate::keys::{Cipher, Key, Secret};
use crate::player::Route;
use crate::time::Time;
use crate::{Channel, Config, Pass, PlayerId, Reason, Refusal, ServerKey, Ticket, TicketKey};

const PAGE: &str = include_str!("../../../../docs/reference/protocol.md");

/// The vectors that no check has asked for yet, beside all of them.
struct Vectors {
    all: BTreeMap<&'static str, Vec<u8>>,
    unchecked: Vec<&'static str>,
}

impl Vectors {
    fn read() -> Vectors {
        let blocks =
            PAGE.split("```vectors").skip(1).map(|block| block.split("```").next().unwrap());
        let (mut all, mut name) = (BTreeMap::<_, Vec<u8>>::new(), "");
        let lines = blocks.flat_map(str::lines).map(|line| line.split('#').next().unwrap());
        for word in lines.flat_map(str::split_whitespace) {
            if let Some(new) = word.strip_suffix(':') {
                assert!(all.insert(new, Vec::new()).is_none(), "{new} is there twice");
                name = new;
                continue;
            }
            let (digits, times) = word.split_once('*').unwrap_or((word, "1"));
            let bytes = base16ct::lower::decode_vec(digits).unwrap();
            all.get_mut(name).unwrap().extend(bytes.repeat(times.parse().unwrap()));
        }
        Vectors { unchecked: all.keys().copied().collect(), all }
    }

    fn get(&mut self, name: &str) -> Vec<u8> {
        self.unchecked.retain(|other| *other != name);
        self.all.get(name).unwrap_or_else(|| panic!("the page has no vector {name}")).clone()
    }

    #[track_caller]
    fn expect(&mut self, name: &str, bytes: &[u8]) {
        assert_eq!(hex(bytes), hex(&self.get(name)), "{name}");
    }

    /// The rest of each name that begins with `prefix`, and its bytes.
    fn family(&mut self, prefix: &str) -> Vec<(&'static str, Vec<u8>)> {
        let names: Vec<_> =
            self.all.keys().copied().filter(|name| name.starts_with(prefix)).collect();
        assert!(!names.is_empty(), "the page has no vector {prefix}*");
        names.into_iter().map(|name| (&name[prefix.len()..], self.get(name))).collect()
    }

    /// Entropy that yields this vector first.
    fn entropy(&mut self, name: &str) -> Entropy {
        let bytes = self.get(name);
        assert!(bytes.windows(2).all(|pair| pair[0] + 1 == pair[1]), "{name} must count up");
        Entropy::Counting(bytes[0])
    }

    fn text(&mut self, label: &str, name: &str) -> String {
        format!("{label}{}", hex(&self.get(name)))
    }
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

/// The defaults, with no capability listed.
fn protocol(side: Side) -> ProtocolConfig {
    let mut protocol = Config::default().protocol(side).unwrap();
    protocol.parameters.capabilities = Capabilities::default();
    protocol
}

fn route() -> Route {
    Route::to("127.0.0.1:50000".parse().unwrap())
}

#[test]
fn every_vector_in_the_wire_document_is_what_the_engine_does() {
    let page = &mut Vectors::read();
    numbers(page);
    items(page);
    let pinned = page.text("drumfire-public-key-1-", "server.public").parse().ok();
    let open = handshake(page, "", Credentials { pass: None, pinned });
    parameters_and_refusal(page, &open);
    checks(page);
    reset(page);
    announcements(page);
    abandonment_and_timestamps(page);
    page.expect("idleness", &written(|out| Item::Idleness(3).write(out)));
    sealing(page, &open);
    talk(page, &open, &[1, 2, 3, 4, 5, 6]);
    talk(page, &open, &[6, 5, 4, 3, 2, 1]);
    // Parity for each fragment in turn, and then the segments' pieces before and after them.
    talk(page, &open, &[1, 2, 4, 5, 6, 7, 3]);
    talk(page, &open, &[8, 9, 10, 1, 2, 3, 5, 6, 7]);
    talk(page, &open, &[10, 1, 8, 9, 2, 3, 4, 5, 7]);
    talk(page, &open, &[1, 10, 9, 8, 2, 5, 11, 12]);
    let (pass, ticket) = ticket(page);
    let ticketed = handshake(page, "ticketed.", Credentials { pass: Some(pass), pinned: None });
    assert_eq!(ticketed.ticket, Some(ticket));
    assert_eq!(page.unchecked, [""; 0], "vectors that nothing checks");
}

#[test]
fn the_wire_document_gives_the_largest_unreliable_message() {
    let limit = max_unreliable(1200, 64);
    assert!(PAGE.contains(&format!("up to {},{:03} bytes", limit / 1000, limit % 1000)), "{limit}");
}

fn numbers(page: &mut Vectors) {
    for (value, bytes) in page.family("varint.") {
        let value = value.parse().unwrap();
        assert_eq!(written(|out| out.put_varint(value)), bytes);
        assert_eq!(Reader(&bytes).varint(), Some(value));
    }
    for (name, bytes) in page.family("expand.") {
        let (low, expected) = name.split_once('.').unwrap();
        assert_eq!(expand(low.parse().unwrap(), expected.parse().unwrap()).to_be_bytes(), *bytes);
    }
}

fn items(page: &mut Vectors) {
    use Status::*;
    for (name, newest, micros, runs) in [
        ("item.ack", 9, 0, &[(Received, 2), (Lost, 2), (Received, 6)][..]),
        (
            "item.ack.mixed",
            1000,
            2500,
            &[(Received, 1), (Missing, 1), (Partly, 1), (Received, 998)],
        ),
    ] {
        let runs: Vec<_> = runs.iter().map(|&(status, len)| Run { status, len }).collect();
        let delay = Duration::from_micros(micros);
        page.expect(name, &written(|out| assert!(Ack::write(out, 100, newest, delay, &runs))));
    }
    let bye = Reason::Closed { code: 7, text: "bye".into() };
    let (channel, token) = (Channel::SEQUENCED, 0x0102_0304_0506_0708);
    for (name, item) in [
        ("item.rates", Item::Rates { capacity: 1_250_000, arrival: 1_000_000 }),
        ("item.recovered", Item::Recovered(2)),
        ("item.credit", Item::Credit { channel: Channel::ORDERED, limit: 5 << 20 }),
        ("item.close", Item::Close(bye.to_wire(false))),
        ("item.challenge", Item::Challenge(token)),
        ("item.response", Item::Response(token)),
        ("item.clock", Item::Clock(1000)),
        ("item.message", Item::Message { channel, key: 0, data: b"hi" }),
        ("item.keyed", Item::Message { channel, key: 300, data: b"hi" }),
    ] {
        page.expect(name, &written(|out| item.write(out)));
    }
    let extension = page.get("item.extension");
    let mut reader = Reader(&extension);
    assert_eq!((Item::read(&mut reader), reader.is_empty()), (Some(Item::Skipped), true));
}

/// Runs both ends, compares each datagram and secret, and returns the server's keys and parameters.
fn handshake(page: &mut Vectors, prefix: &str, credentials: Credentials) -> Established {
    let (client, server, now) = (protocol(Side::Client), protocol(Side::Server), Time::ZERO);
    let mut listener = Listener::new(ListenerConfig {
        cookies: CookieKey::new(&mut Entropy::Counting(0x40)),
        key: page.text("drumfire-server-key-1-", "server.key").parse::<ServerKey>().unwrap(),
        ticket_keys: vec![page.text("drumfire-ticket-key-1-", "ticket.key").parse().unwrap()],
        audience: "eu-1".into(),
        tickets_required: Some(false),
        interval: Duration::ZERO,
        max_waiting: 1,
        resets: Some(resets(page)),
    });
    let mut hear = |datagram: &[u8]| {
        let at = Conditions { now, unix_seconds: 0, closed: None };
        listener.receive(&Handshake::read(datagram).unwrap(), datagram, route(), at, &server)
    };
    let mut dialer = Dialer::new(credentials, now, Duration::MAX, &mut page.entropy("nonce"));
    let entropy = &mut page.entropy("client.ephemeral");

    let hello = written(|out| assert!(dialer.transmit(out, now, &client)));
    page.expect(&format!("{prefix}hello"), &hello);
    let Reaction::Reply(step) = hear(&hello) else { panic!("no answer to the hello") };
    let nonce = page.get("nonce").try_into().unwrap();
    let cookie = written(|out| Handshake { nonce, step }.write(out, 0));
    page.expect("cookie", &cookie);
    assert!(dialer.receive(&cookie, now, &client, entropy).is_none());

    let initiate = written(|out| assert!(dialer.transmit(out, now, &client)));
    page.expect(&format!("{prefix}initiate"), &initiate);
    assert_eq!(hear(&initiate), Reaction::Queued);
    let id = Reader(&page.get("connection")).u32().unwrap();
    let thread = &mut ThreadState::new(0, 0, page.entropy("server.ephemeral"));
    let half_open = listener.exchange(id, now, &server, thread).unwrap();
    let accept = written(|out| half_open.write_accept(out));
    page.expect(&format!("{prefix}accept"), &accept);

    let established = dialer.receive(&accept, now, &client, entropy).unwrap().unwrap();
    page.expect(&format!("{prefix}client.secret"), &*established.sending);
    page.expect(&format!("{prefix}server.secret"), &*established.receiving);
    half_open.established
}

fn parameters_and_refusal(page: &mut Vectors, established: &Established) {
    page.expect("client.terms", &written(|out| established.peer.write(out)));
    page.expect("server.terms", &written(|out| protocol(Side::Server).parameters.write(out)));
    let hello = page.get("hello");
    page.expect("identity", &hello[18..38]);
    let (nonce, step) = (page.get("nonce").try_into().unwrap(), Step::Refuse(Refusal::Full));
    page.expect("refuse", &written(|out| Handshake { nonce, step }.write(out, 0)));
}

fn checks(page: &mut Vectors) {
    let hello = RequestHash::of(&page.get("hello"));
    for name in ["cookie", "refuse"] {
        let bare = page.get(name);
        let checked = written(|out| Handshake::read(&bare).unwrap().write_answer(out, &hello));
        page.expect(&format!("checked.{name}"), &checked);
        assert_eq!(hello.is_answered_by(&checked), Some(true));
        assert_eq!(hello.is_answered_by(&bare), None);
    }
}

fn resets(page: &mut Vectors) -> Resets {
    let key: ServerKey = page.text("drumfire-server-key-1-", "server.key").parse().unwrap();
    Resets::new(Some(&key), &[], 1).unwrap()
}

/// Also holds the derivation of tokens still, so that a new release can reset an old one's clients.
fn reset(page: &mut Vectors) {
    let (mut resets, id) = (resets(page), Reader(&page.get("connection")).u32().unwrap());
    let mut client = Config::default().protocol(Side::Client).unwrap().parameters;
    let (path_size, parity) = (client.capabilities.path_size, client.capabilities.parity);
    let adaptive = Capabilities { path_size, parity, ..Capabilities::default() };
    page.expect("capabilities.adaptive", &written(|out| adaptive.write(out)));
    client.capabilities = Capabilities { reset: Some(None), ..Capabilities::default() };
    page.expect("capable.client.terms", &written(|out| client.write(out)));
    let capabilities =
        Capabilities { reset: Some(Some(resets.token(id))), ..Capabilities::default() };
    let server = TransportParameters { capabilities, ..protocol(Side::Server).parameters };
    page.expect("capable.server.terms", &written(|out| server.write(out)));
    assert_eq!(
        TransportParameters::read(&mut Reader(&page.get("later.server.terms"))),
        Some(server)
    );
    let answer = resets.answer(id, &page.get("client.first"), route().remote, Time::ZERO);
    page.expect("reset", &answer.unwrap());
}

fn announcements(page: &mut Vectors) {
    let capabilities = Capabilities { announcements: true, ..Default::default() };
    page.expect("announcement.capability", &written(|out| capabilities.write(out)));
    for (name, number, topic) in [
        ("announcement.text", 1, Topic::Text(b"hi")),
        ("announcement.draining", 2, Topic::Draining { millis_left: None }),
        ("announcement.deadline", 3, Topic::Draining { millis_left: Some(20_000) }),
    ] {
        page.expect(name, &written(|out| Announcement { number, topic }.write(out)));
    }
    assert_eq!(Item::read(&mut Reader(&page.get("announcement.later"))), Some(Item::Skipped));
}

fn abandonment_and_timestamps(page: &mut Vectors) {
    let capabilities = Capabilities { abandonment: true, timestamps: true, ..Default::default() };
    page.expect("capabilities.timely", &written(|out| capabilities.write(out)));
    let segment =
        Segment { channel: Channel::ORDERED, holds: Holds::Abandonment, offset: 14, data: &[0] };
    page.expect("abandonment", &written(|out| Item::Segment(segment).write(out)));
    page.expect("arrival", &written(|out| Item::Arrival { number: 9, micros: 1000 }.write(out)));
}

fn seal(secret: &Secret, connection: u32, number: u64, urgency: Urgency, items: &[u8]) -> Vec<u8> {
    let mut out = written(|out| Header::begin(out, connection, number));
    out[0] = Header::flags(urgency, false, false);
    out.extend_from_slice(items);
    Key::new(secret.clone(), 0).seal(&mut Cipher::default(), number, &mut out, 0);
    out
}

fn sealing(page: &mut Vectors, server: &Established) {
    for (name, key, secret, number, urgency) in [
        ("client.first", "client.key.0", &server.receiving, 0, Urgency::Prompt),
        ("server.first", "server.key.0", &server.sending, 0, Urgency::Prompt),
        ("client.late", "client.key.4", &server.receiving, (1 << 24) + 5, Urgency::Lazy),
    ] {
        let items = page.get(&format!("{name}.items"));
        let mut datagram = seal(secret, server.connection, number, urgency, &items);
        page.expect(name, &datagram);
        // The engine never shows a key, so the page's is right if it opens what the engine sealed.
        let key = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &page.get(key)).unwrap());
        let nonce = Nonce::try_assume_unique_for_key(&u128::from(number).to_be_bytes()[4..]);
        let (header, body) = datagram.split_at_mut(HEADER);
        assert_eq!(key.open_in_place(nonce.unwrap(), Aad::from(header), body).unwrap(), items);
    }
}

/// Gives a server the greeting and then the numbered plaintexts, in this order.
fn talk(page: &mut Vectors, established: &Established, order: &[u64]) {
    let (mut shard, now) = (Surroundings::new(&Config::default()), Time(1_000_000));
    let (sending, receiving) = (established.sending.clone(), established.receiving.clone());
    let established = &mut Established { sending, receiving, ticket: None, ..*established };
    established.peer.capabilities = Capabilities { timestamps: false, ..Capabilities::SUPPORTED };
    let cx = &mut Context { now, ..shard.context() };
    let mut server =
        Connection::new(Side::Server, PlayerId::SERVER, established, route(), now, cx.protocol);
    let give = |server: &mut Connection, mut datagram: Vec<u8>, cx: &mut Context<'_>| {
        let header = Header::read(&datagram).unwrap();
        let opened = server.open(header, &mut datagram, cx.thread).unwrap();
        server.take(opened, route(), now, cx);
    };
    give(&mut server, page.get("client.first"), cx);
    page.expect("server.first", &written(|out| assert!(server.transmit(out, cx).is_some())));
    for &number in order {
        let items = page.get(&format!("talk.{number}"));
        let datagram =
            seal(&established.receiving, established.connection, number, Urgency::Soon, &items);
        give(&mut server, datagram, cx);
    }
    let events = &mut shard.events;
    events.seal();
    let mut messages = Vec::new();
    for entry in &events.entries {
        if let Entry::Message(info, location) = entry {
            let texts = events.messages(*location).map(|data| str::from_utf8(data).unwrap());
            messages.extend(texts.map(|text| (info.channel.id(), text)));
        }
    }
    messages.sort_by_key(|(channel, _)| *channel);
    assert_eq!(messages, [(0, "fragments"), (3, "hi"), (3, "there"), (3, "drumfire")]);
}

fn ticket(page: &mut Vectors) -> (Pass, Ticket) {
    let (body, mut sealed) = (page.get("ticket.body"), page.get("ticket.sealed"));
    let text = format!("drumfire-ticket-1-{}{}", hex(&body[16..48]), hex(&sealed));
    assert!(PAGE.lines().any(|line| line == text), "the pass as text");

    let key = UnboundKey::new(&CHACHA20_POLY1305, &page.get("ticket.key")).unwrap();
    let (clear, rest) = sealed.split_at_mut(17);
    let serial = Nonce::try_assume_unique_for_key(&clear[5..]).unwrap();
    assert_eq!(LessSafeKey::new(key).open_in_place(serial, Aad::from(clear), rest).unwrap(), body);

    let expires = UNIX_EPOCH + Duration::from_secs(2_000_000_000);
    let ticket = Ticket::new(42, "eu-1", expires).with_room("lobby").with_data(&[1, 2]);
    let key: TicketKey = page.text("drumfire-ticket-key-1-", "ticket.key").parse().unwrap();
    assert_eq!(key.mint(&ticket).unwrap().reveal().len(), text.len());
    (text.parse().unwrap(), ticket)
}
