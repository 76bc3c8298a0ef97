//! What reaches whom, on good links and bad.

use std::collections::BTreeMap;

use drumfire::rooms::{Dismissal, Request, RoomEvent, To};
use drumfire::{Channel, Client, Config, SendError};

use super::{Guest, party, patient};
use crate::harness::serve;
use crate::player::say;

fn lossy() -> Config {
    patient().with("link.simulate", "rtt=20ms,jitter=5ms,loss=20%,reorder=10%").unwrap()
}

#[test]
fn each_channel_reaches_the_others_or_one_and_never_another_room() {
    let (_server, address) = serve("--set rooms.workers=1");
    let [mut a, mut b, mut c] = party(address, "den", &patient());
    let [mut outsider, mut neighbour] = party(address, "Den", &patient());
    for sent_on in (0..5).filter_map(Channel::from_id) {
        a.say(To::Others, sent_on, b"all");
        assert_eq!([b.story(1), c.story(1)], [["1: all"]; 2]);
        a.client.send_keyed(To::Member(b.id()), sent_on, 9, &[7; 5000]).unwrap();
        a.client.flush();
        let RoomEvent::Message { from, direct, channel, key, data, .. } = b.next() else {
            panic!()
        };
        assert_eq!((from, direct, channel, key), (a.id(), true, sent_on, 9));
        assert_eq!(data, [7; 5000][..]);
    }
    // Anything astray would come before these.
    b.say(To::Others, Channel::ORDERED, b"end");
    assert_eq!([a.story(1), c.story(1)], [["2: end"]; 2]);
    outsider.say(To::Others, Channel::ORDERED, b"end");
    outsider.say(To::Member(outsider.id()), Channel::ORDERED, b"me");
    assert_eq!([neighbour.story(1), outsider.story(1)], [["1: end"], ["1: me"]]);
}

#[test]
fn under_loss_the_last_reliable_latest_of_each_sender_target_and_key_arrives() {
    let (_server, address) = serve("--set connection.timeout=60s");
    let [mut a, mut b, mut listener] = party(address, "den", &lossy());
    let streams = [(To::Others, 0), (To::Others, 1), (To::Member(listener.id()), 0)];
    for value in 0..=100 {
        for sender in [&mut a, &mut b] {
            for (to, key) in streams {
                sender.client.send_keyed(to, Channel::LATEST, key, &[value]).unwrap();
            }
            sender.client.send(To::Member(sender.id()), Channel::LATEST, &[value]).unwrap();
            sender.client.flush();
        }
    }
    let mut newest = BTreeMap::new();
    while newest.values().filter(|value| **value == 100).count() < 2 * streams.len() {
        let RoomEvent::Message { from, direct, key, data, .. } = listener.next() else { panic!() };
        assert!(newest.insert((from, direct, key), data[0]) < Some(data[0]), "it went backwards");
    }
}

#[test]
fn under_loss_a_member_joins_before_their_messages_and_leaves_after_the_ordered_ones() {
    let (_server, address) = serve("--set connection.timeout=60s --set rooms.gather=0");
    let [mut listener] = party(address, "den", &lossy());
    for _ in 0..10 {
        let mut visitor = Guest::join(address, "den");
        for number in 0..20 {
            visitor.say(To::Others, Channel::RELIABLE, &[number; 600]);
            visitor.say(To::Others, Channel::ORDERED, &[number; 600]);
        }
    }
    // By visitor: the ordered messages so far, and the others.
    let (mut heard, mut left) = (BTreeMap::new(), 0);
    while left < 10 || heard.values().any(|(_, unordered)| *unordered != (1 << 20) - 1) {
        match listener.next() {
            RoomEvent::Joined { member, .. } => _ = heard.insert(member.id(), (0, 0u32)),
            RoomEvent::Message { from, channel, data, .. } => {
                let (ordered, unordered) = heard.get_mut(&from).expect("`Joined` comes first");
                if channel == Channel::ORDERED {
                    assert_eq!(std::mem::replace(ordered, data[0] + 1), data[0]);
                } else {
                    assert_eq!(*unordered >> data[0] & 1, 0, "it came twice");
                    *unordered |= 1 << data[0];
                }
            }
            RoomEvent::Left { member, .. } => {
                assert_eq!(heard[&member.id()].0, 20);
                left += 1;
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_message_outside_the_format_closes_its_sender_alone() {
    let (_server, address) = serve("");
    let [mut witness] = party(address, "den", &patient());
    for (id, junk) in (2..).zip([&[][..], &[0x11, 1, 0, 0], &[2, 0x80], &[1, 0xff, 0xff, 0x7f]]) {
        let config = Request::new("den").apply(patient()).unwrap();
        let mut stranger = Client::connect(address, config).unwrap();
        stranger.send(Channel::ORDERED, &[2, 99, 0, b'?']).unwrap();
        say(&mut stranger, Channel::ORDERED, junk);
        assert_eq!(witness.story(2), [format!("{id} joined"), format!("{id} was removed")]);
    }
}

#[test]
fn a_reliable_message_that_is_too_large_is_never_just_skipped() {
    let (_server, address) = serve("--set limits.message_to_client=8KiB");
    let [mut sender, mut roomy] = party(address, "den", &patient());
    let config = patient().with("limits.message_to_client", "1KiB").unwrap();
    let mut narrow = Guest::with(address, config, &Request::new("den"));
    sender.say(To::Others, Channel::RELIABLE, &[0; 4000]);
    assert_eq!(roomy.hear().1.len(), 4000);
    assert_eq!(Dismissal::of(&narrow.end()), Some(Dismissal::TooLarge));
    sender.say(To::Others, Channel::RELIABLE, &[0; 9000]);
    assert_eq!(Dismissal::of(&sender.end()), Some(Dismissal::TooLarge));
}

#[test]
fn an_unreliable_message_is_refused_unless_the_relay_can_pass_it_on() {
    for (settings, too_large) in [("", 75_000), ("--set limits.max_fragments=4", 5000)] {
        let (_server, address) = serve(settings);
        let [mut sender, mut receiver] = party(address, "den", &patient());
        let ways =
            [(To::Others, Channel::UNRELIABLE), (To::Member(receiver.id()), Channel::SEQUENCED)];
        for (to, channel) in ways {
            let outcome = sender.client.send(to, channel, &vec![7; too_large]);
            let Err(SendError::TooLarge { size, limit, .. }) = outcome else {
                panic!("{outcome:?}")
            };
            assert!(size == too_large && limit > too_large * 9 / 10, "{size} and {limit}");
            assert!(sender.client.send(to, channel, &vec![7; limit + 1]).is_err());
            sender.say(to, channel, &vec![7; limit]);
            assert_eq!(receiver.hear(), (sender.id(), vec![7; limit]));
        }
    }
}
