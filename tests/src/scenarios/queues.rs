//! One random match on a thin or shared link, from one number. Whatever the players want and
//! however the link changes, its queue must not last, and it must not lie idle.

use drumfire::{Channel, Config};
use fastrand::Rng;

use super::game::{Game, Rules, on_the_wire, percentile};
use super::links::between;
use super::secs;

/// In milliseconds: what the queue may be half of the time, and nineteen times in twenty.
const USUAL_QUEUE: f64 = 200.0;
const LONG_QUEUE: f64 = 400.0;

fn random_rules(rng: &mut Rng) -> Rules {
    Rules {
        players: rng.choice([1, 1, 2, 3, 6, 12, 24]).unwrap(),
        channel: rng.choice([Channel::SEQUENCED, Channel::UNRELIABLE]).unwrap(),
        hz: rng.choice([10, 20, 30, 60]).unwrap(),
        len: between(rng, 150.0, 4000.0) as usize,
        follows_budget: rng.u8(..4) == 0,
        download: rng.u8(..3) == 0,
        inputs: rng.u8(..4) > 0,
        ..Rules::ARENA
    }
}

/// Panics if a queue lasts or the link is wasted.
pub fn run(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let rules = random_rules(rng);
    let (rtt, jitter) = (between(rng, 5.0, 250.0), rng.choice([0, 0, 3, 15]).unwrap());
    let loss = rng.choice([0, 0, 1, 3]).unwrap();
    let mut link = |players: usize| {
        let wanted = Rules { players, ..rules }.kbit();
        let kbit = (wanted / between(rng, 0.7, 3.0)).max(50.0 * players as f64);
        let link = format!(
            "rtt={rtt:.0}ms,jitter={jitter}ms,loss={loss}%,down.rate={kbit:.0}kbit,queue=4mb"
        );
        (link, wanted / kbit)
    };
    // Those who come late have never seen the link without a queue.
    let latecomers = rules.players / 3;
    let first = Rules { players: rules.players - latecomers, ..rules };
    let stages = [link(first.players), link(rules.players)];
    let mut game = Game::new(seed, &Config::default(), &stages[0].0, first);
    for (stage, (link, load)) in stages.into_iter().enumerate() {
        game.sim.network.change_path(game.path, &link);
        (0..latecomers * stage).for_each(|_| game.begin_join());
        game.run(secs(12));
        let outcome = game.run(secs(12));
        let [usual, long] = [50, 95].map(|percent| percentile(&outcome.queues, percent));
        let headers = (outcome.ages.len() * (on_the_wire(1) - 1)) as f64;
        let used = outcome.payload() + 100.0 * headers / outcome.capacity;
        assert!(
            usual <= USUAL_QUEUE && long <= LONG_QUEUE && used >= 45.0 * load.min(1.0),
            "queues of {usual:.0} and {long:.0} ms and {used:.0}% used at a load of {load:.1}: {link}, {rules:?}"
        );
    }
}
