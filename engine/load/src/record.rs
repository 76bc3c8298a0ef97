//! All that a run measured, before any percentile is taken. Records of one run's parts add up.

use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::server::gauges::Gauges;
use crate::spec::Spec;
use crate::tally::{Counts, Tally, Total};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub spec: Spec,
    pub address: SocketAddr,
    /// One for each of the spec's links.
    pub tallies: Vec<Tally>,
    pub join_time: Duration,
    /// From the start of the window to its end.
    pub timeline: Vec<Sample>,
    /// How long was played, if a signal has cut the run short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<Duration>,
    pub effort: Effort,
    /// What to say if the server seems to run another game.
    pub hint: Option<String>,
    /// The settings that are not at their defaults.
    pub settings: Vec<[String; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// Since the start of the window.
    pub at: Duration,
    pub wall_clock: Duration,
    pub counts: Counts,
    pub server: Option<Gauges>,
}

/// How the generator itself fared.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Effort {
    pub threads: u64,
    pub sockets: u64,
    /// The share of a core that the busiest load thread used.
    pub busy: f64,
    /// Whether any one process ran its ticks late, which merged percentiles could hide.
    pub late: bool,
    /// Datagrams that met a full buffer in the players' sockets.
    pub socket_drops: u64,
    /// What a bot did that ended the run.
    pub fault: Option<String>,
}

impl Effort {
    pub fn merge(&mut self, other: Effort) {
        self.threads = self.threads.plus(other.threads);
        self.sockets = self.sockets.plus(other.sockets);
        self.busy = self.busy.max(other.busy);
        self.late |= other.late;
        self.socket_drops = self.socket_drops.plus(other.socket_drops);
        self.fault = self.fault.take().or(other.fault);
    }
}

impl Record {
    /// Over all links.
    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.tallies.iter().for_each(|tally| total.merge(tally));
        total
    }

    /// Adds another part of the same run.
    pub fn merge(&mut self, mut other: Record) {
        if self.cut_short.or(other.cut_short).is_some() {
            // The mean over the players, so that figures for each player-second stay true.
            let [(ours, our_time), (theirs, their_time)] = [&*self, &other].map(|part| {
                (part.total().counts.connected as f64, part.cut_short.unwrap_or(part.spec.duration))
            });
            let share = theirs / (ours + theirs).max(1.0);
            let longest = self.spec.duration;
            self.cut_short = Some(
                our_time.min(longest).mul_f64(1.0 - share) + their_time.min(longest).mul_f64(share),
            );
        }
        self.tallies.iter_mut().zip(&other.tallies).for_each(|(ours, theirs)| ours.merge(theirs));
        self.join_time = self.join_time.max(other.join_time);
        self.effort.merge(other.effort);

        // All parts sample at the same moments, but one may have skipped some or have ended early.
        // Any that read the server's metrics read the same ones, so one part's are kept.
        let worth = |samples: &[Sample]| {
            (samples.iter().filter(|sample| sample.server.is_some()).count(), samples.len())
        };
        if worth(&other.timeline) > worth(&self.timeline) {
            std::mem::swap(&mut self.timeline, &mut other.timeline);
        }
        for sample in &mut self.timeline {
            let nearest = other.timeline.iter().min_by_key(|theirs| theirs.at.abs_diff(sample.at));
            sample.counts += nearest.map(|it| it.counts).unwrap_or_default();
        }
    }
}
