//! What each parameter of the default law is worth: it is moved by 30% both ways, and everything is
//! measured again.

use drumfire::Config;
use drumfire::simulator::with_parameters;
use drumfire_proto::congestion::Parameters;
use drumfire_tests::scenarios::mixed::{LENGTH, Mixed};
use drumfire_tests::scenarios::targets::{self, Figure};
use drumfire_tests::scenarios::{links, real_links, thin_links};
use rayon::prelude::*;

struct Results {
    /// Means over the seeded links, in percent.
    share: f64,
    timely: f64,
    figures: Vec<Figure>,
}

fn measure(parameters: Parameters, link_count: u64) -> Results {
    let config = with_parameters(Config::default(), parameters);
    let run = |seed| Mixed::on(seed, &config, &links::random(seed)).run(LENGTH);
    let outcomes: Vec<_> = (0..link_count).into_par_iter().map(run).collect();
    let measures = [&targets::ALL[..], &real_links::ALL, &thin_links::ALL].concat();
    Results {
        share: outcomes.iter().map(|outcome| outcome.share()).sum::<f64>() / link_count as f64,
        timely: outcomes.iter().map(|outcome| outcome.timely).sum::<f64>() / link_count as f64,
        figures: measures.par_iter().flat_map(|measure| measure(0, &config)).collect(),
    }
}

/// How far a figure moved, as a share of its bound.
fn movement((before, after): &(&Figure, &Figure)) -> f64 {
    let bound = if before.least.is_finite() { before.least } else { before.most };
    (after.value - before.value).abs() / bound.max(1.0)
}

pub fn run(link_count: u64) {
    let base = measure(Parameters::default(), link_count);
    println!("As shipped: {:.1}% of capacity, and {:.1}% timely.\n", base.share, base.timely);
    println!(
        "| Parameter | Times | Capacity | Timely | Targets missed | The figure that moves most |"
    );
    println!("|---|--:|--:|--:|--:|---|");
    for index in 0..Parameters::default().each().len() {
        for factor in [0.7, 1.3] {
            let mut parameters = Parameters::default();
            let (name, value) = parameters.each().swap_remove(index);
            *value *= factor;
            let moved = measure(parameters, link_count);
            let pairs = base.figures.iter().zip(&moved.figures);
            let (before, after) = pairs.max_by(|a, b| movement(a).total_cmp(&movement(b))).unwrap();
            println!(
                "| `{name}` | {factor} | {:+.1} | {:+.1} | {} | {}: {:.1} to {:.1} |",
                moved.share - base.share,
                moved.timely - base.timely,
                moved.figures.iter().filter(|figure| !figure.is_met()).count(),
                before.what,
                before.value,
                after.value,
            );
        }
    }
}
