//! A download beside snapshots, on links that are named or drawn from seeds.

use drumfire_tests::scenarios::law;
use drumfire_tests::scenarios::links;
use drumfire_tests::scenarios::mixed::{LENGTH, Mixed, Outcome};
use rayon::prelude::*;

type Score = fn(&Outcome) -> f64;

fn print_rows<'a>(rows: impl Iterator<Item = (&'a str, &'a Outcome)>) {
    println!("| Link | Mbit/s | Of capacity, % | Timely, % |\n|---|--:|--:|--:|");
    for (link, it) in rows {
        println!("| `{link}` | {:.2} | {:.0} | {:.0} |", it.goodput, it.share(), it.timely);
    }
}

pub fn mixed(links: &[&str]) {
    let outcomes: Vec<_> =
        links.par_iter().map(|it| Mixed::on(1, &law("udt"), it).run(LENGTH)).collect();
    print_rows(links.iter().copied().zip(&outcomes));
}

/// The distribution of both figures, and the five worst links by each.
pub fn seeded(first: u64, count: u64) {
    let run = |seed| {
        let link = links::random(seed);
        (Mixed::on(seed, &law("udt"), &link).run(LENGTH), link)
    };
    let mut runs: Vec<(Outcome, String)> =
        (first..first + count).into_par_iter().map(run).collect();
    let measures: [(_, Score); 2] =
        [("goodput, % of capacity", Outcome::share), ("timely snapshots, %", |it| it.timely)];
    for (name, measure) in measures {
        runs.sort_by(|a, b| measure(&a.0).total_cmp(&measure(&b.0)));
        let at = |percent: usize| format!("{:.0}", measure(&runs[runs.len() * percent / 100].0));
        let mean = runs.iter().map(|run| measure(&run.0)).sum::<f64>() / count as f64;
        println!("| | Least | 5% | 25% | Median | 75% | 95% | Mean |\n|---|{}", "--:|".repeat(7));
        println!("| {name} | {} | {mean:.0} |\n", [0, 5, 25, 50, 75, 95].map(at).join(" | "));
        print_rows(runs.iter().take(5).map(|(outcome, link)| (link.as_str(), outcome)));
        println!();
    }
}
