//! The phases of `udt`, and the signals that move it between them.

use crate::time::Time;

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    /// The window doubles each round trip.
    Startup,
    /// The window grows, the faster the more round trips it has done so.
    Probe { rounds: f64 },
    /// A queue stands, so the window is a little under what the path holds.
    Drain { holds_game: bool },
    /// The queue has not emptied, so much less is sent, to see whose it is.
    Check(Check),
    /// It is another flow's, so the window follows loss, as that flow's does.
    Compete(Compete),
}

impl Phase {
    pub fn yields(&self) -> bool {
        matches!(self, Phase::Drain { .. } | Phase::Check(_))
    }

    pub fn grows(&self) -> bool {
        matches!(self, Phase::Startup | Phase::Probe { .. })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Check {
    pub holds_game: bool,
    /// What it interrupted, if the connection was competing.
    pub competed: Option<Compete>,
    /// The delivery rate, the base and the round trip when it began.
    pub rate: f64,
    pub base: f64,
    pub round_trip: f64,
    /// The queue when it last fell, and the least that it has been since.
    pub level: f64,
    pub least: f64,
    /// For how long it has not fallen, and over how many reports.
    pub lasted: f64,
    pub reports: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Compete {
    /// The time of the last report.
    pub since: Time,
    /// Whether a loss has shown the buffer to be full, or the queue has outlasted a second check.
    pub is_confirmed: bool,
    /// Nothing grows while the round trip is longer.
    pub longest_round_trip: f64,
    /// The window doubles up to this, until the first loss.
    pub threshold: Option<f64>,
    pub game_rate: f64,
}

/// What one report says.
#[derive(Clone, Copy, Debug)]
pub struct Signals {
    /// Whether a queue stands over the target, and whether game traffic must yield to it.
    pub stands: bool,
    pub holds_game: bool,
    /// Whether the game wants more than the little headroom that it has.
    pub overfills: bool,
    /// Whether game traffic alone fills the window and meets loss, as in a buffer shorter than its target.
    pub overflows: bool,
    /// Whether something was lost that left after the last cut.
    pub has_lost: bool,
    /// The part of a round trip that the report covers.
    pub rounds: f64,
}

/// For how long every report has shown a queue over some target.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing(Option<f64>);

impl Standing {
    pub fn has_begun(&self) -> bool {
        self.0.is_some()
    }

    /// `is_over` is `None` if the report does not say.
    pub fn lasts(&mut self, is_over: Option<bool>, elapsed: f64, watch: f64) -> bool {
        self.0 = match is_over {
            Some(false) => None,
            Some(true) => Some(self.0.map_or(0.0, |time| time + elapsed)),
            None => self.0.map(|time| time + elapsed),
        };
        is_over == Some(true) && self.0.is_some_and(|time| time >= watch)
    }
}
