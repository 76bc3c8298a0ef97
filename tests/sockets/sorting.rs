//! A frame is sorted as a whole, however the threads batched it: each datagram here comes some
//! milliseconds after the last, and so in a batch of its own.

use std::time::Duration;

use drumfire::simulator::starting_at;
use drumfire::{Channel, Config};
use drumfire_tests::harness::*;

const GAP: Duration = Duration::from_millis(8);

/// Sends the datagrams of messages 1 to 4 in the order of each frame's arrivals, and polls after
/// each frame, once the shard has dealt with so many messages in all. Returns the frames, and the
/// counts of saved, stale and duplicate.
fn play(config: &Config, frames: &[(&[usize], u64)]) -> (Vec<Vec<u32>>, [u64; 3]) {
    let mut server = serve(config);
    let (mut crowd, _) = Crowd::of(1, &mut server, config);
    // This settles what the handshake left in flight, so that each message is one datagram.
    crowd.clients[0].send(Channel::ORDERED, &numbered(0, 4)).unwrap();
    eventually("the line is quiet", || {
        crowd.pump().is_empty() && crowd.clients[0].queued(Channel::ORDERED) == 0
    });
    server.take(1);
    let datagrams = [1, 2, 3, 4].map(|number| {
        crowd.clients[0].send(Channel::SEQUENCED, &numbered(number, 20)).unwrap();
        crowd.outgoing()
    });
    let (repeats, mut delivered) = (stat(&server, "dropped_duplicate"), Vec::new());
    for (arrivals, dealt_with) in frames {
        for number in *arrivals {
            crowd.send(&datagrams[number - 1]);
            std::thread::sleep(GAP);
        }
        let total = || stat(&server, "messages_received") + stat(&server, "stale") - 1;
        eventually("the shard has them", || total() >= *dealt_with);
        // A step publishes its counts before its last events, so wait for one more step.
        let (mut forged, before) = (datagrams[0][0].clone(), stat(&server, "dropped_forged"));
        forged[5] = forged[5].wrapping_add(0x20);
        crowd.send(&[forged]);
        eventually("the step has ended", || stat(&server, "dropped_forged") > before);
        delivered.push(numbers(&seen(&server.poll().unwrap()), Channel::SEQUENCED));
    }
    let [saved, stale, duplicate] = stats(&server, ["saved", "stale", "dropped_duplicate"]);
    (delivered, [saved, stale, duplicate - repeats])
}

fn each_layout(test: impl Fn(&Config)) {
    each_backend(|config| {
        for layout in ["dedicated", "compact"] {
            test(&with(config, &[("threads.layout", layout)]));
        }
    });
}

#[test]
fn a_late_message_takes_its_place_in_the_frame() {
    each_layout(|config| {
        assert_eq!(play(config, &[(&[1, 3, 2, 4], 4)]), (vec![vec![1, 2, 3, 4]], [1, 0, 0]));
    });
}

#[test]
fn with_sorting_off_it_is_dropped() {
    each_layout(|config| {
        let config = &with(config, &[("sorting.enabled", "false")]);
        assert_eq!(play(config, &[(&[1, 3, 2, 4], 4)]), (vec![vec![1, 3, 4]], [0, 1, 0]));
    });
}

#[test]
fn one_that_misses_its_frame_is_stale() {
    each_layout(|config| {
        let outcome = play(config, &[(&[1, 3], 2), (&[2, 4], 4)]);
        assert_eq!(outcome, (vec![vec![1, 3], vec![4]], [0, 1, 0]));
    });
}

#[test]
fn a_hold_waits_past_the_frame_for_it() {
    each_layout(|config| {
        let config = &with(config, &[("sorting.hold", "1s")]);
        let outcome = play(config, &[(&[1, 3], 1), (&[2, 4], 4)]);
        assert_eq!(outcome, (vec![vec![1], vec![2, 3, 4]], [0, 0, 0]));
    });
}

#[test]
fn a_duplicate_is_delivered_once() {
    each_layout(|config| {
        assert_eq!(play(config, &[(&[1, 3, 3, 2], 3)]), (vec![vec![1, 2, 3]], [1, 0, 1]));
    });
}

#[test]
fn the_order_holds_across_the_wrap_of_the_wire_number() {
    each_backend(|config| {
        // Joining takes a few datagrams, so one of these puts the wrap at each place among the three.
        for below in 1..10 {
            let config = &starting_at(config.clone(), (1 << 24) - below);
            assert_eq!(play(config, &[(&[1, 3, 2], 3)]), (vec![vec![1, 2, 3]], [1, 0, 0]));
        }
    });
}
