//! What `tune` prints.

use drumfire::plan::Machine;
use drumfire::settings::printable;
use drumfire_proto::config::syntax::{Size, Syntax};
use drumfire_tuning::{Candidate, Choice, Host, Ranking, Row, Verdict};

use super::sweep::{ROUNDS, Sweep};
use crate::summary::counted;

pub fn machine(machine: &Machine, host: &Host) -> String {
    let mut nodes: Vec<_> = machine.cores.iter().map(|core| core.node).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let (cpus, cores) = (machine.cpus().len(), machine.cores.len());
    let smt = if cpus > cores { "SMT" } else { "no SMT" };
    let quota = machine.quota.map_or("no quota".into(), |cpus| format!("a quota of {cpus} CPUs"));
    let [receive, send] = [host.receive_limit, host.send_limit]
        .map(|limit| limit.map_or("unknown".into(), |bytes| Size(0, u64::MAX).show(&bytes)));
    format!(
        "Machine: {} on {} ({smt}), {}, {quota}.\n\
         Socket buffer limits: {receive} to receive, {send} to send.",
        counted(cpus, "allowed CPU"),
        counted(cores, "core"),
        counted(nodes.len(), "NUMA node"),
    )
}

pub fn results(sweep: &Sweep, candidates: &[Candidate], ranking: &Ranking) -> String {
    let (players, rate) = (counted(sweep.players, "player"), sweep.tick_rate);
    let scenario = printable(&sweep.scenario);
    let done: usize = sweep.trials.iter().map(Vec::len).sum();
    let extent = match sweep.is_cut_short() {
        true => format!("cut short after {done} of {} trials", ROUNDS * candidates.len()),
        false => format!("medians of {ROUNDS} rounds"),
    };
    let mut lines = vec![format!("Load: {scenario}, {players} at {rate} Hz; {extent}.\n")];
    let head = [
        "#",
        "plan",
        "strain",
        "rounds",
        "limit",
        "cores",
        "game",
        "p99 ms",
        "delivered",
        "verdict",
    ];
    let mut rows = vec![head.map(String::from)];
    rows.extend((1..).zip(&ranking.rows).map(|(rank, row)| cells(rank, row, candidates)));
    lines.extend(aligned(&rows));
    lines.push(
        "\nStrain is the share in use of what would give out first: a thread, the game's, or the machine.\n\
         A dedicated plan counts its receivers/shards/senders, and a compact one its threads."
            .into(),
    );
    if sweep.lagged > 0 {
        lines.push(format!(
            "The load generator fell behind in {} of {} trials, which adds noise.",
            sweep.lagged,
            ROUNDS * candidates.len()
        ));
    }
    let reason = match ranking.choice {
        Choice::Clear => "Every other plan was worse by more than noise, or failed.",
        Choice::KeptCurrent => "It is the current plan, and none beat it by more than noise.",
        Choice::Leanest => "The best plans are within noise, and none of them has fewer threads.",
        Choice::NoneHeld => "It is the current plan, and stays only because none carried the load.",
    };
    let winner = format!("\nWinner: {}. {reason}", candidates[ranking.winner].name);
    lines.extend((!sweep.is_cut_short()).then_some(winner));
    lines.join("\n")
}

fn cells(rank: usize, row: &Row, candidates: &[Candidate]) -> [String; 10] {
    let current = if row.candidate == 0 { " (current)" } else { "" };
    [
        rank.to_string(),
        format!("{}{current}", candidates[row.candidate].name),
        format!("{:.1}%", row.strain * 100.0),
        format!("{:.1}-{:.1}%", row.range[0] * 100.0, row.range[1] * 100.0),
        row.limit.clone(),
        format!("{:.2}", row.cores),
        format!("{:.1}%", row.game * 100.0),
        if row.p99_ms > 0.0 { format!("{:.1}", row.p99_ms) } else { "-".into() },
        format!("{:.2}%", row.delivered * 100.0),
        match &row.verdict {
            Verdict::Best => "best".into(),
            Verdict::WithinNoise => "within noise of the best".into(),
            Verdict::Worse(excess) => format!("{:.0}% more strain", excess * 100.0),
            Verdict::Failed(why) => format!("failed: {}", printable(why)),
        },
    ]
}

fn aligned<const N: usize>(rows: &[[String; N]]) -> impl Iterator<Item = String> {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    rows.iter().map(move |row| {
        let cells = row.iter().enumerate().map(|(n, cell)| format!("{cell:0$}  ", width(n)));
        cells.collect::<String>().trim_end().to_owned()
    })
}

pub fn advice(advice: &[String]) -> String {
    match advice {
        [] => "\nHost settings: nothing to advise.".into(),
        _ => format!("\nHost settings to consider (none was changed):\n- {}", advice.join("\n- ")),
    }
}
