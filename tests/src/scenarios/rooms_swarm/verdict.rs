//! What must hold of a whole scenario.

use std::iter::Sum;
use std::time::Duration;

use drumfire::rooms::Dismissal;
use drumfire::simulator::relay_bytes;
use drumfire::{Channel, Reason, Refusal};

use super::super::ms;
use super::Scenario;
use super::player::{Line, Player};

/// No message to a member on a clean link may take this long, unless enough was sent to fill a backlog.
const MAX_DELAY: Duration = ms(100);

/// How often each check had something to check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub deliveries: usize,
    pub deliveries_of_the_departed: usize,
    pub timed_deliveries: usize,
    pub worst_delay: Duration,
    pub returns: usize,
    pub members_who_skipped_writes: usize,
    pub members_too_slow: usize,
    pub refusals: usize,
}

impl Sum for Coverage {
    fn sum<I: Iterator<Item = Coverage>>(all: I) -> Coverage {
        all.fold(Coverage::default(), |a, b| Coverage {
            deliveries: a.deliveries + b.deliveries,
            deliveries_of_the_departed: a.deliveries_of_the_departed + b.deliveries_of_the_departed,
            timed_deliveries: a.timed_deliveries + b.timed_deliveries,
            worst_delay: a.worst_delay.max(b.worst_delay),
            returns: a.returns + b.returns,
            members_who_skipped_writes: a.members_who_skipped_writes + b.members_who_skipped_writes,
            members_too_slow: a.members_too_slow + b.members_too_slow,
            refusals: a.refusals + b.refusals,
        })
    }
}

impl Scenario {
    pub(super) fn check_memory(&self) {
        let stats = self.monitor.stats();
        let engine = ["send_queue_bytes", "stream_bytes", "inbox_bytes"];
        let engine: u64 = engine.map(|name| stats.get(name).unwrap()).iter().sum();
        let used = engine as usize + relay_bytes(&self.monitor);
        assert!(used <= self.limits.memory, "{used} bytes under {:?}", self.limits);
    }

    /// Whether so much was sent that some backlog may really have been full.
    fn may_have_filled_a_backlog(&self) -> bool {
        self.volume > self.limits.backlog.min(self.limits.memory / 16)
    }

    /// A newcomer's picture is read straight from the relay's own.
    pub(super) fn compare_views(&mut self) {
        let newcomers =
            [0, 1].map(|room| (room < self.requests.len()).then(|| self.join(room, Line::Clean)));
        self.settle();
        for (room, newcomer) in newcomers.into_iter().enumerate() {
            let is_here = |who: &usize| self.players[*who].room_number == room;
            let members: Vec<_> = self.running().into_iter().filter(is_here).collect();
            let newcomer = newcomer.filter(|who| members.contains(who));
            let Some(reference) = newcomer.or(members.first().copied()) else { continue };
            let truth = &self.players[reference].view;
            assert_eq!(truth.members.len() - truth.away.len(), members.len());
            assert!(truth.host.is_some_and(|host| !truth.away.contains(&host)));
            for who in members {
                assert!(self.players[who].view == *truth, "{who} and {reference} differ");
            }
        }
    }

    pub(super) fn judge(&self, is_cut_short: bool) -> Coverage {
        let mut coverage = Coverage::default();
        self.players.iter().for_each(|player| self.judge_end(player, is_cut_short, &mut coverage));
        let is_timed = !self.has_flooded && !self.may_have_filled_a_backlog();
        for (number, letter) in self.letters.iter().enumerate() {
            let sender = &self.players[letter.from];
            if letter.channel == Channel::UNRELIABLE {
                continue;
            }
            let Some(confirmed) = letter.confirmed else {
                let may_be_unconfirmed = is_cut_short || letter.channel == Channel::LATEST;
                assert!(
                    may_be_unconfirmed || !sender.has_stayed(),
                    "letter {number} has no receipt"
                );
                continue;
            };
            for receiver in letter.owed_to.iter().map(|who| &self.players[*who]) {
                if !receiver.has_stayed() {
                    continue;
                }
                let has_newer = || receiver.latest.get(&letter.stream()) > Some(&number);
                let heard = receiver.heard.get(&number);
                let is_there =
                    heard.is_some() || (letter.channel == Channel::LATEST && has_newer());
                assert!(is_there, "letter {number} never reached {}: {letter:?}", receiver.number);
                coverage.deliveries += 1;
                coverage.deliveries_of_the_departed += usize::from(!sender.has_stayed());
                if let Some(heard) = heard.filter(|_| is_timed && receiver.line == Line::Clean) {
                    let delay = heard.saturating_sub(confirmed);
                    assert!(delay < MAX_DELAY, "letter {number} took {delay:?}: {letter:?}");
                    coverage.timed_deliveries += 1;
                    coverage.worst_delay = coverage.worst_delay.max(delay);
                }
            }
        }
        coverage
    }

    /// Nobody is refused or closed without a cause that they gave.
    fn judge_end(&self, player: &Player, is_cut_short: bool, coverage: &mut Coverage) {
        coverage.members_who_skipped_writes += usize::from(player.skipped_versions);
        // A member's window is at most a quarter of the backlog, so a tiny one slows even a clean link.
        let may_fall_behind = player.line != Line::Clean || self.limits.backlog < 1 << 20;
        assert!(!player.skipped_versions || may_fall_behind, "a clean member skipped");
        if let (Some(old), Some(id)) = (player.succeeds, player.id()) {
            assert_eq!(self.players[old].id() == Some(id), self.holds_slots);
            coverage.returns += 1;
        }
        let Some((reason, _)) = player.end.as_ref().filter(|_| !player.is_lost && !player.has_left)
        else {
            return;
        };
        let is_newcomer = player.succeeds.is_none();
        let is_fair = match (reason, Dismissal::of(reason)) {
            (Reason::Shutdown, _) | (_, Some(Dismissal::Kicked)) => true,
            (Reason::Refused(Refusal::Draining), _) if is_cut_short || self.was_drained => true,
            // A server that is both says that it is draining.
            (Reason::Refused(Refusal::Full | Refusal::Draining), _) => {
                is_newcomer && self.limits.max_players < 1000
            }
            (Reason::Unreachable | Reason::TimedOut, _) => is_cut_short && player.id().is_none(),
            (_, Some(Dismissal::PlaceGone)) => self.was_removed(player.succeeds.unwrap()),
            (_, Some(Dismissal::TooSlow)) => {
                coverage.members_too_slow += 1;
                let has_held_up_the_end = is_cut_short && player.was_frozen;
                has_held_up_the_end
                    || (self.may_have_filled_a_backlog() && player.line != Line::Clean)
            }
            _ => false,
        };
        coverage.refusals += usize::from(matches!(reason, Reason::Refused(_)));
        assert!(is_fair, "{} ended with {reason:?}, under {:?}", player.number, self.limits);
    }

    /// Whether a lost member's slot was not held.
    fn was_removed(&self, who: usize) -> bool {
        let (id, room) = (self.players[who].id().unwrap(), self.players[who].room_number);
        !self.holds_slots || self.kicks.contains(&(room, id))
    }
}

impl Player {
    /// Whether they were a member until the server ended.
    fn has_stayed(&self) -> bool {
        !self.is_lost && !self.has_left && matches!(self.end, Some((Reason::Shutdown, _)))
    }
}
