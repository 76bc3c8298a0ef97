//! The client's side of the handshake. Only the client ever resends.

use std::time::Duration;

use snow::HandshakeState;

use super::noise::{self, Proof};
use super::{Established, cookie};
use crate::context::ProtocolConfig;
use crate::credentials::secrets::PublicKey;
use crate::credentials::ticket::Pass;
use crate::digest::equal;
use crate::entropy::Entropy;
use crate::pauses::Pauses;
use crate::reason::{Reason, Refusal};
use crate::time::{Time, nanos};
use crate::wire::MIN_DATAGRAM;
use crate::wire::bytes::Reader;
use crate::wire::handshake::{
    Cookie, HELLO_LEN, Handshake, Nonce, RequestHash, Step, TransportParameters, prologue,
};

const RESEND: Duration = Duration::from_millis(200);
/// A client that is told to wait does so for about twice as long each time, up to this.
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);
/// Every so many unanswered initiates a hello goes too, to learn whether small datagrams get through.
const INITIATES_PER_HELLO: u32 = 4;
/// A refusal without a check may answer a damaged request, so it counts only when so many requests
/// in a row have had it.
const UNCHECKED_REFUSALS: u8 = 3;

/// What a client brings to the handshake.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub pass: Option<Pass>,
    pub pinned: Option<PublicKey>,
}

#[derive(Debug)]
pub struct Dialer {
    credentials: Credentials,
    nonce: Nonce,
    exchange: Option<Exchange>,
    /// The exchange that gave way to one with a new cookie. On a slow path its accept may yet come.
    earlier: Option<Box<Exchange>>,
    next_send: Time,
    sends: u32,
    began: Time,
    /// How long the first cookie took, which is at least a round trip.
    first_answer: Duration,
    /// The last refusal without a check, and how many requests in a row have had it.
    unchecked: Option<(Refusal, u8)>,
    /// Whether a request has left since the last refusal. If not, another is only a copy.
    asked_again: bool,
    backoff: Duration,
    /// How long the server may leave it without progress or a word to wait.
    timeout: Duration,
    give_up: Time,
    pauses: Pauses,
    /// What the evidence so far says, should the deadline pass.
    failure: Reason,
}

#[derive(Debug)]
struct Exchange {
    noise: HandshakeState,
    cookie: Cookie,
    /// Padded to the datagram limit, so that the handshake tries the path at full size.
    initiate: Vec<u8>,
    began: Time,
}

impl Dialer {
    pub fn new(
        credentials: Credentials,
        now: Time,
        timeout: Duration,
        entropy: &mut Entropy,
    ) -> Dialer {
        let (nonce, give_up, failure) = (entropy.bytes(), now + timeout, Reason::Unreachable);
        Dialer {
            credentials,
            nonce,
            exchange: None,
            earlier: None,
            next_send: now,
            sends: 0,
            began: now,
            first_answer: Duration::ZERO,
            unchecked: None,
            asked_again: false,
            backoff: RESEND,
            timeout,
            give_up,
            pauses: Pauses::default(),
            failure,
        }
    }

    pub fn nonce(&self) -> Nonce {
        self.nonce
    }

    /// Whether a server is there.
    pub fn is_answered(&self) -> bool {
        self.exchange.is_some() || self.unchecked.is_some() || self.backoff > RESEND
    }

    pub fn deadline(&self) -> Time {
        self.next_send.min(self.give_up)
    }

    /// Why the handshake failed, once it is too late for it.
    pub fn failure(&mut self, now: Time) -> Option<Reason> {
        self.pauses.note_timer(self.deadline(), now);
        self.give_up = self.pauses.handshake_deadline(self.give_up);
        let refusal = self.unchecked.map(|(refusal, _)| Reason::Refused(refusal));
        (now >= self.give_up).then(|| refusal.unwrap_or_else(|| self.failure.clone()))
    }

    /// Appends a datagram to `out` if one is due.
    pub fn transmit(&mut self, out: &mut Vec<u8>, now: Time, protocol: &ProtocolConfig) -> bool {
        if now < self.next_send {
            return false;
        }
        let is_stale = |exchange: &mut Exchange| now - exchange.began > cookie::LIFETIME * 2 / 3;
        if self.exchange.take_if(is_stale).is_some() {
            self.earlier = None;
        }
        self.next_send = now + RESEND;
        self.sends += 1;
        self.asked_again = true;
        match &self.exchange {
            Some(exchange) if !self.sends.is_multiple_of(INITIATES_PER_HELLO + 1) => {
                out.extend_from_slice(&exchange.initiate);
            }
            _ => self.write_hello(out, protocol),
        }
        true
    }

    fn write_hello(&self, out: &mut Vec<u8>, protocol: &ProtocolConfig) {
        let ticketed = self.credentials.pass.is_some();
        let step = Step::Hello { identity: protocol.identity, ticketed };
        Handshake { nonce: self.nonce, step }.write(out, HELLO_LEN);
    }

    /// Whether the datagram's check shows it to answer a request as we sent it; `None` without one.
    fn check(&self, datagram: &[u8], protocol: &ProtocolConfig) -> Option<bool> {
        let mut hello = Vec::new();
        self.write_hello(&mut hello, protocol);
        let answers = |request: &[u8]| RequestHash::of(request).is_answered_by(datagram);
        let mut exchanges = self.exchange.iter().chain(self.earlier.as_deref());
        let answers_initiate = |exchange: &Exchange| answers(&exchange.initiate) == Some(true);
        Some(answers(&hello)? || exchanges.any(answers_initiate))
    }

    /// Notes a refusal without a check and asks again at once. Returns whether to believe it.
    fn confirms(&mut self, refusal: Refusal, now: Time) -> bool {
        if !std::mem::take(&mut self.asked_again) {
            return false;
        }
        let same = self.unchecked.filter(|(last, _)| *last == refusal);
        let count = 1 + same.map_or(0, |(_, count)| count);
        // The same request again, and not a hello in place of an initiate.
        self.unchecked = Some((refusal, count));
        self.next_send = now;
        self.sends = 0;
        count >= UNCHECKED_REFUSALS
    }

    /// Waits as a busy server asks, for as long as it goes on asking. The jitter parts the clients of a rush.
    fn back_off(&mut self, now: Time, entropy: &mut Entropy) {
        if !std::mem::take(&mut self.asked_again) {
            return;
        }
        let jitter = Duration::from_nanos(entropy.u64() % nanos(self.backoff));
        self.next_send = now + self.backoff / 2 + jitter;
        self.give_up = self.give_up.max(self.next_send + self.timeout);
        self.backoff = LONGEST_BACKOFF.min(2 * self.backoff);
        self.sends = 0;
        self.failure = Reason::Refused(Refusal::Busy);
        self.unchecked = None;
    }

    /// Takes a datagram, and returns the outcome if it decides one.
    pub fn receive(
        &mut self,
        datagram: &[u8],
        now: Time,
        protocol: &ProtocolConfig,
        entropy: &mut Entropy,
    ) -> Option<Result<Established, Reason>> {
        let answer =
            Handshake::read(datagram).filter(|answer| equal(&answer.nonce, &self.nonce))?;
        let check = self.check(datagram, protocol);
        if check == Some(false) {
            return None;
        }
        match (answer.step, &self.exchange) {
            (Step::Cookie { cookie, max_datagram }, None) => {
                self.first_answer = now - self.began;
                self.initiate(cookie, max_datagram, now, protocol, entropy);
            }
            // Hellos are answered and initiates are not. Either those are too large, or a change of
            // port, a restart of the server or damage on the way has voided the exchange, which a new
            // cookie mends. Only two are kept, so a third waits until the first can have had its accept.
            (Step::Cookie { cookie, max_datagram }, Some(exchange))
                if self.sends > INITIATES_PER_HELLO =>
            {
                self.failure = Reason::DatagramTooLarge { size: exchange.initiate.len() };
                let is_over = |earlier: &Exchange| now - earlier.began > 2 * self.first_answer;
                if cookie != exchange.cookie && self.earlier.as_deref().is_none_or(is_over) {
                    self.initiate(cookie, max_datagram, now, protocol, entropy);
                }
            }
            (Step::Accept { noise }, Some(_)) => return self.finish(noise),
            (Step::Refuse(Refusal::Busy), _) => self.back_off(now, entropy),
            (Step::Refuse(refusal), _) => {
                let is_true = check.is_some() || self.confirms(refusal, now);
                return is_true.then_some(Err(Reason::Refused(refusal)));
            }
            _ => {}
        }
        None
    }

    fn initiate(
        &mut self,
        cookie: Cookie,
        max_datagram: u16,
        now: Time,
        protocol: &ProtocolConfig,
        entropy: &mut Entropy,
    ) {
        let size =
            usize::from(max_datagram.min(protocol.parameters.max_datagram)).max(MIN_DATAGRAM);
        let (pass, identity) = (self.credentials.pass.as_ref(), protocol.identity);
        let ticket = pass.map_or(&[][..], |pass| &pass.sealed);
        let proof = pass.map_or(Proof::Nothing, |pass| Proof::TicketSecret(&pass.secret));
        let mut state =
            noise::begin(true, proof, &prologue(self.nonce, identity, cookie, ticket), entropy);
        let (mut parameters, mut initiate) = (Vec::new(), Vec::new());
        TransportParameters { max_datagram: size as u16, ..protocol.parameters }
            .write(&mut parameters);
        let Some(noise) = &noise::write(&mut state, &parameters) else { return };
        let step = Step::Initiate { identity, cookie, ticket, noise };
        Handshake { nonce: self.nonce, step }.write(&mut initiate, size);
        let exchange = Exchange { noise: state, cookie, initiate, began: now };
        self.earlier = self.exchange.replace(exchange).map(Box::new);
        self.next_send = now;
        self.sends = 0;
        self.unchecked = None;
    }

    fn finish(&mut self, message: &[u8]) -> Option<Result<Established, Reason>> {
        let mut exchanges = self.exchange.iter_mut().chain(self.earlier.as_deref_mut());
        let (payload, exchange) = exchanges
            .find_map(|exchange| Some((noise::read(&mut exchange.noise, message)?, exchange)))?;
        let server_key = exchange.noise.get_remote_static();
        if self.credentials.pinned.is_some_and(|pinned| server_key != Some(&pinned.0)) {
            return Some(Err(Reason::WrongServerKey));
        }
        let mut reader = Reader(&payload);
        let (Some(connection), Some(peer)) = (reader.u32(), TransportParameters::read(&mut reader))
        else {
            return Some(Err(Reason::ProtocolViolation));
        };
        let (sending, receiving) = noise::split(&mut exchange.noise);
        let max_datagram = peer.max_datagram.min(exchange.initiate.len() as u16);
        Some(Ok(Established { connection, sending, receiving, peer, max_datagram, ticket: None }))
    }
}
