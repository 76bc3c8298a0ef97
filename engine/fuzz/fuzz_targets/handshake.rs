//! Datagrams from anyone into a real listener and a real dialer, mixed with their own, which are
//! altered, replayed and sent from other addresses.
//!
//! No answer may be longer than its request, a ticket is spent once, and both ends get the same
//! keys.

#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use drumfire::{Pass, PublicKey, Refusal, ServerKey, TicketKey};
use drumfire_fuzz::{Script, protocol};
use drumfire_proto::context::{ProtocolConfig, ThreadState};
use drumfire_proto::entropy::Entropy;
use drumfire_proto::handshake::Established;
use drumfire_proto::handshake::cookie::CookieKey;
use drumfire_proto::handshake::dialer::{Credentials, Dialer};
use drumfire_proto::handshake::listener::{
    Conditions, HalfOpen, Listener, ListenerConfig, Reaction,
};
use drumfire_proto::handshake::reset::Resets;
use drumfire_proto::internals::short_hash;
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;
use drumfire_proto::wire::handshake::{Handshake, RequestHash};
use drumfire_proto::wire::header::Header;
use drumfire_proto::wire::reset::echo;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

const MAX_WAITING: usize = 2;
const ACCOUNT: u64 = 42;
const KEY: [u8; 32] = [0x5a; 32];

static KEYS: LazyLock<(ServerKey, PublicKey, TicketKey)> = LazyLock::new(|| {
    let digits = hex(&KEY);
    let server: ServerKey = format!("drumfire-server-key-1-{digits}").parse().unwrap();
    let tickets: TicketKey = format!("drumfire-ticket-key-1-{digits}").parse().unwrap();
    let public = server.public();
    (server, public, tickets)
});

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A sound pass, or one from a backend that has the key and seals anything with it.
fn pass(script: &mut Script<'_>) -> Pass {
    let (secret, serial, sound) = ([7; 32], [9; 12], !script.flag());
    let expires = if sound { 40 } else { 1u64 << (script.byte() % 64) };
    let rest = if sound { b"\x05fleet\0\0" } else { script.bytes() };
    let mut body = [&ACCOUNT.to_be_bytes()[..], &expires.to_be_bytes(), &secret, rest].concat();
    body.truncate(if sound { usize::MAX } else { body.len() - script.up_to(body.len()) });
    let clear = [&[1][..], &short_hash::<4>(&KEY), &serial].concat();
    let cipher = LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &KEY).unwrap());
    let nonce = Nonce::assume_unique_for_key(serial);
    cipher.seal_in_place_append_tag(nonce, Aad::from(&clear), &mut body).unwrap();
    format!("drumfire-ticket-1-{}", hex(&[&secret[..], &clear, &body].concat())).parse().unwrap()
}

struct Scene {
    protocol: ProtocolConfig,
    thread: ThreadState,
    at: Conditions,
    listener: Listener,
    half_open: Vec<HalfOpen>,
    dialer: Option<Dialer>,
    /// Whether the client can tell the real server from another.
    verifies: bool,
    /// Every datagram so far, of either direction.
    wire: Vec<Vec<u8>>,
    resets: Vec<Vec<u8>>,
    spent: bool,
    audience: &'static str,
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = &mut Script(input);
    let mut scene = Scene::new(script);
    while !script.is_over() && scene.wire.len() < 64 {
        match script.byte() % 12 {
            0 | 1 => scene.dial(),
            2..=4 => {
                let from = Route::to(([127, 0, 0, 1], script.pick(&[1, 1, 1, 2])).into());
                let datagram = scene.datagram(script);
                scene.tell_server(&datagram, from);
            }
            5..=7 => {
                let datagram = scene.datagram(script);
                scene.tell_client(&datagram);
            }
            8 | 9 => scene.exchange(),
            10 => scene.pass(script.pause() * 10),
            _ => scene.at.closed = script.pick(&[None, Some(Refusal::Full), Some(Refusal::Busy)]),
        }
    }
});

impl Scene {
    fn new(script: &mut Script<'_>) -> Scene {
        let (key, public, ticket_key) = &*KEYS;
        let mut entropy = Entropy::Seeded(fastrand::Rng::with_seed(1));
        let audience = script.pick(&["fleet", "fleet", ""]);
        let listener_config = ListenerConfig {
            cookies: CookieKey::new(&mut entropy),
            key: key.clone(),
            ticket_keys: vec![ticket_key.clone()],
            audience: audience.into(),
            tickets_required: Some(script.flag()),
            interval: Duration::from_millis(1),
            max_waiting: MAX_WAITING,
            resets: Resets::new(Some(key), &[], 1),
        };
        let kind = script.byte() % 3;
        let credentials = Credentials {
            pass: (kind == 1).then(|| pass(script)),
            pinned: (kind == 2).then_some(*public),
        };
        Scene {
            dialer: Some(Dialer::new(
                credentials,
                Time::ZERO,
                Duration::from_secs(99),
                &mut entropy,
            )),
            protocol: protocol(script),
            thread: ThreadState::new(0, 0, entropy),
            at: Conditions { now: Time::ZERO, unix_seconds: 0, closed: None },
            listener: Listener::new(listener_config),
            half_open: Vec::new(),
            verifies: kind != 0,
            wire: Vec::new(),
            resets: Vec::new(),
            spent: false,
            audience,
        }
    }

    /// One of the last datagrams, as it was or altered; or bytes of the fuzzer's own.
    fn datagram(&self, script: &mut Script<'_>) -> Vec<u8> {
        let choice = script.byte();
        let earlier = self.wire.iter().rev().nth(usize::from(choice >> 4));
        let mut datagram = earlier.cloned().unwrap_or_else(|| script.bytes().to_vec());
        if choice & 3 == 3 {
            let start = script.up_to(datagram.len());
            datagram[start..].iter_mut().zip(script.bytes()).for_each(|(byte, new)| *byte = *new);
        }
        if choice & 12 == 12 {
            datagram.resize(script.up_to(1500), 0);
        }
        datagram
    }

    fn pass(&mut self, time: Duration) {
        self.at.now += time;
        self.at.unix_seconds = (self.at.now - Time::ZERO).as_secs();
        self.listener.forget(self.at);
    }

    fn dial(&mut self) {
        let (mut out, now) = (Vec::new(), self.at.now);
        if self.dialer.as_mut().is_some_and(|dialer| dialer.transmit(&mut out, now, &self.protocol))
        {
            assert!(out.len() <= self.protocol.parameters.max_datagram.into());
            assert!(Handshake::read(&out).is_some());
            self.wire.push(out);
        }
    }

    fn tell_server(&mut self, datagram: &[u8], from: Route) {
        let header = Header::read(datagram);
        let Some(handshake) = Handshake::read(datagram) else {
            return header.into_iter().for_each(|header| self.reset(header, datagram, from));
        };
        assert!(header.is_none() && !datagram.starts_with(&[0xff, 0xff]));
        Listener::affinity(&handshake);
        let (mut out, size) = (Vec::new(), datagram.len());
        match self.listener.receive(&handshake, datagram, from, self.at, &self.protocol) {
            Reaction::Reply(step) => {
                let request = RequestHash::of(datagram);
                Handshake { nonce: handshake.nonce, step }.write_answer(&mut out, &request);
                assert_eq!(request.is_answered_by(&out), Some(true));
            }
            Reaction::Repeat(id) if self.half_open[id as usize].answers(&handshake, size) => {
                assert_eq!(self.half_open[id as usize].route, from);
                self.half_open[id as usize].write_accept(&mut out);
            }
            _ => return assert!(self.listener.waiting() <= MAX_WAITING),
        }
        assert!(out.len() <= size, "an answer is longer than its question");
        self.wire.push(out);
    }

    fn reset(&mut self, header: Header, datagram: &[u8], from: Route) {
        let (resets, id) = (self.listener.resets().unwrap(), header.connection);
        let Some(reset) = resets.answer(id, datagram, from.remote, self.at.now) else { return };
        assert!(reset.len() < datagram.len(), "a reset is not shorter than its cause");
        assert!(resets.token(id).verifies(&reset, &[echo(datagram)]));
        assert!(!resets.token(id ^ 1).verifies(&reset, &[echo(datagram)]));
        self.resets.push(reset.to_vec());
        self.wire.push(reset.to_vec());
    }

    fn exchange(&mut self) {
        let (id, mut out) = (self.half_open.len() as u32, Vec::new());
        let Ok(half_open) =
            self.listener.exchange(id, self.at.now, &self.protocol, &mut self.thread)
        else {
            return;
        };
        if let Some(ticket) = &half_open.established.ticket {
            assert_eq!((ticket.account(), ticket.audience()), (ACCOUNT, self.audience));
            assert!(ticket.expires() > UNIX_EPOCH);
            let spent = self.listener.spend(&half_open, self.at).is_ok();
            assert!(!(spent && self.spent), "a ticket was spent twice");
            self.spent |= spent;
        }
        half_open.write_accept(&mut out);
        self.wire.push(out);
        self.half_open.push(half_open);
    }

    fn tell_client(&mut self, datagram: &[u8]) {
        // Whatever it claims to answer, only a reset that the server made may pass.
        let claimed = datagram.get(1..7).map(echo);
        if self.listener.resets().unwrap().token(0).verifies(datagram, claimed.as_slice()) {
            assert!(self.resets.iter().any(|reset| reset == datagram));
        }
        let Some(dialer) = &mut self.dialer else { return };
        let outcome =
            dialer.receive(datagram, self.at.now, &self.protocol, &mut self.thread.entropy);
        self.dialer.take_if(|_| outcome.is_some());
        if let Some(Ok(ours)) = outcome.filter(|_| self.verifies) {
            let Established { sending, receiving, max_datagram, .. } =
                &self.half_open[ours.connection as usize].established;
            assert!(ours.sending == *receiving && ours.receiving == *sending);
            assert_eq!(ours.max_datagram, *max_datagram);
            let token = self.listener.resets().unwrap().token(ours.connection);
            let expected = self.protocol.parameters.capabilities.reset.map(|_| Some(token));
            assert_eq!(ours.peer.capabilities.reset, expected);
        }
    }
}
