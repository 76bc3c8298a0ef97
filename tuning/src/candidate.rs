//! The plans that are worth a trial on a machine.

use drumfire::plan::{Machine, Plan};
use drumfire::{Config, ConfigError};

/// The settings that the sweep decides. All others stay as the user gave them.
pub const PLAN_KEYS: [&str; 9] = [
    "threads.layout",
    "threads.receivers",
    "threads.shards",
    "threads.senders",
    "affinity.auto",
    "affinity.receivers",
    "affinity.shards",
    "affinity.senders",
    "affinity.controller",
];

/// The most stages of one kind that the settings allow.
const MAX_STAGES: usize = 128;

/// One way to arrange the threads.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Such as `compact 4, pinned`, or `dedicated 1/2/3` for receivers, shards and senders.
    pub name: String,
    /// A value for each of [`PLAN_KEYS`].
    pub settings: Vec<(&'static str, String)>,
    /// What those settings come to on the machine.
    pub plan: Plan,
}

type Changes = Vec<(&'static str, String)>;

/// Distinct plans, the most telling first, so that a short sweep can cut the list. The first is
/// the plan that `current` already gives, and the only one that can fail.
pub fn candidates(current: &Config, machine: &Machine) -> Result<Vec<Candidate>, ConfigError> {
    let mut found = vec![Candidate::new(current, machine)?];
    let defaults = Config::default();
    let shared = current.get("affinity.shared").and_then(|text| text.parse().ok());
    for changes in shapes(machine, shared.unwrap_or(machine.shared)) {
        let mut config = current.clone();
        for (key, value) in plan_settings(&defaults).into_iter().chain(changes) {
            config.set(key, value)?;
        }
        let candidate = Candidate::new(&config, machine)?;
        // Trials do not spin, and so would not show that this leaves the game no core.
        let hot = candidate.plan.threads.iter().filter(|thread| thread.is_hot()).count();
        let crowds_game = candidate.plan.spin && hot >= machine.budget();
        if !crowds_game && found.iter().all(|known| known.plan != candidate.plan) {
            found.push(candidate);
        }
    }
    Ok(found)
}

/// The engine gets from a quarter to three quarters of the cores: the rest are the game's.
fn shapes(machine: &Machine, shared: bool) -> Vec<Changes> {
    let budget = machine.budget();
    let [few, half, most] =
        [budget / 4, budget / 2, (budget * 3).div_ceil(4)].map(|cores| cores.clamp(1, MAX_STAGES));
    let unpinned = |mut changes: Changes| {
        changes.push(("affinity.auto", "false".into()));
        changes
    };
    let mut shapes = vec![Vec::new(), compact(half), compact(most), dedicated(most)];
    shapes.push(unpinned(compact(half)));
    shapes.extend(paired(most));
    shapes.extend(on_siblings(machine, half).filter(|_| !shared));
    shapes.extend(on_one_node(machine, most));
    shapes.extend([unpinned(Vec::new()), compact(few)]);
    if budget > 1 {
        // Sending is the dearest stage, so it is the first that may deserve another thread.
        shapes.push(dedicated(half.max(3) + 1));
    }
    shapes
}

fn compact(threads: usize) -> Changes {
    vec![("threads.layout", "compact".into()), ("threads.shards", threads.to_string())]
}

fn dedicated(threads: usize) -> Changes {
    let (receivers, shards) = ((threads / 5).max(1), (threads / 3).max(1));
    let senders = threads.saturating_sub(receivers + shards).max(1);
    stages(receivers, shards, senders)
}

fn stages(receivers: usize, shards: usize, senders: usize) -> Changes {
    [("threads.receivers", receivers), ("threads.shards", shards), ("threads.senders", senders)]
        .map(|(key, count)| (key, count.to_string()))
        .into()
}

/// A receiver for each shard, so that the kernel steers each player's datagrams to their shard's socket.
/// It takes six threads, which the engine first gets on seven cores.
fn paired(threads: usize) -> Option<Changes> {
    let pairs = Some(threads / 3).filter(|pairs| *pairs > 1)?;
    Some(stages(pairs, pairs, threads - 2 * pairs))
}

/// A compact thread on every SMT sibling of the last cores. The default plan uses one of each.
fn on_siblings(machine: &Machine, count: usize) -> Option<Changes> {
    let mut cores: Vec<_> = machine.cores.iter().collect();
    cores.sort_by_key(|core| (core.node, core.cpus[0]));
    let last = cores.get(cores.len().checked_sub(count).filter(|first| *first > 0)?..)?;
    let cpus: Vec<usize> = last.iter().flat_map(|core| core.cpus.clone()).collect();
    let worthwhile = (count + 1..=MAX_STAGES).contains(&cpus.len()) && machine.quota.is_none();
    worthwhile
        .then(|| [compact(cpus.len()), vec![("affinity.shards", format!("{cpus:?}"))]].concat())
}

/// As many compact threads as the last NUMA node has cores, which is where the engine pins them.
fn on_one_node(machine: &Machine, most: usize) -> Option<Changes> {
    let last = machine.cores.iter().map(|core| core.node).max()?;
    let cores = machine.cores.iter().filter(|core| core.node == last).count();
    (cores < most && machine.quota.is_none()).then(|| compact(cores))
}

fn plan_settings(config: &Config) -> Changes {
    PLAN_KEYS.map(|key| (key, config.get(key).expect("every plan key is a setting"))).into()
}

impl Candidate {
    fn new(config: &Config, machine: &Machine) -> Result<Candidate, ConfigError> {
        let (plan, settings) = (Plan::new(config, machine)?, plan_settings(config));
        let Plan { receivers, shards, senders, .. } = plan;
        let layout = config.get("threads.layout").unwrap_or_default();
        let mut name = match layout == "compact" && [receivers, senders] == [shards; 2] {
            true => format!("{layout} {shards}"),
            false => format!("{layout} {receivers}/{shards}/{senders}"),
        };
        let hot = plan.threads.iter().filter(|thread| thread.is_hot());
        let pinned: Vec<_> = hot.filter_map(|thread| thread.cpu).collect();
        let doubled = |cpus: &[usize]| cpus.iter().filter(|cpu| pinned.contains(cpu)).count() > 1;
        if !pinned.is_empty() {
            let siblings = machine.cores.iter().any(|core| doubled(&core.cpus));
            name += if siblings { ", pinned to SMT pairs" } else { ", pinned" };
        }
        Ok(Candidate { name, settings, plan })
    }
}
