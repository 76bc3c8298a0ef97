//! Memory and time are shared, and each limit falls on whoever caused it.

use std::time::Instant;

use drumfire::{Bytes, Event, Message, SendError};

use super::*;

const TICK: Duration = Duration::from_millis(50);
const RELIABLE: [Channel; 3] = [Channel::RELIABLE, Channel::ORDERED, Channel::LATEST];

#[test]
fn only_those_who_upload_to_an_inbox_that_is_not_polled_wait() {
    let (mut sim, path) = start(&config(&[("limits.memory", "64MiB")]));
    let (uploaders, players) = crowd(&mut sim, path, 12);
    let (honest, _) = sim.join(path, &Config::default());
    let mut room = sim.server.new_inbox();
    players.iter().for_each(|player| sim.move_player(*player, &room.id()));
    sim.run(MS);
    poll(&mut sim);
    for (client, number) in uploaders.iter().flat_map(|it| (0..39).map(move |n| (*it, n))) {
        sim.client_send(client, Channel::ORDERED, &numbered(number, 100_000)).unwrap();
    }
    let mut heard = Vec::new();
    for tick in 0..400 {
        sim.client_send(honest, Channel::ORDERED, &numbered(tick, 5000)).unwrap();
        sim.run(TICK);
        heard.extend(poll(&mut sim));
    }
    assert!(heard.len() >= 398 && numbers(&heard, Channel::ORDERED).len() == heard.len());
    assert!(sim.stat("inbox_bytes") + sim.stat("stream_bytes") <= 28 << 20);
    assert_eq!(sim.stat("players"), 13);

    let mut uploaded = 0;
    assert!(sim.run_until(60 * SECOND, |_| {
        uploaded += numbers(&seen(&room.poll().unwrap()), Channel::ORDERED).len();
        uploaded == 12 * 39
    }));
}

#[test]
fn sends_to_a_healthy_player_succeed_however_many_others_have_stopped_polling() {
    for sleepers in [20, 200] {
        let (mut sim, path) = start(&config(&[("limits.memory", "64MiB")]));
        let narrow = config(&[("limits.receive_window", "16KiB")]);
        (0..sleepers).for_each(|_| _ = sim.add_client(path, &narrow));
        let players = admit(&mut sim, sleepers);
        let (client, healthy) = sim.join(path, &Config::default());
        let mut heard = Vec::new();
        for round in 0..30 {
            for player in &players {
                while sim.server.send(*player, Channel::ORDERED, &[0; 50_000]).is_ok() {}
            }
            // So many that their first messages fill the memory must be closed, which takes a while.
            let size = if sleepers == 20 || round >= 20 { 200_000 } else { 1000 };
            sim.server_send(healthy, Channel::ORDERED, &numbered(round, size));
            sim.run(SECOND);
            poll(&mut sim);
            heard.extend(numbers(&sim.client_news(client), Channel::ORDERED));
        }
        assert_eq!(heard, Vec::from_iter(0..30));
        assert_eq!(sim.stat("memory_evictions") > 0, sleepers == 200);
    }
}

#[test]
fn shared_bytes_count_once_however_they_are_sent() {
    let (mut sim, path) = start(&Config::default());
    let (_, players) = crowd(&mut sim, path, 128);
    let map = Bytes::from(vec![7; 5_000_000]);
    for player in &players {
        let mut sender = sim.server.sender().clone();
        sender.send_message(*player, Message::shared(Channel::ORDERED, &map)).unwrap();
    }
    assert_eq!(sim.stat("send_queue_bytes"), 5_000_000);
    players.iter().for_each(|player| sim.server.sender().close(*player, 0, ""));
    sim.network.change_path(path, "loss=100%");
    sim.server.flush();
    sim.run(6 * SECOND);
    assert_nothing_is_held(&mut sim);
}

#[test]
fn one_players_unreliable_flood_leaves_room_in_the_frame_for_the_others() {
    let (mut sim, path) = start(&config(&[("limits.inbox_memory", "1MiB")]));
    let ((flooder, _), (honest, _)) =
        (sim.join(path, &Config::default()), sim.join(path, &Config::default()));
    for _ in 0..100 {
        (0..1000).for_each(|_| _ = sim.client(flooder).send(Channel::UNRELIABLE, &[]));
        let _ = sim.client_send(flooder, Channel::UNRELIABLE, &[]);
        sim.run(RTT);
    }
    sim.client_send(honest, Channel::SEQUENCED, &numbered(7, 100)).unwrap();
    sim.run(RTT);
    let news = poll(&mut sim);
    assert_eq!(numbers(&news, Channel::SEQUENCED), [7]);
    assert!(news.len() < 4000, "{}", news.len());
}

#[test]
fn a_frame_holds_only_so_many_of_one_players_empty_reliable_messages() {
    for channel in RELIABLE.into_iter().take(2) {
        let (mut sim, _, client, _) = pair();
        (0..500_000).for_each(|_| sim.client(client).send(channel, &[]).unwrap());
        sim.client_send(client, channel, &[]).unwrap();
        let mut frames = Vec::new();
        while frames.iter().sum::<usize>() < 500_001 {
            assert!(sim.elapsed() < 60 * SECOND, "{frames:?}");
            sim.run(SECOND);
            frames.push(sim.server.poll().unwrap().iter().count());
        }
        assert!(frames.iter().all(|count| *count < 70_000), "{frames:?}");
    }
}

/// The least of several tries, which a busy machine cannot make much longer.
fn best_time(mut work: impl FnMut()) -> Duration {
    let mut once = || {
        let began = Instant::now();
        work();
        began.elapsed()
    };
    (0..15).map(|_| once()).min().unwrap()
}

/// The cost's growth, not its size: a search for each message would make it a hundredfold.
#[test]
fn keeping_every_message_of_a_frame_grows_with_their_number_and_no_faster() {
    let [few, many] = [1000, 10_000].map(|count| {
        let (mut sim, _) = start(&config(&[("limits.receive_window", "64MiB")]));
        let path = sim.network.add_path("rtt=2ms");
        let (client, _) = sim.join(path, &config(&[("limits.reliable_queue", "64MiB")]));
        (0..count)
            .for_each(|n| sim.client_send(client, Channel::ORDERED, &numbered(n, 1100)).unwrap());
        sim.run(SECOND / 2);
        let frame = sim.server.poll().unwrap();
        assert_eq!(frame.iter().count(), count as usize);
        best_time(|| {
            for event in &frame {
                let Event::Message { data, .. } = event else { continue };
                assert_eq!(frame.keep(data).as_ptr(), data.as_ptr());
            }
        })
    });
    assert!(many < few * 35, "{few:?}, then {many:?}");
}

#[test]
fn a_step_takes_no_longer_beside_thousands_of_idle_inboxes() {
    let [alone, beside] = [0, 4000].map(|count| {
        let (mut sim, _, _, player) = pair();
        let mut inboxes: Vec<_> = (0..count).map(|_| sim.server.new_inbox()).collect();
        for inbox in inboxes.iter().map(|it| it.id()).chain([sim.server.inbox_id()]) {
            sim.server.sender().move_to(player, &inbox);
        }
        sim.server.flush();
        sim.run(MS);
        poll(&mut sim);
        inboxes.iter_mut().for_each(|inbox| drop(inbox.poll()));
        best_time(|| (0..200).for_each(|_| sim.run(Duration::ZERO)))
    });
    assert!(beside < alone * 3, "{alone:?}, then {beside:?}");
}

#[test]
fn a_refusal_says_which_limit_it_met() {
    use drumfire::Limit;

    for (memory, limit) in [("1GiB", Limit::ChannelBudget), ("8MiB", Limit::ServerMemory)] {
        let (mut sim, path) = start(&config(&[("limits.memory", memory)]));
        let (_, player) = sim.join(path, &Config::default());
        assert_eq!(sim.server.sender().limit_met(), None);
        let mut sends =
            std::iter::repeat_with(|| sim.server.send(player, Channel::ORDERED, &[0; 9000]));
        assert_eq!(sends.find_map(Result::err), Some(SendError::Full));
        assert_eq!(sim.server.sender().limit_met(), Some(limit));
        assert_eq!(sim.stat("sends_refused_memory"), u64::from(limit == Limit::ServerMemory));
    }
}
