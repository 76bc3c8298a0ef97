//! The newest state wins: what a channel gives up when the link cannot carry all that is sent.

use std::time::Duration;

use drumfire::simulator::{ClientId, PathId, Simulation};
use drumfire::{Channel, Config, Event, Message, PlayerId, SendError};
use drumfire_tests::scenarios::{Steps, config, ms, pair_on, secs};
use rayon::prelude::*;

const SUPERSEDING: [Channel; 2] = [Channel::SEQUENCED, Channel::LATEST];
const SLOW: &str = "rtt=40ms,rate=2mbit";

struct Pair {
    sim: Simulation,
    path: PathId,
    client: ClientId,
    player: PlayerId,
    /// Whether the client is the one who sends.
    up: bool,
}

impl Pair {
    fn new(link: &str, up: bool) -> Pair {
        Pair::with_config(&Config::default(), link, up)
    }

    fn with_config(config: &Config, link: &str, up: bool) -> Pair {
        let (sim, path, client, player) = pair_on(1, config, link);
        Pair { sim, path, client, player, up }
    }

    /// A message that says its key and when it was sent.
    fn send(&mut self, channel: Channel, key: u32, len: usize) -> Result<(), SendError> {
        let mut data = vec![0; len];
        data[..4].copy_from_slice(&key.to_le_bytes());
        data[4..8].copy_from_slice(&(self.sim.elapsed().as_millis() as u32).to_le_bytes());
        let message = Message::new(channel, &data).key(key);
        match self.up {
            true => self.sim.client(self.client).send_message(message),
            false => self.sim.server.sender().send_message(self.player, message),
        }
    }

    /// Flushes, lets time pass, and returns the key and the time of sending of all that came.
    fn run(&mut self, time: Duration) -> Vec<(u32, Duration)> {
        self.sim.flush_client(self.client);
        self.sim.server.flush();
        self.sim.run(time);
        let frames = [self.sim.client(self.client).poll(), self.sim.server.poll().unwrap()];
        let read = |event| {
            let Event::Message { data, .. } = event else { return None };
            let word = |n: usize| u32::from_le_bytes(data.as_chunks().0[n]);
            Some((word(0), ms(word(1).into())))
        };
        frames.iter().flatten().filter_map(read).collect()
    }
}

/// A game that sends the state of every key each tick.
#[derive(Clone, Copy, Debug)]
struct World {
    link: &'static str,
    keys: u32,
    len: usize,
    tick: Duration,
}

impl World {
    /// In each direction, no send is refused, and once the connection has settled the receiver's
    /// view of no key is ever older than `bound`.
    fn stays_within(self, channel: Channel, bound: Duration) {
        [false, true].into_par_iter().for_each(|up| {
            let mut pair = Pair::new(self.link, up);
            let (settled, mut view) = (secs(2) + bound, vec![Duration::ZERO; self.keys as usize]);
            let what = format!("{self:?} on {channel:?}, up: {up}");
            while pair.sim.elapsed() < settled + secs(2) + bound {
                for key in 0..self.keys {
                    assert_eq!(pair.send(channel, key, self.len), Ok(()), "key {key} of {what}");
                }
                for (key, sent) in pair.run(self.tick) {
                    let before = std::mem::replace(&mut view[key as usize], sent);
                    assert!(before < sent, "key {key} went backwards in {what}");
                }
                let age = pair.sim.elapsed() - *view.iter().min().unwrap();
                assert!(pair.sim.elapsed() < settled || age <= bound, "{age:?} old in {what}");
            }
            pair.run(secs(30));
            let queued = pair.sim.client(pair.client).queued(channel)
                + pair.sim.server.sender().queued(pair.player, channel).unwrap();
            assert_eq!((queued, pair.sim.stat("send_queue_bytes")), (0, 0), "{what}");
        });
    }
}

#[test]
fn thousands_of_keys_all_stay_fresh_on_a_clean_link() {
    let world = World { link: "rtt=40ms", keys: 3000, len: 24, tick: ms(50) };
    SUPERSEDING.into_iter().for_each(|channel| world.stays_within(channel, ms(150)));
}

/// The link takes about 125 ms for a thousand keys.
#[test]
fn keys_take_turns_on_a_slow_link() {
    for (keys, bound) in [(1000, ms(350)), (5000, ms(1000))] {
        let world = World { link: SLOW, keys, len: 24, tick: ms(50) };
        SUPERSEDING.into_iter().for_each(|channel| world.stays_within(channel, bound));
    }
}

/// The link takes about 85 ms for each message.
#[test]
fn fragmented_states_take_turns_and_are_finished_once_begun() {
    for (keys, bound) in [(1, ms(350)), (20, ms(2300))] {
        let world = World { link: SLOW, keys, len: 20_000, tick: ms(50) };
        SUPERSEDING.into_iter().for_each(|channel| world.stays_within(channel, bound));
    }
}

/// Between two ticks, most of the messages expire.
#[test]
fn a_key_whose_message_expired_keeps_its_turn() {
    World { link: SLOW, keys: 100, len: 4000, tick: secs(1) }
        .stays_within(Channel::SEQUENCED, secs(5));
}

/// The link takes about half a second for each message.
#[test]
fn a_reliable_state_near_the_size_of_its_budget_is_still_replaced() {
    let mut pair = Pair::new("rtt=40ms,rate=50mbit", false);
    for _ in 0..40 {
        assert_eq!(pair.send(Channel::LATEST, 0, 3 << 20), Ok(()));
        for (_, sent) in pair.run(ms(100)) {
            assert!(pair.sim.elapsed() - sent < ms(1200));
        }
    }
    let last = pair.sim.elapsed() - ms(100);
    assert_eq!(pair.run(secs(2)).last().unwrap().1.as_millis(), last.as_millis());
}

#[test]
fn messages_of_one_key_all_go_if_the_link_has_room() {
    let mut pair = Pair::new("rtt=40ms", false);
    let mut came = 0;
    for _ in 0..100 {
        for _ in 0..3 {
            (0..4).for_each(|_| pair.send(Channel::SEQUENCED, 0, 1000).unwrap());
            came += pair.run(ms(1)).len();
        }
        came += pair.run(ms(47)).len();
    }
    assert_eq!((came, pair.sim.stat("messages_superseded")), (1200, 0));
}

#[test]
fn after_an_outage_only_the_newest_state_is_sent_and_the_rest_is_unconfirmed() {
    let config = Config::default().with("congestion.max_window", "32KiB").unwrap();
    let mut pair = Pair::with_config(&config, "rtt=40ms", false);
    pair.sim.network.change_path(pair.path, "loss=100%");
    for tag in 0..300 {
        let message = Message::new(Channel::SEQUENCED, &[0; 1000]).receipt(tag);
        pair.sim.server_queue(pair.player, message);
        pair.sim.server.flush();
        pair.sim.run(ms(1));
    }
    pair.sim.network.change_path(pair.path, "rtt=40ms");
    pair.sim.run(secs(3));
    let mut receipts: Vec<_> = (pair.sim.server.poll().unwrap().iter())
        .map(|event| match event {
            Event::Receipt { tag, delivered, .. } => (tag, delivered),
            other => panic!("{other:?}"),
        })
        .collect();
    receipts.sort_unstable();
    assert_eq!(receipts, Vec::from_iter((0..300).map(|tag| (tag, tag == 299))));
}

/// Ten times what the link carries. Its budget holds about 100 ms of that.
#[test]
fn a_queue_over_its_budget_sheds_its_oldest_messages() {
    for channel in [Channel::UNRELIABLE, Channel::SEQUENCED] {
        let (mut pair, mut keys, mut newest) = (Pair::new(SLOW, false), 0.., 0);
        for tick in 0..400 {
            for key in keys.by_ref().take(25) {
                assert_eq!(pair.send(channel, key, 1000), Ok(()), "{channel:?}");
            }
            for (_, sent) in pair.run(ms(10)) {
                let age = pair.sim.elapsed() - sent;
                assert!(tick < 200 || age < ms(250), "{age:?} old on {channel:?}");
            }
            assert!(pair.sim.server.sender().queued(pair.player, channel) <= Some(256 << 10));
        }
        pair.run(ms(400)).into_iter().for_each(|(key, _)| newest = newest.max(key));
        let [shed, expired] = pair.sim.stats(["messages_shed", "messages_expired"]);
        assert!(newest > 9750 && shed > 0 && shed + expired > 8000, "{newest} {shed} {expired}");
    }
}

#[test]
fn a_game_that_sends_without_end_meets_a_limit_even_with_empty_messages() {
    for (channel, most) in
        [(Channel::UNRELIABLE, 10_000), (Channel::SEQUENCED, 60_000), (Channel::LATEST, 70_000)]
    {
        let Pair { mut sim, player, .. } = Pair::new(SLOW, false);
        let mut send =
            |key| sim.server.sender().send_message(player, Message::new(channel, &[]).key(key));
        assert_eq!((0..most).find_map(|key| send(key).err()), Some(SendError::Full));
    }
}

/// Small unreliable messages in a row travel to the shard packed, which nobody may notice.
#[test]
fn a_run_of_small_messages_arrives_whole_and_costs_what_they_would_singly() {
    for (seed, channel) in
        (0..20).zip([Channel::UNRELIABLE, Channel::SEQUENCED].into_iter().cycle())
    {
        let config = config(&[("network.max_datagram", ["508", "auto"][seed as usize / 2 % 2])]);
        let (mut sim, _, client, player) = pair_on(seed, &config, "rtt=20ms");
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut new_message = |number: u32| {
            let len = rng.usize(..600) >> rng.u32(..8);
            (number << rng.u32(..24), vec![number as u8; len])
        };
        let messages = Vec::from_iter((0..150).map(&mut new_message));
        for (key, data) in &messages {
            sim.server
                .sender()
                .send_message(player, Message::new(channel, data).key(*key))
                .unwrap();
        }
        let cost = messages.iter().map(|(_, data)| 80 + data.len()).sum();
        assert_eq!(sim.server.sender().queued(player, channel), Some(cost));
        sim.server.flush();
        sim.run(ms(100));
        let frame = sim.client(client).poll();
        let arrived = frame.iter().filter_map(|event| match event {
            Event::Message { data, .. } => Some(data),
            _ => None,
        });
        assert!(arrived.eq(messages.iter().map(|(_, data)| &data[..])), "seed {seed}");

        // These fall behind a full socket, and are taken apart.
        sim.limit_writes(0);
        for _ in 0..30 {
            for (key, data) in &messages {
                let _ =
                    sim.server.sender().send_message(player, Message::new(channel, data).key(*key));
            }
            sim.server.flush();
            sim.run(ms(10));
        }
        sim.limit_writes(usize::MAX);
        sim.run(ms(2000));
        assert_eq!(sim.server.sender().queued(player, channel), Some(0), "seed {seed}");
        assert_eq!(sim.stat("send_queue_bytes"), 0);
    }
}
