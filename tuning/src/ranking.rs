//! From trials to a ranked table and a choice.
//!
//! Every plan carries the same load, and is ranked by its *strain*: the share in use of whichever
//! would give out first, its busiest thread or the machine. CPU time alone would always favour one
//! thread, and the busiest thread alone would always favour the most.

use std::collections::BTreeMap;
use std::time::Duration;

use drumfire::plan::{Machine, ThreadPlan};

use crate::Candidate;

/// The name of the game's own thread among a trial's stages, and as a limit.
pub const GAME_THREAD: &str = "game";
/// Medians closer than this share are never called different, however steady the rounds were.
const LEAST_DIFFERENCE: f64 = 0.05;
const LEAST_DELIVERED: f64 = 0.99;
/// Snapshots may take a tick, or this long if ticks are shorter.
const LEAST_DELAY_LIMIT: Duration = Duration::from_millis(10);

/// What one run of one plan measured.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    /// The server's CPU time, in cores.
    pub cores: f64,
    /// Each stage's busy share by name, and that of [`GAME_THREAD`].
    pub busy: BTreeMap<String, f64>,
    /// From when a snapshot was due until the player had it, or 0 if the bots do not say.
    pub p99_ms: f64,
    /// The lower of the shares of inputs and of snapshots that arrived.
    pub delivered: f64,
    /// What went wrong, if a player was lost or a payload damaged.
    pub fault: Option<String>,
}

/// How a plan stands against the best.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The least strain of those that carried the load.
    Best,
    /// The rounds overlap the best plan's, or the medians are within 5%.
    WithinNoise,
    /// More strain than the best, by this share of the best's.
    Worse(f64),
    /// It did not carry the load, so its cost means nothing.
    Failed(String),
}

/// One plan's medians over the rounds.
#[derive(Clone, Debug)]
pub struct Row {
    /// Its index among the candidates; 0 is the current plan.
    pub candidate: usize,
    /// The share in use of the busiest thread or of the machine, whichever is higher.
    pub strain: f64,
    /// The lowest and the highest strain of any round.
    pub range: [f64; 2],
    /// The busiest thread's name, or `machine`.
    pub limit: String,
    /// As in [`Trial`].
    pub cores: f64,
    /// The busy share of the game's own thread.
    pub game: f64,
    /// As in [`Trial`].
    pub p99_ms: f64,
    /// As in [`Trial`].
    pub delivered: f64,
    /// How it stands against the best.
    pub verdict: Verdict,
}

/// Why the winner won.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Every other plan was worse by more than noise.
    Clear,
    /// The current plan is the best or within noise of it, so there is no reason to change.
    KeptCurrent,
    /// Of several that beat the current plan and cannot be told apart, it has the fewest threads.
    Leanest,
    /// No plan carried the load, so the current one stays.
    NoneHeld,
}

/// The outcome of a sweep.
#[derive(Clone, Debug)]
pub struct Ranking {
    /// The best first, and those that failed last.
    pub rows: Vec<Row>,
    /// The winner's index among the candidates.
    pub winner: usize,
    /// Why it won.
    pub choice: Choice,
}

impl Ranking {
    /// `trials` holds the rounds of each candidate in turn. One with no rounds gets no row.
    pub fn new(
        candidates: &[Candidate],
        trials: &[Vec<Trial>],
        machine: &Machine,
        tick: Duration,
    ) -> Ranking {
        let cores = (machine.cores.len() as f64).min(machine.quota.unwrap_or(f64::MAX));
        let tried =
            candidates.iter().zip(trials).enumerate().filter(|(_, (_, rounds))| !rounds.is_empty());
        let mut rows: Vec<Row> = tried
            .map(|(n, (it, rounds))| Row::new(n, &it.plan.threads, rounds, cores, tick))
            .collect();
        rows.sort_by(|a, b| b.held().cmp(&a.held()).then(a.strain.total_cmp(&b.strain)));
        if let Some((best, others)) = rows.split_first_mut() {
            others.iter_mut().filter(|row| row.held()).for_each(|row| row.judge(best));
        }

        let tied =
            rows.iter().filter(|row| matches!(row.verdict, Verdict::Best | Verdict::WithinNoise));
        let tied: Vec<usize> = tied.map(|row| row.candidate).collect();
        let leanest = tied.iter().min_by_key(|n| candidates[**n].plan.threads.len());
        let (winner, choice) = match leanest {
            None => (0, Choice::NoneHeld),
            Some(&only) if tied.len() == 1 => (only, Choice::Clear),
            Some(_) if tied.contains(&0) => (0, Choice::KeptCurrent),
            Some(&leanest) => (leanest, Choice::Leanest),
        };
        Ranking { rows, winner, choice }
    }
}

impl Row {
    fn new(n: usize, threads: &[ThreadPlan], rounds: &[Trial], cores: f64, tick: Duration) -> Row {
        let mut strains: Vec<_> =
            rounds.iter().map(|trial| strain(trial, threads, cores)).collect();
        strains.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (strain, limit) = strains[strains.len() / 2];
        let median = |figure: fn(&Trial) -> f64| {
            let mut figures: Vec<_> = rounds.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        let (p99_ms, delivered) = (median(|it| it.p99_ms), median(|it| it.delivered));
        let verdict = if let Some(fault) = rounds.iter().find_map(|trial| trial.fault.clone()) {
            Verdict::Failed(fault)
        } else if delivered < LEAST_DELIVERED {
            Verdict::Failed("under 99% delivered".into())
        } else if p99_ms > tick.max(LEAST_DELAY_LIMIT).as_secs_f64() * 1000.0 {
            Verdict::Failed("snapshots over a tick late".into())
        } else {
            Verdict::Best
        };
        Row {
            candidate: n,
            strain,
            range: [strains[0].0, strains[strains.len() - 1].0],
            limit: limit.into(),
            cores: median(|it| it.cores),
            game: median(|trial| trial.busy.get(GAME_THREAD).copied().unwrap_or(0.0)),
            p99_ms,
            delivered,
            verdict,
        }
    }

    fn held(&self) -> bool {
        !matches!(self.verdict, Verdict::Failed(_))
    }

    /// Of two equal plans, a given one wins all nine pairings of three rounds one time in twenty.
    fn judge(&mut self, best: &Row) {
        let excess = self.strain / best.strain - 1.0;
        let apart = self.range[0] > best.range[1] && excess > LEAST_DIFFERENCE;
        self.verdict = if apart { Verdict::Worse(excess) } else { Verdict::WithinNoise };
    }
}

fn strain<'a>(trial: &Trial, threads: &'a [ThreadPlan], cores: f64) -> (f64, &'a str) {
    let shares = threads.iter().map(|thread| {
        let stages = thread.roles.iter().filter_map(|role| trial.busy.get(&role.name()));
        (stages.sum::<f64>(), thread.name.as_str())
    });
    let shares = shares.chain(trial.busy.get(GAME_THREAD).map(|busy| (*busy, GAME_THREAD)));
    let machine = (trial.cores / cores, "machine");
    shares.fold(machine, |most, share| if share.0 > most.0 { share } else { most })
}
