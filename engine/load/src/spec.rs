//! What a run plays. All the parts of a run on many machines have the same.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub const MAX_PLAYERS: usize = 1_000_000;
pub const MIN_DURATION: Duration = Duration::from_millis(100);
pub const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);
pub const MAX_PARTS: usize = 4096;
pub const MAX_LINKS: usize = 16;
/// Nobody leaves this close to the end, since the next player would hardly play.
const LEAST_SESSION: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub scenario: String,
    pub relayed: bool,
    /// Over all parts.
    pub players: usize,
    pub duration: Duration,
    pub tick_rate: Option<u32>,
    /// At least one. Their shares add up to 1.
    pub links: Vec<Link>,
    /// The mean time that a player stays, if they come and go.
    pub session: Option<Duration>,
    /// When play starts, in Unix time, if that was agreed.
    pub start_at: Option<Duration>,
    pub parts: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub share: f64,
    /// As the setting `link.simulate` has it.
    pub text: String,
    /// As the user wrote it.
    #[serde(default)]
    pub name: Option<String>,
    /// The share of datagrams that it loses or damages, in its worse direction.
    pub loss: f64,
}

impl Link {
    fn identity(&self) -> (f64, &str) {
        (self.share, &self.text)
    }

    /// What people are shown.
    pub fn label(&self) -> &str {
        if self.text == "off" { "unimpaired" } else { self.name.as_ref().unwrap_or(&self.text) }
    }
}

impl Spec {
    /// How many players each link has, which is its share to the nearest player.
    pub fn players_by_link(&self) -> Vec<usize> {
        let (mut share, mut given) = (0.0, 0);
        let count = |link: &Link| {
            share += link.share;
            let upto = ((share * self.players as f64).round() as usize).clamp(given, self.players);
            upto - std::mem::replace(&mut given, upto)
        };
        self.links.iter().map(count).collect()
    }

    /// Each player's link, by their number. The shuffle keeps a link from having one part of the
    /// tick or one thread to itself, and its seed gives every part the same answer.
    pub fn deal_links(&self) -> Vec<u8> {
        let counts = (0..).zip(self.players_by_link());
        let mut links: Vec<u8> = counts.flat_map(|(link, count)| vec![link; count]).collect();
        links.resize(self.players, 0);
        fastrand::Rng::with_seed(1).shuffle(&mut links);
        links
    }

    /// The time that a player plays who is ready at `now`, or none if the run's `window` is over.
    /// The first players are taken to be partway through their sessions, so that they do not all
    /// leave together.
    pub fn stay(
        &self,
        window: &Range<Instant>,
        now: Instant,
        first: bool,
    ) -> Option<Range<Instant>> {
        let start = if first { window.start } else { window.start.max(now) };
        let share = (0.5 + fastrand::f64()) * if first { fastrand::f64() } else { 1.0 };
        let end = self.session.map(|mean| start + mean.mul_f64(share));
        let end = end.filter(|end| *end + LEAST_SESSION < window.end).unwrap_or(window.end);
        (start < window.end).then_some(start..end)
    }

    /// What differs from another part's, in words, if anything does.
    pub fn difference(&self, other: &Spec) -> Option<&'static str> {
        let fields = [
            ("scenario", (&self.scenario, self.relayed) == (&other.scenario, other.relayed)),
            ("--players", self.players == other.players),
            ("--seconds", self.duration == other.duration),
            ("--tick-rate", self.tick_rate == other.tick_rate),
            (
                "--link or --mix",
                self.links.iter().map(Link::identity).eq(other.links.iter().map(Link::identity)),
            ),
            ("--session", self.session == other.session),
            ("--start-at", self.start_at == other.start_at),
            ("number of parts", self.parts == other.parts),
        ];
        fields.into_iter().find_map(|(name, same)| (!same).then_some(name))
    }
}

/// The server under load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A process of our own on loopback, new for each run.
    Own,
    Given {
        address: SocketAddr,
        metrics: Option<SocketAddr>,
    },
}
