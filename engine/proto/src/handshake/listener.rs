//! The server's side of the handshake, one per shard, and where a join is refused. It keeps nothing
//! for an address that has not proved itself, answers no datagram with a longer one, and never
//! resends.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use super::Established;
use super::cookie::{CookieKey, LIFETIME};
use super::noise::{self, Proof};
use super::queue::HandshakeQueue;
use super::reset::Resets;
use crate::context::{ProtocolConfig, ThreadState};
use crate::counters::Counter;
use crate::credentials::secrets::ServerKey;
use crate::credentials::ticket::{self, Serial, Ticket, TicketKey};
use crate::entropy::Entropy;
use crate::fairness::TokenBucket;
use crate::keys::Secret;
use crate::pauses::Pauses;
use crate::player::Route;
use crate::reason::Refusal;
use crate::time::Time;
use crate::wire::bytes::Reader;
use crate::wire::capabilities::Capabilities;
use crate::wire::handshake::{
    Cookie, Handshake, Identity, Nonce, RequestHash, Step, TransportParameters, prologue,
};

/// Past this many unexpired spent tickets on one shard, further ones are refused as busy.
const MAX_SPENT: usize = 1 << 20;
/// Key exchanges that may be saved up, so that a few players joining together wait for nothing.
const BURST: u32 = 4;

/// Whom a server lets in. All its shards have the same.
#[derive(Clone, Debug)]
pub struct ListenerConfig {
    pub cookies: CookieKey,
    pub key: ServerKey,
    pub ticket_keys: Vec<TicketKey>,
    pub audience: String,
    /// `None` requires them from the first key on.
    pub tickets_required: Option<bool>,
    /// One shard's limit on handshakes: the time between key exchanges, and how many may wait for
    /// theirs.
    pub interval: Duration,
    pub max_waiting: usize,
    pub resets: Option<Resets>,
}

/// The state of the world outside the protocol.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub now: Time,
    pub unix_seconds: u64,
    /// Why nobody is let in just now.
    pub closed: Option<Refusal>,
}

#[derive(Debug)]
pub struct Listener {
    config: ListenerConfig,
    queue: HandshakeQueue<Candidate>,
    exchanges: TokenBucket,
    /// The initiates of the last cookie lifetime, with the connection each was given.
    seen: HashMap<Cookie, Option<u32>>,
    seen_order: VecDeque<(Time, Cookie)>,
    /// Spent tickets, by expiry in Unix seconds. A serial has only one expiry, since both are
    /// sealed.
    spent: BTreeSet<(u64, Serial)>,
    /// The latest expiry of a spent ticket that was forgotten. Tickets up to it stay expired even
    /// if the wall clock is set back, or they could be spent again.
    forgotten_to: u64,
}

/// An initiate from a proven address that waits for its key exchange.
struct Candidate {
    route: Route,
    nonce: Nonce,
    cookie: Cookie,
    size: usize,
    prologue: Vec<u8>,
    noise: Vec<u8>,
    ticket: Option<(Ticket, Secret, Serial)>,
    /// With a ticket, which the exchange may yet refuse.
    request: Option<RequestHash>,
}

redacted_debug!(Candidate, route);

/// A finished key exchange that no data has confirmed yet.
#[derive(Debug)]
pub struct HalfOpen {
    pub established: Established,
    pub route: Route,
    cookie: Cookie,
    nonce: Nonce,
    noise: Vec<u8>,
    serial: Option<Serial>,
    pauses: Pauses,
}

impl HalfOpen {
    /// When to give it up: at `expiry`, or later if the server has been paused.
    pub fn deadline(&mut self, expiry: Time, now: Time) -> Time {
        let due = self.pauses.handshake_deadline(expiry);
        self.pauses.note_timer(due, now);
        self.pauses.handshake_deadline(expiry)
    }

    /// Appends the accept, at full size to try the path in this direction too.
    pub fn write_accept(&self, out: &mut Vec<u8>) {
        let step = Step::Accept { noise: &self.noise };
        Handshake { nonce: self.nonce, step }.write(out, self.established.max_datagram.into());
    }

    /// Whether the accept answers this repeat of its initiate.
    pub fn answers(&self, initiate: &Handshake<'_>, size: usize) -> bool {
        let same = matches!(initiate.step, Step::Initiate { cookie, .. } if cookie == self.cookie);
        same && size >= self.established.max_datagram.into()
    }
}

/// A ticket's expiry and serial.
#[derive(Debug)]
pub struct SpentTicket(u64, Serial);

/// What became of a handshake datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Reply(Step<'static>),
    /// It repeats the initiate that was given this connection id.
    Repeat(u32),
    Queued,
    /// It repeats an initiate that still waits for its key exchange.
    StillQueued,
    Dropped(Counter),
}

impl Listener {
    pub fn new(config: ListenerConfig) -> Listener {
        let (seen, seen_order, spent) = Default::default();
        Listener {
            queue: HandshakeQueue::new(config.max_waiting),
            config,
            exchanges: TokenBucket::default(),
            seen,
            seen_order,
            spent,
            forgotten_to: 0,
        }
    }

    /// Spent tickets stay spent, whichever keys come and go.
    pub fn set_ticket_keys(&mut self, keys: Vec<TicketKey>) {
        // Taking the last key away must not open the server to everybody.
        if self.requires_tickets() {
            self.config.tickets_required = Some(true);
        }
        self.config.ticket_keys = keys;
    }

    fn requires_tickets(&self) -> bool {
        self.config.tickets_required.unwrap_or(!self.config.ticket_keys.is_empty())
    }

    pub fn resets(&mut self) -> Option<&mut Resets> {
        self.config.resets.as_mut()
    }

    /// A number that is the same for every datagram of one handshake, and for every handshake with
    /// one ticket. Picking the shard by it lets each shard keep its spent tickets alone.
    pub fn affinity(handshake: &Handshake<'_>) -> usize {
        let ticket = match handshake.step {
            Step::Initiate { ticket, .. } => ticket::serial(ticket),
            _ => None,
        };
        let random: &[u8] = ticket.as_ref().map_or(&handshake.nonce, |serial| serial);
        u16::from_le_bytes([random[0], random[1]]).into()
    }

    pub fn receive(
        &mut self,
        handshake: &Handshake<'_>,
        datagram: &[u8],
        route: Route,
        at: Conditions,
        protocol: &ProtocolConfig,
    ) -> Reaction {
        let refuse = |refusal| Reaction::Reply(Step::Refuse(refusal));
        match handshake.step {
            Step::ForeignHello => refuse(Refusal::WireVersion),
            Step::Hello { identity, ticketed } => {
                match self.check(identity, ticketed, at, protocol) {
                    Ok(()) => Reaction::Reply(Step::Cookie {
                        cookie: self.config.cookies.make(route.remote, &handshake.nonce, at.now),
                        max_datagram: protocol.parameters.max_datagram,
                    }),
                    Err(refusal) => refuse(refusal),
                }
            }
            Step::Initiate { identity, cookie, ticket, noise } => {
                if !self.config.cookies.verifies(&cookie, route.remote, &handshake.nonce, at.now) {
                    return Reaction::Dropped(Counter::DroppedCookie);
                }
                if let Some(given) = self.seen.get(&cookie) {
                    return given.map_or(Reaction::StillQueued, Reaction::Repeat);
                }
                let checked = self.check(identity, !ticket.is_empty(), at, protocol);
                match checked.and_then(|()| self.check_ticket(ticket, at)) {
                    Ok(_) if !self.queue.has_room_for(route.remote.ip()) => refuse(Refusal::Busy),
                    Ok(opened) => {
                        let (nonce, noise) = (handshake.nonce, noise.to_vec());
                        let prologue = prologue(nonce, identity, cookie, ticket);
                        self.seen.insert(cookie, None);
                        let candidate = Candidate {
                            route,
                            nonce,
                            cookie,
                            size: datagram.len(),
                            prologue,
                            noise,
                            request: opened.is_some().then(|| RequestHash::of(datagram)),
                            ticket: opened,
                        };
                        self.queue.push(route.remote.ip(), candidate);
                        Reaction::Queued
                    }
                    Err(refusal) => refuse(refusal),
                }
            }
            _ => Reaction::Dropped(Counter::DroppedMalformed),
        }
    }

    fn check(
        &self,
        theirs: Identity,
        ticketed: bool,
        at: Conditions,
        protocol: &ProtocolConfig,
    ) -> Result<(), Refusal> {
        let ours = protocol.identity;
        let faults = [
            (theirs.game != ours.game, Refusal::Game),
            (theirs.game_version != ours.game_version, Refusal::GameVersion),
            (theirs.channels != ours.channels, Refusal::Channels),
            (self.requires_tickets() && !ticketed, Refusal::TicketRequired),
        ];
        faults
            .into_iter()
            .find_map(|(fault, refusal)| fault.then_some(refusal))
            .or(at.closed)
            .map_or(Ok(()), Err)
    }

    fn check_ticket(
        &self,
        sealed: &[u8],
        at: Conditions,
    ) -> Result<Option<(Ticket, Secret, Serial)>, Refusal> {
        if sealed.is_empty() {
            return Ok(None);
        }
        let opened = self.config.ticket_keys.iter().find_map(|key| key.open(sealed));
        let ((ticket, secret), serial) =
            opened.zip(ticket::serial(sealed)).ok_or(Refusal::TicketInvalid)?;
        if ticket.audience() != self.config.audience {
            return Err(Refusal::TicketAudience);
        }
        self.check_unspent(&ticket, serial, at)?;
        Ok(Some((ticket, secret, serial)))
    }

    /// The account of an initiate's ticket, if that opens, to say whom a refusal met.
    pub fn account_of(&self, handshake: &Handshake<'_>) -> Option<u64> {
        let Step::Initiate { ticket, .. } = handshake.step else { return None };
        let opened = self.config.ticket_keys.iter().find_map(|key| key.open(ticket));
        opened.map(|(ticket, _)| ticket.account())
    }

    fn check_unspent(
        &self,
        ticket: &Ticket,
        serial: Serial,
        at: Conditions,
    ) -> Result<(), Refusal> {
        if at.unix_seconds.max(self.forgotten_to) >= ticket.expires {
            Err(Refusal::TicketExpired)
        } else if self.spent.contains(&(ticket.expires, serial)) {
            Err(Refusal::TicketUsed)
        } else if self.spent.len() >= MAX_SPENT {
            Err(Refusal::Busy)
        } else {
            Ok(())
        }
    }

    /// When the next key exchange may run.
    pub fn deadline(&self) -> Time {
        let burst = self.config.interval * BURST;
        if self.waiting() == 0 { Time::NEVER } else { self.exchanges.ready_at(burst) }
    }

    /// Runs the key exchange that has waited longest, for a connection of this id. If it fails because
    /// the client lacks its ticket's secret, returns whom to tell.
    pub fn exchange(
        &mut self,
        connection: u32,
        now: Time,
        protocol: &ProtocolConfig,
        thread: &mut ThreadState,
    ) -> Result<HalfOpen, Option<(Route, Nonce, RequestHash)>> {
        let candidate = self.queue.pop().ok_or(None)?;
        self.exchanges.spend(self.config.interval, now);
        thread.counters[Counter::Handshakes] += 1;
        let (route, nonce, cookie) = (candidate.route, candidate.nonce, candidate.cookie);
        let request = candidate.request;
        if let Some(half_open) = self.respond(candidate, connection, protocol, &mut thread.entropy)
        {
            self.seen.insert(cookie, Some(connection));
            self.seen_order.push_back((now + LIFETIME, cookie));
            return Ok(half_open);
        }
        // The cookie stays usable, so that a damaged copy cannot block the real initiate.
        self.seen.remove(&cookie);
        thread.counters[Counter::DroppedForged] += 1;
        Err(request.map(|request| (route, nonce, request)))
    }

    fn respond(
        &self,
        candidate: Candidate,
        connection: u32,
        protocol: &ProtocolConfig,
        entropy: &mut Entropy,
    ) -> Option<HalfOpen> {
        let Candidate { route, nonce, cookie, size, prologue, noise, ticket, .. } = candidate;
        let proof = match &ticket {
            Some((_, secret, _)) => Proof::TicketSecret(secret),
            None => Proof::ServerKey(&self.config.key.0),
        };
        let mut state = noise::begin(false, proof, &prologue, entropy);
        let peer = TransportParameters::read(&mut Reader(&noise::read(&mut state, &noise)?))?;
        let max_datagram = peer.max_datagram.min(protocol.parameters.max_datagram);
        let mut payload = connection.to_be_bytes().to_vec();
        let capabilities = self.capabilities(&peer.capabilities, connection, protocol);
        TransportParameters { max_datagram, capabilities, ..protocol.parameters }
            .write(&mut payload);
        let noise = (size >= max_datagram.into()).then(|| noise::write(&mut state, &payload))??;
        let (receiving, sending) = noise::split(&mut state);
        let (ticket, serial) = ticket.map(|(ticket, _, serial)| (ticket, serial)).unzip();
        let established =
            Established { connection, sending, receiving, peer, max_datagram, ticket };
        Some(HalfOpen {
            established,
            route,
            cookie,
            nonce,
            noise,
            serial,
            pauses: Pauses::default(),
        })
    }

    /// Those of the client's capabilities that this server has too.
    fn capabilities(
        &self,
        offered: &Capabilities,
        connection: u32,
        protocol: &ProtocolConfig,
    ) -> Capabilities {
        let resets = offered.reset.and(self.config.resets.as_ref());
        let ours = &protocol.parameters.capabilities;
        Capabilities {
            reset: resets.map(|resets| Some(resets.token(connection))),
            path_size: offered.path_size.and(ours.path_size),
            parity: offered.parity && ours.parity,
            announcements: offered.announcements,
            abandonment: offered.abandonment && ours.abandonment,
            timestamps: offered.timestamps && ours.timestamps,
        }
    }

    /// Spends the ticket of a connection that has just sent authentic data, which an onlooker with
    /// a copy of the ticket cannot do.
    pub fn spend(
        &mut self,
        half_open: &HalfOpen,
        at: Conditions,
    ) -> Result<Option<SpentTicket>, Refusal> {
        let Some((ticket, serial)) = half_open.established.ticket.as_ref().zip(half_open.serial)
        else {
            return Ok(None);
        };
        self.check_unspent(ticket, serial, at)?;
        self.spent.insert((ticket.expires, serial));
        Ok(Some(SpentTicket(ticket.expires, serial)))
    }

    /// Makes a ticket good again, whose holder found the server full or draining.
    pub fn refund(&mut self, SpentTicket(expires, serial): SpentTicket) {
        self.spent.remove(&(expires, serial));
    }

    /// How many initiates wait for their key exchange.
    pub fn waiting(&self) -> usize {
        self.queue.waiting()
    }

    /// Forgets the cookies and the tickets that have expired.
    pub fn forget(&mut self, at: Conditions) {
        while let Some(&(_, cookie)) =
            self.seen_order.front().filter(|(expiry, _)| *expiry <= at.now)
        {
            self.seen.remove(&cookie);
            self.seen_order.pop_front();
        }
        if self.seen.is_empty() {
            self.seen = HashMap::new();
            self.seen_order = VecDeque::new();
        }
        while let Some(&(expiry, _)) = self.spent.first()
            && expiry <= at.unix_seconds
        {
            self.forgotten_to = expiry;
            self.spent.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    fn listener() -> Listener {
        Listener::new(ListenerConfig {
            cookies: CookieKey::new(&mut Entropy::System),
            key: ServerKey::generate(),
            ticket_keys: Vec::new(),
            audience: String::new(),
            tickets_required: Some(true),
            interval: Duration::ZERO,
            max_waiting: 1,
            resets: None,
        })
    }

    fn at(unix_seconds: u64) -> Conditions {
        Conditions { now: Time::ZERO, unix_seconds, closed: None }
    }

    fn check(listener: &Listener, expires: u64) -> Result<(), Refusal> {
        let ticket = Ticket::new(1, "", UNIX_EPOCH + Duration::from_secs(expires));
        listener.check_unspent(&ticket, [7; 12], at(50))
    }

    #[test]
    fn a_full_table_of_spent_tickets_refuses_more_until_some_expire() {
        let mut listener = listener();
        listener.spent = (100..).take(MAX_SPENT).map(|expires| (expires, [8; 12])).collect();
        assert_eq!(check(&listener, 200), Err(Refusal::Busy));
        listener.forget(at(100));
        assert_eq!(check(&listener, 200), Ok(()));
    }

    #[test]
    fn a_spent_ticket_stays_refused_when_the_clock_is_set_back() {
        let mut listener = listener();
        listener.spent.insert((100, [7; 12]));
        assert_eq!(check(&listener, 100), Err(Refusal::TicketUsed));
        listener.forget(at(1_000_000));
        assert_eq!(check(&listener, 100), Err(Refusal::TicketExpired));
        assert_eq!(check(&listener, 101), Ok(()), "a clock that ran ahead must not refuse all");
    }
}
