//! Per-frame sorting, its hold, and NAKs that tolerate reordering.

use std::cell::Cell;
use std::rc::Rc;

use drumfire::simulator::{Direction, Fate, starting_at};
use drumfire::{Channel, Config, Event, Message};
use drumfire_tests::scenarios::downloads::Downloads;
use drumfire_tests::scenarios::streams::{SORTING, sequenced_share};
use drumfire_tests::scenarios::{config, law, ms, pair_on, secs};

/// Sends messages 1 to 4 in a datagram each, lets them reach the server in the order of `script`,
/// a millisecond apart and with a poll at each `/`, and returns what each poll delivered and which
/// receipts said delivered.
fn play(config: &Config, channel: Channel, key: fn(u8) -> u32, script: &str) -> (String, String) {
    let (mut sim, _, client, _) = pair_on(1, config, "");
    sim.run(ms(100));
    let datagrams = [1, 2, 3, 4].map(|n: u8| {
        let (now, mut datagram) = (sim.now(), Vec::new());
        sim.client(client)
            .send_message(Message::new(channel, &[n]).key(key(n)).receipt(n.into()))
            .unwrap();
        sim.client(client).flush(now);
        assert!(sim.client(client).transmit(now, &mut datagram));
        datagram
    });
    // Until the script ends, the client must not learn of the gaps and resend.
    sim.network.tap(|_| Fate::Drop);
    let mut polls = Vec::new();
    for frame in script.split('/') {
        for n in frame.split_whitespace() {
            sim.inject(sim.address(client), &datagrams[n.parse::<usize>().unwrap() - 1]);
            sim.run(ms(1));
        }
        let frame = sim.server.poll().unwrap();
        let numbers = frame.iter().map(|event| match event {
            Event::Message { data, .. } => data[0].to_string(),
            other => panic!("{other:?}"),
        });
        polls.push(numbers.collect::<Vec<_>>().join(" "));
    }
    sim.network.tap(|_| Fate::Pass);
    sim.run(secs(1));
    let frame = sim.client(client).poll();
    let confirmed = frame.iter().filter_map(|event| match event {
        Event::Receipt { tag, delivered: true, .. } => Some(tag.to_string()),
        _ => None,
    });
    let mut confirmed: Vec<_> = confirmed.collect();
    confirmed.sort();
    (polls.join(" / "), confirmed.join(" "))
}

fn delivered(config: &Config, script: &str) -> String {
    play(config, Channel::SEQUENCED, |_| 0, script).0
}

#[test]
fn a_frame_is_delivered_in_order_with_nothing_discarded() {
    assert_eq!(delivered(&Config::default(), "1 3 2 4"), "1 2 3 4");
    assert_eq!(delivered(&Config::default(), "4 3 2 1"), "1 2 3 4");
    assert_eq!(delivered(&Config::default(), "1 3 3 2"), "1 2 3");
    assert_eq!(delivered(&config(&[("sorting.enabled", "false")]), "1 3 2 4"), "1 3 4");
}

#[test]
fn a_message_older_than_one_already_polled_is_dropped_and_never_confirmed() {
    let outcome = play(&Config::default(), Channel::SEQUENCED, |_| 0, "1 3 / 2 4");
    assert_eq!(outcome, ("1 3 / 4".into(), "1 3 4".into()));
    assert_eq!(delivered(&Config::default(), "2 / 4 1 3"), "2 / 3 4");
}

#[test]
fn a_hold_lets_a_gap_wait_past_a_poll_but_not_for_ever() {
    let held = config(&[("sorting.hold", "3ms")]);
    assert_eq!(
        play(&held, Channel::SEQUENCED, |_| 0, "1 3 / 2 4"),
        ("1 / 2 3 4".into(), "1 2 3 4".into())
    );
    assert_eq!(delivered(&held, "1 / 2 / 3"), "1 / 2 / 3");
    assert_eq!(delivered(&held, "1 3 1 / 1 1 1 / 2 4"), "1 / 3 / 4");
}

#[test]
fn sorting_works_across_the_wrap_of_the_wire_counter() {
    for before in 1..12 {
        assert_eq!(
            delivered(&starting_at(Config::default(), (1 << 24) - before), "1 3 2"),
            "1 2 3"
        );
    }
}

#[test]
fn a_late_datagram_still_counts_for_other_keys_and_other_modes() {
    let config = Config::default();
    assert_eq!(play(&config, Channel::SEQUENCED, |n| (n % 2).into(), "1 3 / 4 2").0, "1 3 / 2 4");
    assert_eq!(
        play(&config, Channel::UNRELIABLE, |_| 0, "1 3 / 4 2"),
        ("1 3 / 2 4".into(), "1 2 3 4".into())
    );
    assert_eq!(play(&config, Channel::RELIABLE, |_| 0, "1 3 / 4 2").0, "1 3 / 2 4");
    assert_eq!(play(&config, Channel::ORDERED, |_| 0, "1 3 / 4 2").0, "1 / 2 3 4");
}

#[test]
fn sorting_saves_what_is_held_back_three_milliseconds() {
    let [off, on, held] = SORTING.map(|(_, settings)| sequenced_share(&config(settings), 40));
    assert!(off < 0.975 && on >= 0.99 && held == 1.0, "{off} {on} {held}");
}

#[test]
fn nothing_that_shares_a_frame_is_discarded() {
    let config = Config::default();
    let (mut sim, _, client, _) = pair_on(1, &config, "rtt=20ms,reorder=5%,reorder_delay=3ms");
    for tick in 0..500 {
        (0..4).for_each(|n| sim.client_send(client, Channel::SEQUENCED, &[n; 1000]).unwrap());
        sim.run(ms(33));
        let frame = sim.server.poll().unwrap();
        let numbers = frame
            .iter()
            .map(|event| if let Event::Message { data, .. } = event { data[0] } else { 9 });
        assert_eq!(numbers.collect::<Vec<_>>(), [0, 1, 2, 3], "tick {tick}");
    }
    assert!(sim.stat("saved") > 50 && sim.stat("reordered") >= sim.stat("saved"));
    assert_eq!(sim.stat("stale"), 0);
}

#[test]
fn naks_learn_to_wait_for_reordered_datagrams() {
    let mut it = Downloads::endless(
        1,
        &law("udt"),
        "rtt=40ms,rate=20mbit,reorder=5%,reorder_delay=3ms",
        4096,
    );
    it.run(secs(1));
    let early = it.sim.stat("resends");
    assert!(early > 0 && it.sim.stat("false_naks") > 0, "the first gaps are reported at once");
    it.run(secs(4));
    assert_eq!(it.sim.stat("resends"), early);
}

#[test]
fn a_real_loss_is_reported_at_once_where_nothing_was_ever_reordered() {
    let config = Config::default();
    let (mut sim, _, client, _) = pair_on(1, &config, "rtt=40ms");
    sim.run(ms(200));
    let first = Rc::new(Cell::new(true));
    sim.network.tap(move |it| {
        if it.direction == Direction::Up && first.replace(false) { Fate::Drop } else { Fate::Pass }
    });
    sim.client_send(client, Channel::ORDERED, &[0; 2000]).unwrap();
    sim.run(ms(61));
    assert_eq!(sim.server.poll().unwrap().iter().count(), 1, "there, back, and there again");
}
