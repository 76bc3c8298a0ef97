//! Slow clients, greedy clients, and messages that cannot be delivered.

use bevy_replicon::prelude::*;
use drumfire::{Channel, ChannelSpec, Client, Config, Delivery};
use drumfire_bevy::{Limits, code};

use crate::game::{Game, ORDERED, UNORDERED, UNRELIABLE, closed_here, closed_there, only};
use crate::rig::{ADDRESS, CLEAN, Rig};

/// The engine then queues about 300 KB of reliable messages.
fn little_memory() -> Config {
    Config::default().with("limits.memory", "1MiB").unwrap()
}

#[test]
fn a_slow_client_gets_every_reliable_message_in_order() {
    let mut rig = Rig::new(1, little_memory());
    let (slow, _) = rig.join("rtt=60ms,loss=2%,rate=2mbit");
    for number in 0..1500 {
        // A small message would fit where the large one before it did not.
        rig.server.tell::<ORDERED>(only(slow), number, if number % 2 == 0 { 1500 } else { 1 });
        if number % 50 == 0 {
            rig.frame();
        }
    }
    assert!(rig.server().backlog() > 100_000 && rig.counter("sends_refused") > 0);
    rig.until(20, |rig| rig.clients[0].numbers(ORDERED).len() == 1500);
    assert_eq!(rig.clients[0].numbers(ORDERED), (0..1500).collect::<Vec<_>>());
    assert_eq!(rig.server().backlog(), 0);
}

#[test]
fn a_frozen_client_holds_bounded_memory_and_delays_nobody() {
    let mut rig = Rig::new(2, Config::default());
    rig.server.insert_resource(Limits { backlog: 1 << 20, ..Limits::default() });
    rig.join(CLEAN);
    let (healthy, _) = rig.join(CLEAN);
    rig.frozen = Some(0);
    let mut most = 0;
    for number in 0..120 {
        rig.server.tell::<ORDERED>(SendTargets::CLIENTS_ONLY, number, 100_000);
        rig.frame();
        most = most.max(rig.server().backlog());
        let behind = number as usize + 1 - rig.clients[1].numbers(ORDERED).len();
        assert!(number < 60 || behind <= 3, "{behind} messages behind at {number}");
    }
    assert!((900_000..=1 << 20).contains(&most), "{most}");
    assert_eq!(closed_here(&rig.departure()), Some(code::BACKLOG));
    assert_eq!((rig.authorized(), rig.server().backlog()), (vec![healthy], 0));
    rig.frozen = None;
    assert_eq!(closed_there(&rig.ending(0)), Some(code::BACKLOG));
    assert!(rig.clients[0].log().disconnected[0].data_left);
}

#[test]
fn past_the_servers_limit_the_client_who_holds_most_goes() {
    let mut rig = Rig::new(3, Config::default());
    rig.server.insert_resource(Limits { server_backlog: 4 << 20, ..Limits::default() });
    let clients = [5, 7, 5].map(|messages| (rig.join(CLEAN).0, messages));
    for (client, messages) in clients {
        (0..messages)
            .for_each(|number| rig.server.tell::<ORDERED>(only(client), number, 1_000_000));
    }
    assert_eq!(closed_there(&rig.ending(1)), Some(code::BACKLOG));
    rig.until(20, |rig| [0, 2].iter().all(|index| rig.clients[*index].numbers(ORDERED).len() == 5));
    assert_eq!(rig.server.log().left.len(), 1);
}

#[test]
fn a_greedy_client_gets_only_its_share_of_each_frame_and_loses_nothing_reliable() {
    let mut rig = Rig::new(4, Config::default());
    rig.server.insert_resource(Limits { messages_per_frame: 100, ..Limits::default() });
    rig.join(CLEAN);
    rig.join(CLEAN);
    let (mut most, mut seen) = (0, [0; 2]);
    for frame in 0..40 {
        for number in frame * 300..(frame + 1) * 300 {
            rig.clients[0].tell_server::<ORDERED>(number, 10);
            rig.clients[0].tell_server::<UNRELIABLE>(number, 0);
        }
        rig.clients[1].tell_server::<UNORDERED>(frame, 0);
        rig.frame();
        let now = [ORDERED, UNRELIABLE].map(|kind| rig.server.log().notes[kind].len());
        assert!(now[0] - seen[0] <= 100 && now[1] - seen[1] <= 100, "{seen:?} {now:?}");
        assert!(rig.server.numbers(UNORDERED).len() + 1 >= frame as usize);
        most = most.max(rig.server().backlog());
        seen = now;
    }
    // Without the pause, 8,000 messages would be waiting.
    assert!(most < 4000 * 64, "{most}");
    assert!(rig.server().dropped_messages() > 5000);
    rig.until(10, |rig| rig.server.log().notes[ORDERED].len() == 12_000);
    assert_eq!(rig.server.numbers(ORDERED), (0..12_000).collect::<Vec<_>>());
}

#[test]
fn a_client_that_outruns_its_link_holds_bounded_memory() {
    let mut rig = Rig::new(5, Config::default());
    rig.join("rtt=20ms,rate=1mbit");
    rig.clients[0].insert_resource(Limits { backlog: 1 << 20, ..Limits::default() });
    (0..6).for_each(|number| rig.clients[0].tell_server::<ORDERED>(number, 1_000_000));
    assert_eq!(closed_here(&rig.ending(0)), Some(code::BACKLOG));
    assert!(rig.clients[0].log().disconnected[0].data_left);
    assert_eq!(closed_there(&rig.departure()), Some(code::BACKLOG));
}

#[test]
fn a_message_over_the_limit_ends_the_connection_with_the_sizes() {
    let mut rig = Rig::new(6, Config::default().with_max_message(2048, 4096).unwrap());
    rig.join(CLEAN);
    let (second, _) = rig.join(CLEAN);
    rig.clients[0].tell_server::<ORDERED>(0, 3000);
    assert_eq!(closed_here(&rig.ending(0)), Some(code::TOO_LARGE));
    assert!(rig.departure().to_string().contains("over the limit of 2048"));

    rig.server.tell::<ORDERED>(only(second), 0, 33 << 20);
    assert_eq!(closed_there(&rig.ending(1)), Some(code::TOO_LARGE));
}

#[test]
fn a_message_on_a_channel_that_is_not_replicons_ends_only_its_senders_connection() {
    use Delivery::{Reliable, ReliableOrdered, Sequenced, Unreliable};
    let to_server = [ReliableOrdered, ReliableOrdered, ReliableOrdered, Reliable, Unreliable];
    let to_client = [ReliableOrdered, Sequenced, Unreliable, ReliableOrdered, Reliable, Unreliable];
    let modes = to_server.into_iter().chain(to_client).zip(0..);
    let config = modes.fold(Config::default(), |config, (mode, number)| {
        config.with_channel(Channel::custom(number), ChannelSpec::new(mode))
    });
    let mut rig = Rig::new(7, Config::default());
    let (bystander, _) = rig.join(CLEAN);
    let strays: [(_, &[u8]); 4] = [
        (Channel::ORDERED, &[0]),
        (Channel::custom(5), &[0]),
        (Channel::RELIABLE, &[]),
        (Channel::RELIABLE, &[5, 0]),
    ];
    for (index, (channel, data)) in strays.into_iter().enumerate() {
        let mut stray = Client::begin_connect(ADDRESS, config.clone()).unwrap();
        rig.until(2, |_| stray.is_connected());
        stray.send(channel, data).unwrap();
        stray.flush();
        rig.until(2, |rig| rig.server.log().left.len() > index);
        assert_eq!(closed_here(&rig.server.log().left[index]), Some(code::PROTOCOL_MISMATCH));
    }
    assert_eq!(rig.authorized(), [bystander]);
}
