//! Ranking made-up trials on four cores.

use std::time::Duration;

use drumfire_tuning::{Choice, Ranking, Trial, Verdict, candidates};

use crate::topology::{Topology, config};

/// Of the candidates `dedicated 1/1/1`, `compact 2` and `compact 3`.
fn rank(trials: &[Vec<Trial>]) -> Ranking {
    let machine = Topology::server(1, 4, 1).machine();
    let found = candidates(&config(""), &machine).unwrap();
    assert_eq!([&found[1].name, &found[2].name], ["compact 2, pinned", "compact 3, pinned"]);
    Ranking::new(&found, trials, &machine, Duration::from_millis(33))
}

fn rounds(sending: [f64; 3]) -> Vec<Trial> {
    let trial = |share| Trial {
        busy: [("send-0".into(), share)].into(),
        delivered: 1.0,
        ..Trial::default()
    };
    sending.map(trial).into()
}

fn order(ranking: &Ranking) -> Vec<usize> {
    ranking.rows.iter().map(|row| row.candidate).collect()
}

#[test]
fn a_plan_that_wins_every_round_wins_clearly() {
    let ranking = rank(&[rounds([0.5, 0.45, 0.9]), rounds([0.2, 0.3, 0.25])]);
    assert_eq!((order(&ranking), ranking.winner, ranking.choice), (vec![1, 0], 1, Choice::Clear));
    assert_eq!(ranking.rows[1].verdict, Verdict::Worse(1.0));
    assert_eq!(ranking.rows[1].range, [0.45, 0.9]);
}

#[test]
fn overlapping_rounds_or_a_tiny_lead_are_noise_and_keep_the_current_plan() {
    for current in [[0.5, 0.5, 0.29], [0.31; 3]] {
        let ranking = rank(&[rounds(current), rounds([0.3; 3])]);
        assert_eq!((order(&ranking), ranking.winner), (vec![1, 0], 0));
        assert_eq!(ranking.rows[1].verdict, Verdict::WithinNoise);
        assert_eq!(ranking.choice, Choice::KeptCurrent);
    }
}

#[test]
fn a_tie_between_better_plans_goes_to_the_fewest_threads() {
    let ranking = rank(&[rounds([0.8; 3]), rounds([0.3, 0.4, 0.4]), rounds([0.35; 3])]);
    assert_eq!(order(&ranking), [2, 1, 0]);
    assert_eq!((ranking.winner, ranking.choice), (1, Choice::Leanest));
}

#[test]
fn strain_is_the_busiest_thread_with_all_its_stages_or_the_machine() {
    let busy = [("recv-0".into(), 0.125), ("shard-0".into(), 0.125), ("send-0".into(), 0.25)];
    let trial =
        |cores| vec![Trial { cores, busy: busy.clone().into(), ..rounds([0.0; 3])[0].clone() }];
    let ranking = rank(&[trial(0.5), trial(0.5), trial(3.0)]);
    let limits: Vec<_> = ranking.rows.iter().map(|row| (row.strain, row.limit.as_str())).collect();
    assert_eq!(limits, [(0.25, "df-send-0"), (0.5, "df-shard-0"), (0.75, "machine")]);
}

#[test]
fn losing_delaying_or_damaging_work_is_no_saving() {
    let spoilers: [fn(&mut Vec<Trial>); 3] = [
        |rounds| rounds[..2].iter_mut().for_each(|trial| trial.delivered = 0.98),
        |rounds| rounds[..2].iter_mut().for_each(|trial| trial.p99_ms = 34.0),
        |rounds| rounds[2].fault = Some("1 players dropped".into()),
    ];
    for spoil in spoilers {
        let mut cheap = rounds([0.1; 3]);
        spoil(&mut cheap);
        let ranking = rank(&[rounds([0.8; 3]), cheap.clone()]);
        assert_eq!((order(&ranking), ranking.winner), (vec![0, 1], 0));
        assert!(matches!(ranking.rows[1].verdict, Verdict::Failed(_)));
        let ranking = rank(&[cheap.clone(), cheap]);
        assert_eq!((ranking.winner, ranking.choice), (0, Choice::NoneHeld));
    }
}
