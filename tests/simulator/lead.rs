//! The tick that a client's inputs will reach.

use drumfire::Config;
use drumfire::simulator::base_protocol;
use drumfire_tests::scenarios::lead::{ALL, Inputs};
use drumfire_tests::scenarios::targets::assert_met;
use drumfire_tests::scenarios::{ms, secs};

#[test]
fn inputs_reach_their_tick_on_every_kind_of_link() {
    assert_met(&ALL, 2);
}

#[test]
fn the_lead_moves_smoothly_and_comes_down_again() {
    let mut inputs = Inputs::on(1, &Config::default(), "rtt=40ms");
    inputs.run(secs(3));
    inputs.slow_uplink(ms(300));
    inputs.run(secs(3));
    assert_eq!(inputs.run(secs(3)).late_percent, 0.0);
    inputs.sim.network.change_path(inputs.path, "rtt=40ms");
    inputs.run(secs(16));
    let settled = inputs.run(secs(3));
    assert!(settled.late_percent == 0.0 && settled.early_millis < 10.0, "{settled:?}");
    let steps = inputs.stamps.windows(2).map(|pair| pair[1].checked_sub(pair[0]));
    assert!(steps.into_iter().all(|step| step.is_some_and(|ticks| ticks <= 2)));
}

#[test]
fn an_outage_does_not_lengthen_the_lead() {
    let mut inputs = Inputs::on(1, &Config::default(), "rtt=40ms,up.stall=900ms/6s");
    inputs.run(secs(7));
    let after = inputs.run(secs(3));
    assert!(after.late_percent == 0.0 && after.early_millis < 10.0, "{after:?}");
}

#[test]
fn a_server_that_reports_nothing_is_still_reached_in_time_on_a_symmetric_link() {
    let mut inputs = Inputs::on(1, &base_protocol(Config::default()), "rtt=80ms,jitter=4ms");
    inputs.run(secs(3));
    let outcome = inputs.run(secs(10));
    assert!(outcome.late_percent < 1.0 && outcome.early_millis < 20.0, "{outcome:?}");
}
