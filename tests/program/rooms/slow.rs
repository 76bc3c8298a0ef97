//! Members who cannot keep up.

use drumfire::rooms::{Departure, Dismissal, Request, RoomEvent, To};
use drumfire::{Channel, Reason};

use super::{Guest, party, patient};
use crate::harness::serve;

/// One member stops polling while another sends numbered messages of this size to a third.
fn the_sleeper_is_closed_and_the_rest_go_on(settings: &str, size: usize) {
    let (_server, address) = serve(&format!("{settings} --set connection.close_deadline=500ms"));
    let [mut sender, mut reader] = party(address, "den", &patient());
    let narrow = patient().with("limits.receive_window", "16KiB").unwrap();
    let mut sleeper = Guest::with(address, narrow, &Request::new("den"));
    assert_eq!(reader.story(1), ["3 joined"]);
    let numbered = |number: u8| vec![number; size];

    let mut departure = None;
    for number in 0..120 {
        sender.say(To::Others, Channel::ORDERED, &numbered(number));
        let mut event = reader.next();
        if let RoomEvent::Left { member, departure: how, .. } = event {
            departure = Some((member.id(), how));
            event = reader.next();
        }
        assert!(matches!(event, RoomEvent::Message { data, .. } if data == numbered(number)));
    }
    assert_eq!(departure, Some((sleeper.id(), Departure::TooSlow)));

    let mut heard = 0;
    loop {
        match sleeper.next() {
            RoomEvent::Message { data, .. } => {
                assert_eq!(data, numbered(heard), "a message was skipped");
                heard += 1;
            }
            RoomEvent::Disconnected { reason, .. } => {
                let by_relay = Dismissal::of(&reason) == Some(Dismissal::TooSlow);
                return assert!(by_relay || reason == Reason::MemoryLimit, "{reason}");
            }
            _ => {}
        }
    }
}

#[test]
fn a_member_over_their_backlog_is_closed_as_too_slow() {
    the_sleeper_is_closed_and_the_rest_go_on("--set rooms.backlog=256KiB", 8 << 10);
}

#[test]
fn when_memory_runs_short_the_member_who_holds_it_goes() {
    the_sleeper_is_closed_and_the_rest_go_on("--set limits.memory=2MiB", 12 << 10);
}

#[test]
fn a_fast_sender_is_slowed_and_a_reader_on_a_narrow_link_gets_everything() {
    let (_server, address) = serve("--set rooms.backlog=256KiB");
    let [mut sender] = party(address, "den", &patient());
    let narrow = patient().with("link.simulate", "rate=10Mbit").unwrap();
    let mut reader = Guest::with(address, narrow, &Request::new("den"));
    assert_eq!(sender.story(1), ["2 joined"]);
    (0..100).for_each(|number| sender.say(To::Others, Channel::ORDERED, &[number; 20_000]));
    (0..100).for_each(|number| assert_eq!(reader.hear().1, [number; 20_000]));
}
