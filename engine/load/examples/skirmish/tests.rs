//! The game's own server loop and real clients, on a bad link in virtual time.

use drumfire::testing::World;
use drumfire::{Client, Config, Event, Server, Ticker};

use crate::client::{News, Player};
use crate::map::{Map, distance};
use crate::server::{self, MAP_SEED};
use crate::wire::{EVENTS, Notice, SIGHT, STATE, TICK_RATE};

const PLAYERS: usize = 24;

#[derive(Debug, Default, PartialEq)]
struct Seen {
    deltas: u32,
    whole_views: u32,
    shots: u32,
    answers: u32,
    kills: u32,
    fingerprint: u64,
}

/// Plays for so many seconds, with an outage of two in the middle, and then lets the answers come.
fn play(seed: u64, seconds: u32) -> Seen {
    const BAD: &str = "rtt=120ms,jitter=20ms,loss=5%,reorder=3%,duplicate=2%";
    let world = World::new(seed);
    let server = Server::bind("127.0.0.1:7777", Config::default()).unwrap();
    world.spawn(move || server::run(server, Default::default(), drop, |_| false));
    let link = world.link(BAD);
    let join = |n| (Client::connect("127.0.0.1:7777", Config::default()).unwrap(), Player::new(n));
    let mut players: Vec<_> = (0..PLAYERS as u64).map(join).collect();

    let (mut seen, mut ticker) = (Seen::default(), Ticker::hz(TICK_RATE));
    for tick in 0..(seconds + 5) * TICK_RATE {
        let second = tick / TICK_RATE;
        link.set(if (seconds / 2..seconds / 2 + 2).contains(&second) { "loss=100%" } else { BAD });
        for (client, player) in &mut players {
            client.poll().unwrap().iter().for_each(|event| check(event, player, &mut seen));
            client.send(STATE, &player.next_input().to_bytes()).unwrap();
            if tick % 20 == 0 && second < seconds {
                client.send(EVENTS, &player.shot()).unwrap();
                seen.shots += 1;
            }
            client.flush();
        }
        ticker.wait();
    }
    let map = Map::generate(&mut fastrand::Rng::with_seed(MAP_SEED));
    assert!(players.iter().all(|(_, player)| player.map.as_ref() == Some(&map)));
    Seen { fingerprint: world.fingerprint(), ..seen }
}

fn check(event: Event<'_>, player: &mut Player, seen: &mut Seen) {
    let Event::Message { channel, data, .. } = event else { return };
    match player.receive(channel, data).expect("each delta gives the server's view") {
        News::Snapshot { .. } => {
            let own = player.own_body().unwrap().position;
            assert!(player.view().iter().all(|body| distance(own, body.position) <= SIGHT));
            *if player.head.baseline == 0 { &mut seen.whole_views } else { &mut seen.deltas } += 1;
        }
        News::Notice(Notice::Killed { .. }) => seen.kills += 1,
        News::Notice(_) => seen.answers += 1,
        News::Map => {}
    }
}

#[test]
fn deltas_shots_and_the_map_survive_a_bad_link_and_an_outage() {
    let seen = play(1, 30);
    assert_eq!(seen.answers, seen.shots);
    assert!(seen.kills > 0 && seen.deltas > 5 * seen.whole_views, "{seen:?}");
}

#[test]
fn a_match_replays_exactly_from_its_seed() {
    assert_eq!(play(2, 2), play(2, 2));
}

#[test]
fn no_message_makes_a_player_panic() {
    let (mut rng, mut player) = (fastrand::Rng::with_seed(1), Player::new(1));
    for _ in 0..20_000 {
        // Mostly zeros, so that many name the empty baseline.
        let data: Vec<_> =
            (0..rng.usize(..60)).map(|_| rng.u8(..) * u8::from(rng.u8(..8) == 0)).collect();
        player.receive(rng.choice([STATE, EVENTS, crate::wire::MAP]).unwrap(), &data);
        player.next_input();
    }
}
