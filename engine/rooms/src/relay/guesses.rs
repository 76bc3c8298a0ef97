//! Limits wrong join codes, on the thread that steps the relay.
//!
//! Each account or address has a rate limit of its own, so that nobody is refused for the mistakes of
//! others. Only when thousands are in use do further guessers share a fixed number more. That bounds
//! the memory, and also the guesses of somebody with any number of addresses: 8,192 in five seconds,
//! against 45 bits.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use drumfire_proto::fairness::TokenBucket;
use drumfire_proto::time::Time;

use super::admission::{Applicant, Identity};

/// So many buckets are somebody's own, and so many more are shared.
const BUCKETS: usize = 4096;
/// Each bucket takes twenty wrong codes at once, and then one in each interval.
const INTERVAL: Duration = Duration::from_secs(5);
const BURST: Duration = Duration::from_secs(19 * 5);
const REMEMBERED_CODES: usize = 16_384;

#[derive(Debug, Default)]
pub struct Guesses {
    own: HashMap<Identity, TokenBucket>,
    shared: Vec<TokenBucket>,
    /// Keyed at random, so that nobody can aim at another's bucket.
    spread: RandomState,
    next_sweep: Time,
    /// The latest wrong codes. To try one again is no guess, since it teaches nothing.
    known_wrong: HashSet<String>,
    by_age: VecDeque<String>,
}

/// One IPv6 subscriber may have a whole /48.
fn guesser(applicant: &Applicant) -> Identity {
    applicant.identity(48)
}

impl Guesses {
    pub fn new() -> Guesses {
        Guesses { shared: vec![TokenBucket::default(); BUCKETS], ..Guesses::default() }
    }

    /// If not, a right code must be refused too, or the refusals would tell the two apart.
    pub fn allows(&mut self, applicant: &Applicant, now: Time) -> bool {
        if now >= self.next_sweep {
            self.own.retain(|_, bucket| bucket.ready_at(Duration::ZERO) > now);
            self.next_sweep = now + INTERVAL;
        }
        let is_new = self.own.len() < BUCKETS && !self.own.contains_key(&guesser(applicant));
        is_new
            || self.known_wrong.contains(&applicant.asked.room)
            || self.bucket(applicant).ready_at(BURST) <= now
    }

    pub fn missed(&mut self, applicant: &Applicant, now: Time) {
        let code = &applicant.asked.room;
        if !self.known_wrong.insert(code.clone()) {
            return;
        }
        self.by_age.push_back(code.clone());
        if self.by_age.len() > REMEMBERED_CODES {
            self.by_age.pop_front().map(|oldest| self.known_wrong.remove(&oldest));
        }
        self.bucket(applicant).spend(INTERVAL, now);
    }

    fn bucket(&mut self, applicant: &Applicant) -> &mut TokenBucket {
        let guesser = guesser(applicant);
        if self.own.len() < BUCKETS || self.own.contains_key(&guesser) {
            return self.own.entry(guesser).or_default();
        }
        &mut self.shared[self.spread.hash_one(guesser) as usize % BUCKETS]
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use drumfire_proto::rooms::format::{Application, code_text};

    use super::*;

    #[test]
    fn any_number_of_addresses_together_get_a_bounded_number_of_guesses() {
        let (mut guesses, mut made) = (Guesses::new(), 0);
        for attempt in 0..600_000 {
            let now = Time::ZERO + Duration::from_micros(100) * attempt;
            let asked = Application { room: code_text(attempt.into()), ..Application::default() };
            let address = Ipv4Addr::from_bits(attempt).into();
            let applicant = Applicant { asked, account: None, address, ticket_room: None };
            if guesses.allows(&applicant, now) {
                guesses.missed(&applicant, now);
                made += 1;
            }
        }
        // The shared buckets' bursts, and a minute's intervals for all.
        assert!((BUCKETS * 20..=BUCKETS * (20 + 2 * 12)).contains(&made), "{made}");
        assert!(guesses.own.len() <= BUCKETS && guesses.known_wrong.len() <= REMEMBERED_CODES);
    }
}
