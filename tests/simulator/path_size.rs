//! Datagrams that follow the size of their path.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use drumfire::simulator::{ClientId, Direction, Fate, PathId, Simulation, base_protocol};
use drumfire::{Channel, Config, Event, Message, PlayerId};
use drumfire_tests::harness::{Seen, seen};
use drumfire_tests::scenarios::{Steps, config, ms, number_of, numbered, secs, server_on};

/// What the link counts of a packet besides its datagram.
const HEADERS: usize = 28;

struct Session {
    sim: Simulation,
    path: PathId,
    client: ClientId,
    player: PlayerId,
}

impl Session {
    fn new(link: &str, server: &Config, client: &Config) -> Session {
        let (mut sim, path) = server_on(1, server, link);
        let (client, player) = sim.join(path, client);
        sim.run(secs(1));
        Session { sim, path, client, player }
    }

    fn on(link: &str) -> Session {
        Session::new(link, &Config::default(), &Config::default())
    }

    /// Datagrams over this size vanish from now on, both ways.
    fn narrow_to(&mut self, size: usize) {
        for direction in [Direction::Up, Direction::Down] {
            self.sim.network.link(self.path, direction).spec.mtu = Some(size + HEADERS);
        }
    }

    fn send(&mut self, channel: Channel, number: u64, len: usize) {
        self.sim.server_send(self.player, channel, &numbered(number, len));
    }

    /// The numbers of the messages that reach the client in this time.
    fn receive(&mut self, time: Duration) -> Vec<u64> {
        self.sim.run(time);
        let number = |event| match event {
            Event::Message { data, .. } => number_of(data),
            other => panic!("{other:?}"),
        };
        self.sim.client(self.client).poll().iter().map(number).collect()
    }

    /// Sends so many snapshots at 20 Hz, and returns how many arrive.
    fn stream(&mut self, count: u64, len: usize) -> usize {
        let tick = |number| {
            self.send(Channel::UNRELIABLE, number, len);
            self.receive(ms(50)).len()
        };
        (0..count).map(tick).sum()
    }

    fn size(&mut self) -> usize {
        self.sim.server.sender().link(self.player).unwrap().datagram_size()
    }
}

#[test]
fn a_long_delay_that_has_passed_does_not_put_off_the_search() {
    let mut it = Session::on("rtt=40ms");
    it.sim.network.change_path(it.path, "rtt=7s");
    for number in 0..200 {
        it.send(Channel::ORDERED, number, 8);
        it.receive(ms(100));
    }
    it.receive(secs(7));
    it.sim.network.change_path(it.path, "rtt=40ms");
    it.receive(secs(4));
    it.narrow_to(950);
    (0..4).for_each(|number| it.send(Channel::ORDERED, number, 1000));
    assert_eq!(it.receive(secs(4)), [0, 1, 2, 3]);
}

#[test]
fn a_reliable_message_arrives_soon_after_large_datagrams_begin_to_vanish() {
    for (algorithm, rtt) in [("udt", 1), ("udt", 40), ("udt", 150), ("udt-classic", 40)] {
        let config = config(&[("congestion.algorithm", algorithm)]);
        let mut it = Session::new(&format!("rtt={rtt}ms"), &config, &config);
        it.narrow_to(950);
        it.send(Channel::ORDERED, 1, 1000);
        it.sim.client_send(it.client, Channel::ORDERED, &numbered(2, 1000)).unwrap();
        let waited = (1..=300).find(|_| it.receive(ms(10)) == [1]).expect("within 3 s");
        println!("{algorithm}, {rtt} ms: {} ms", waited * 10);
        it.sim.run(secs(3) - ms(waited * 10));
        assert_eq!(it.sim.server.poll().unwrap().iter().count(), 1);
        assert_eq!(it.sim.stat("path_black_holes"), 1);
    }
}

#[test]
fn a_wide_path_is_found_once_there_is_data_that_gains() {
    let mut it = Session::on("rtt=40ms,mtu=1500");
    assert_eq!((it.stream(100, 400), it.size(), it.sim.stat("path_probes")), (100, 1200, 0));
    it.send(Channel::ORDERED, 1, 5000);
    let waited = (1..=200).find(|_| (it.sim.run(ms(10)), it.size()).1 == 1452).expect("within 2 s");
    println!("found in {} ms", waited * 10);
    assert_eq!(it.sim.client(it.client).link().unwrap().datagram_size(), 1200);
    assert_eq!(it.sim.stats(["path_probes", "path_increases"]), [1, 1]);
}

#[test]
fn the_search_ends_near_the_paths_size_and_its_lost_probes_count_as_no_loss() {
    let mut it = Session::on("rtt=40ms,mtu=1400");
    assert_eq!(it.stream(100, 4000), 100);
    assert!((1372 - 16..=1372).contains(&it.size()), "{}", it.size());
    let probes = it.sim.stat("path_probes");
    assert_eq!((it.stream(400, 4000), it.sim.stat("path_probes")), (400, probes));
    assert_eq!(it.sim.stats(["datagrams_lost", "parity_bytes_sent"]), [0, 0]);
    it.narrow_to(1452);
    it.stream(1000, 4000);
    assert_eq!(it.size(), 1452);
}

#[test]
fn a_set_size_is_a_limit_for_both_directions() {
    let (auto, set) = (Config::default(), config(&[("network.max_datagram", "1300")]));
    for (server, client) in [(&auto, &set), (&set, &auto)] {
        let (mut it, largest) = (Session::new("rtt=40ms", server, client), Rc::new(Cell::new(0)));
        let seen = largest.clone();
        it.sim.network.tap(move |it| (seen.set(seen.get().max(it.datagram.len())), Fate::Pass).1);
        it.sim.client_send(it.client, Channel::ORDERED, &numbered(0, 200_000)).unwrap();
        it.stream(40, 4000);
        assert_eq!((largest.get(), it.size()), (1300, 1300));
    }
}

#[test]
fn snapshots_that_all_vanish_come_back_at_the_size_that_passes() {
    for len in [1100, 4000] {
        let mut it = Session::on("rtt=40ms");
        it.stream(20, len);
        it.narrow_to(950);
        it.stream(100, len);
        assert_eq!(it.stream(100, len), 100);
        assert!((950 - 16..=950).contains(&it.size()), "{}", it.size());
    }
}

#[test]
fn the_largest_unreliable_message_still_passes_the_narrowest_path() {
    let mut it = Session::on("rtt=40ms");
    it.narrow_to(508);
    it.send(Channel::ORDERED, 1, 100_000);
    assert_eq!((it.receive(secs(5)), it.size()), (vec![1], 508));
    let data = numbered(2, 75_002);
    let message = Message::new(Channel::SEQUENCED, &data).key(u32::MAX).receipt(7);
    it.sim.server_queue(it.player, message);
    it.sim.server.flush();
    assert_eq!(it.receive(secs(2)), [2]);
    assert!(seen(&it.sim.server.poll().unwrap()).contains(&Seen::Receipt(7, true)));
}

#[test]
fn a_message_that_is_half_sent_when_the_path_shrinks_begins_again() {
    let mut it = Session::on("rtt=4ms,rate=2mbit,queue=200kb");
    it.send(Channel::ORDERED, 1, 100_000);
    assert_eq!((it.receive(secs(3)), it.size()), (vec![1], 1452));
    it.send(Channel::UNRELIABLE, 2, 70_000);
    it.sim.run(ms(20));
    it.sim.move_client(it.client, ([127, 9, 9, 9], 4000).into());
    it.sim.client_send(it.client, Channel::ORDERED, b"from here").unwrap();
    assert_eq!(it.receive(secs(2)), [2]);
    assert!(it.sim.stat("fragments_sent") > 70_000 / 1172 + 1);
}

/// A released client lists neither capability, and would end the connection at an overlap.
#[test]
fn a_peer_without_the_capabilities_gets_no_probe_no_parity_and_no_other_size() {
    let mut it =
        Session::new("rtt=40ms,loss=5%", &Config::default(), &base_protocol(Config::default()));
    it.stream(200, 4000);
    it.narrow_to(950);
    it.stream(40, 4000);
    assert_eq!(it.sim.stats(["path_probes", "parity_bytes_sent"]), [0, 0]);
    assert_eq!(it.size(), 1200);
}

/// The old segments are only late, so they meet their own pieces in every order.
#[test]
fn segments_that_were_cut_again_are_delivered_once_whichever_copies_arrive() {
    for (channel, seed) in (0..20).flat_map(|n| [(Channel::RELIABLE, n), (Channel::ORDERED, n)]) {
        let (mut it, mut rng) = (Session::on("rtt=40ms"), fastrand::Rng::with_seed(seed));
        (0..40).for_each(|n| it.send(channel, n, rng.choice([20, 300, 1000, 3000]).unwrap()));
        it.sim.network.tap(move |it| match it.datagram.len() {
            ..=508 if rng.u8(..5) > 0 => Fate::Pass,
            ..=508 => Fate::Drop,
            _ => Fate::Delay(ms(rng.u64(700..2000))),
        });
        let mut numbers = it.receive(secs(30));
        assert!(numbers.is_sorted() || channel == Channel::RELIABLE);
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..40), "seed {seed}");
    }
}

#[test]
fn neither_an_outage_nor_random_loss_is_taken_for_a_narrow_path() {
    let mut it = Session::on("rtt=40ms,loss=5%");
    it.stream(400, 4000);
    it.send(Channel::ORDERED, 0, 50_000);
    it.sim.network.change_path(it.path, "rtt=40ms,loss=100%");
    it.stream(80, 4000);
    it.sim.network.change_path(it.path, "rtt=40ms,loss=5%,burst=3");
    it.stream(400, 4000);
    assert_eq!((it.size(), it.sim.stat("path_black_holes")), (1452, 0));
}

#[test]
fn a_lossy_path_that_narrows_serves_as_well_as_one_that_was_always_narrow() {
    let arrived = |wide_ticks| {
        let mut it = Session::on("rtt=40ms,loss=2%");
        it.stream(wide_ticks, 20_000);
        it.narrow_to(1280 - HEADERS);
        it.stream(100, 20_000);
        it.stream(600, 20_000)
    };
    let [always, narrowed] = [0, 200].map(arrived);
    assert!(always > 560 && narrowed > 560, "{always} and {narrowed} of 600");
}

#[test]
fn a_new_address_starts_again_from_the_size_of_the_handshake() {
    let mut it = Session::on("rtt=40ms,rate=5mbit");
    it.send(Channel::ORDERED, 1, 600_000);
    it.sim.client_send(it.client, Channel::ORDERED, &numbered(2, 600_000)).unwrap();
    it.sim.run(ms(500));
    assert_eq!(it.size(), 1452);
    it.narrow_to(1200);
    it.sim.move_client(it.client, ([127, 9, 9, 9], 4000).into());
    assert_eq!((it.receive(secs(5)), it.size()), (vec![1], 1200));
    assert_eq!((it.sim.stat("roams"), it.sim.stat("path_black_holes")), (1, 0));
    assert_eq!(it.sim.client(it.client).link().unwrap().datagram_size(), 1200);
}
