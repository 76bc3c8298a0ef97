//! A match beside players who download, upload or join in a rush, on a server with a limited CPU.

use drumfire::{ChannelSpec, Delivery, Event};

use super::*;

const TICK: Duration = Duration::from_millis(32);
static MEGABYTE: [u8; 1_000_000] = [0; 1_000_000];

/// The first players send inputs and get snapshots. The others do only what a test has them do.
struct Match {
    sim: Simulation,
    path: PathId,
    clients: Vec<ClientId>,
    players: Vec<PlayerId>,
    playing: usize,
    /// Reliable bytes that have arrived at the clients, and at the server.
    downloaded: usize,
    uploaded: usize,
    joined: usize,
}

/// How the players fared: what arrived, and the worst delay beyond the path's.
#[derive(Debug, Default)]
struct Play {
    inputs: usize,
    snapshots: usize,
    /// An input's delay includes its wait for the next poll.
    input_delay: Duration,
    snapshot_delay: Duration,
    /// The snapshots whose delay was over 5 ms.
    late: usize,
}

impl Match {
    fn start(config: &Config, playing: usize, others: usize, datagram_micros: u64) -> Match {
        let (mut sim, path) = start(config);
        let (clients, players) = crowd(&mut sim, path, playing + others);
        sim.processor.datagram_cost = Duration::from_micros(datagram_micros);
        Match { sim, path, clients, players, playing, downloaded: 0, uploaded: 0, joined: 0 }
    }

    fn play(&mut self, ticks: usize) -> Play {
        let (mut play, sim) = (Play::default(), &mut self.sim);
        let stamp = |sim: &Simulation| (sim.elapsed().as_micros() as u64).to_le_bytes();
        let sent =
            |data: &[u8]| Duration::from_micros(u64::from_le_bytes(data.try_into().unwrap()));
        let origin = sim.now() - sim.elapsed();
        for _ in 0..ticks {
            let now = stamp(sim);
            all_send(sim, &self.clients[..self.playing], Channel::UNRELIABLE, &now);
            for player in &self.players[..self.playing] {
                sim.server.send(*player, Channel::UNRELIABLE, &now).unwrap();
            }
            sim.server.flush();
            sim.run(TICK);
            for event in &sim.server.poll().unwrap() {
                match event {
                    Event::Message { channel: Channel::UNRELIABLE, data, .. } => {
                        play.inputs += 1;
                        play.input_delay =
                            play.input_delay.max(sim.elapsed() - sent(data) - RTT / 2);
                    }
                    Event::Message { data, .. } => self.uploaded += data.len(),
                    Event::Connected { .. } => self.joined += 1,
                    other => panic!("{other:?} during the match"),
                }
            }
            for client in &self.clients {
                for event in &sim.client(*client).poll() {
                    match event {
                        Event::Message { channel: Channel::UNRELIABLE, data, arrived, .. } => {
                            play.snapshots += 1;
                            let delay = arrived - origin - sent(data) - RTT / 2;
                            play.snapshot_delay = play.snapshot_delay.max(delay);
                            play.late += usize::from(delay > 5 * MS);
                        }
                        Event::Message { data, .. } => self.downloaded += data.len(),
                        other => panic!("{other:?} during the match"),
                    }
                }
            }
        }
        play
    }

    fn send_to_all(&mut self, data: &[u8]) {
        for player in &self.players {
            data.chunks(50_000)
                .for_each(|part| self.sim.server.send(*player, Channel::ORDERED, part).unwrap());
        }
    }
}

#[test]
fn snapshots_go_before_a_download_that_takes_all_the_cpu() {
    let mut game = Match::start(&Config::default(), 300, 0, 10);
    game.send_to_all(&MEGABYTE[..500_000]);
    let play = game.play(30);
    assert!((80e6..149e6).contains(&(game.downloaded as f64)), "{}", game.downloaded);
    assert_eq!((play.inputs, play.snapshots), (9000, 9000));
    assert!(play.snapshot_delay < 15 * MS, "{play:?}");
    game.play(40);
    assert_eq!(game.downloaded, 300 * 500_000);
}

#[test]
fn all_downloads_together_keep_to_the_bulk_rate_and_share_it() {
    for (players, shards) in [(1, "2"), (20, "1"), (20, "2"), (60, "3")] {
        let capped = config(&[("limits.bulk_rate", "1MiB"), ("threads.shards", shards)]);
        let mut game = Match::start(&capped, players, 0, 0);
        let size = 3_600_000 / players;
        game.send_to_all(&vec![0; size]);
        let play = game.play(47);
        let sender = game.sim.server.sender();
        let sent = |player: &PlayerId| size - sender.queued(*player, Channel::ORDERED).unwrap();
        let sent = Vec::from_iter(game.players.iter().map(sent));
        let total: usize = sent.iter().sum();
        let rate = total as f64 / (47 * TICK).as_secs_f64();
        assert!((0.9..1.0).contains(&(rate / f64::from(1 << 20))), "{rate} for {players}");
        assert!(sent.iter().all(|bytes| *bytes > total / players / 2), "{sent:?}");
        assert!(play.snapshots == 47 * players && play.snapshot_delay < MS, "{play:?}");
        game.play(80);
        assert_eq!(game.downloaded, 3_600_000);
    }
}

#[test]
fn a_large_message_does_not_wait_for_a_round_of_all_the_downloads() {
    let mut game = Match::start(&config(&[("limits.bulk_rate", "1MiB")]), 1, 200, 0);
    for player in &game.players[1..] {
        game.sim.server.send(*player, Channel::ORDERED, &MEGABYTE).unwrap();
    }
    game.play(30);
    game.sim.server.send(game.players[0], Channel::ORDERED, &[0; 20_000]).unwrap();
    game.play(3);
    assert_eq!(game.downloaded, 20_000);
}

#[test]
fn a_channel_of_raised_priority_is_outside_the_bulk_rate() {
    const STATE: Channel = Channel::custom(0);
    let spec = ChannelSpec::new(Delivery::ReliableOrdered).priority(1);
    let capped = config(&[("limits.bulk_rate", "4KiB")]).with_channel(STATE, spec);
    let (mut sim, _, _, player) = pair_on(1, &capped, "rtt=20ms");
    let channels = [Channel::ORDERED, STATE];
    channels.iter().for_each(|channel| sim.server.send(player, *channel, &MEGABYTE).unwrap());
    sim.server.flush();
    sim.run(SECOND);
    let [download, state] = channels.map(|it| sim.server.sender().queued(player, it).unwrap());
    assert!(download > 990_000 && state == 0, "{download}, {state}");
}

/// Each waits ten seconds for a turn, which is twice the close's deadline.
#[test]
fn players_who_are_closing_keep_to_the_bulk_rate_and_lose_nothing_by_it() {
    let (mut sim, path) =
        start(&config(&[("limits.bulk_rate", "12KiB"), ("network.max_datagram", "1200")]));
    let (clients, players) = crowd(&mut sim, path, 100);
    for player in players {
        sim.server.send(player, Channel::ORDERED, &[0; 15_000]).unwrap();
        sim.server.sender().close(player, 0, "");
    }
    sim.server.flush();
    let before = sim.stat("bytes_sent");
    sim.run(10 * SECOND);
    let sent = sim.stat("bytes_sent") - before - 1200 * sim.stat("path_probes");
    assert!(sent < 220_000, "{sent}");
    sim.run(100 * SECOND);
    for client in clients {
        let news = sim.client_news(client);
        assert!(matches!(news[..], [Seen::Message(..), Seen::Disconnected(..)]), "{news:?}");
    }
}

#[test]
fn uploads_that_take_all_the_cpu_are_dropped_and_the_others_inputs_are_not() {
    for (size, ticks) in [("auto", 200), ("600", 500)] {
        let mut game = Match::start(&Config::default(), 100, 0, 0);
        let uploading = config(&[("network.max_datagram", size)]);
        let uploaders = Vec::from_iter((0..20).map(|_| game.sim.join(game.path, &uploading).0));
        game.sim.processor.datagram_cost = Duration::from_micros(80);
        for _ in 0..4 {
            all_send(&mut game.sim, &uploaders, Channel::ORDERED, &MEGABYTE);
        }
        game.play(20);
        let play = game.play(40);
        assert!(game.uploaded < 80_000_000 && game.sim.stat("dropped_upload") > 0);
        assert_eq!(game.sim.stat("dropped_overload"), 0);
        assert!(play.inputs >= 4000 && play.input_delay < 2 * TICK, "{play:?}");
        game.play(ticks);
        assert_eq!(game.uploaded, 80_000_000);
    }
}

/// The key exchanges take nine seconds, and a client's patience is five.
#[test]
fn nobody_in_a_rush_gives_up_and_those_who_play_do_not_wait_for_it() {
    let mut game = Match::start(&Config::default(), 50, 0, 15);
    let calm = game.play(30);
    let rush =
        Vec::from_iter((0..6000).map(|_| game.sim.add_client(game.path, &Config::default())));
    let play = game.play(450);
    assert_eq!(game.joined, rush.len());
    assert!(game.sim.stat("refusals") > 1000);
    assert!(play.snapshots == 450 * 50 && play.input_delay <= calm.input_delay, "{play:?}");
    assert!(play.late * 100 < play.snapshots && play.snapshot_delay < TICK / 2, "{play:?}");
}

#[test]
fn a_client_that_was_told_to_wait_gives_up_once_the_server_is_silent() {
    let (mut sim, path) = start(&config(&[("limits.handshakes_per_second", "1")]));
    let clients = Vec::from_iter((0..40).map(|_| sim.add_client(path, &Config::default())));
    sim.run(10 * SECOND);
    let waiting = Vec::from_iter(clients.into_iter().filter(|id| sim.client_news(*id).is_empty()));
    assert!(waiting.len() > 20);
    sim.pause_server(60 * SECOND);
    sim.run(7 * SECOND);
    for client in waiting {
        assert_eq!(outcome(&mut sim, client), Err(Reason::Refused(drumfire::Refusal::Busy)));
    }
}

/// More key exchanges than `limits.pending_handshakes` fit into one round trip of theirs.
#[test]
fn a_rush_of_distant_clients_does_not_push_out_its_own_first() {
    let (mut sim, _) =
        start(&config(&[("limits.pending_handshakes", "1500"), ("threads.shards", "4")]));
    let far = sim.network.add_path("rtt=600ms");
    (0..3000).for_each(|_| _ = sim.add_client(far, &Config::default()));
    sim.run(5 * SECOND);
    assert_eq!(sim.stats(["joins", "handshakes_abandoned"]), [3000, 0]);
}
