//! Where a connection's datagrams go. It follows a player to a new address only once they have
//! answered a challenge there, so that nobody can turn the server's traffic on a third party.

use std::time::Duration;

use crate::entropy::Entropy;
use crate::player::Route;
use crate::time::Time;
use crate::wire::header::OVERHEAD;

const CHALLENGE_LEN: usize = OVERHEAD + 9;
const CHALLENGE_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub struct Path {
    pub route: Route,
    candidate: Option<Box<Candidate>>,
    /// A challenge of the peer's that we have yet to answer.
    pub response: Option<u64>,
}

#[derive(Debug)]
struct Candidate {
    route: Route,
    token: u64,
    /// Bytes received from the address and not yet spent on it.
    credit: usize,
    next_challenge: Time,
    due: bool,
}

impl Path {
    pub fn new(route: Route) -> Path {
        Path { route, candidate: None, response: None }
    }

    /// Notes an authentic datagram that is the newest yet.
    #[inline]
    pub fn heard(&mut self, route: Route, size: usize, now: Time, entropy: &mut Entropy) {
        // A connection lasts as long as its tunnel, so it neither leaves one nor enters one.
        if route == self.route || route.tunnel != self.route.tunnel {
            return;
        }
        let known = self.candidate.take().filter(|candidate| candidate.route == route);
        let candidate = self.candidate.insert(known.unwrap_or_else(|| {
            Box::new(Candidate {
                route,
                token: entropy.u64(),
                credit: 0,
                next_challenge: now,
                due: false,
            })
        }));
        candidate.credit = candidate.credit.saturating_add(size);
        candidate.due = candidate.credit >= CHALLENGE_LEN && now >= candidate.next_challenge;
    }

    /// Whether neither a challenge nor an answer to one may be due.
    pub fn is_settled(&self) -> bool {
        self.candidate.is_none() && self.response.is_none()
    }

    /// The challenge to send now, if any.
    #[inline]
    pub fn take_challenge(&mut self, now: Time) -> Option<(Route, u64)> {
        let candidate = self.candidate.as_mut().filter(|candidate| candidate.due)?;
        candidate.credit -= CHALLENGE_LEN;
        candidate.due = false;
        candidate.next_challenge = now + CHALLENGE_INTERVAL;
        Some((candidate.route, candidate.token))
    }

    /// Moves if the answer proves the candidate, and then returns the old route.
    pub fn answered(&mut self, route: Route, token: u64) -> Option<Route> {
        self.candidate.take_if(|candidate| candidate.route == route && candidate.token == token)?;
        Some(std::mem::replace(&mut self.route, route))
    }
}
