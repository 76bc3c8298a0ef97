//! A connection follows its player, and nobody else.

use drumfire::Channel;
use drumfire_tests::harness::*;

/// A player's port, then address, changes mid-game and lands on another receive thread. The kernel
/// picks one of five by a hash, so ten moves all stay on one thread once in ten million runs.
#[test]
fn a_player_who_moves_keeps_the_connection_and_loses_nothing_reliable() {
    move_ten_times("5");
}

#[test]
fn a_player_whose_datagrams_are_steered_can_move_too() {
    move_ten_times("2");
}

fn move_ten_times(receivers: &str) {
    each_backend(|config| {
        let mut server =
            serve(&with(config, &[("threads.receivers", receivers), ("threads.shards", "2")]));
        let (mut crowd, players) = Crowd::of(1, &mut server, config);
        let (mut up, mut down) = (Vec::new(), Vec::new());
        for (host, round) in [1, 1, 1, 1, 1, 2, 3, 4, 5, 1].into_iter().zip(0..) {
            for number in round * 10..(round + 1) * 10 {
                crowd.clients[0].send(Channel::ORDERED, &numbered(number, 700)).unwrap();
                server.send(players[0], Channel::ORDERED, &numbered(number, 700)).unwrap();
            }
            // These go to a socket that is about to close unread.
            server.flush();
            crowd.socket = Crowd::socket(&format!("127.0.0.{host}"));
            eventually("the connection has followed", || {
                down.extend(crowd.news());
                server.sender().address(players[0]) == crowd.socket.local_addr().ok()
            });
        }
        eventually("all has arrived", || {
            down.extend(crowd.news());
            up.extend(server.news());
            up.len() >= 100 && down.len() >= 100
        });
        for seen in [up, down] {
            assert_eq!((seen.len(), numbers(&seen, Channel::ORDERED)), (100, (0..100).collect()));
        }
        assert_eq!(stats(&server, ["roams", "joins", "leaves"]), [10, 1, 0]);
    });
}

/// A third address replays a player's datagrams, or even gets a copy in before the original.
#[test]
fn a_copy_from_a_third_address_moves_nothing() {
    each_backend(|config| {
        let mut server = serve(&with(config, &[("threads.receivers", "4")]));
        let (mut crowd, players) = Crowd::of(1, &mut server, config);
        let third = Crowd::socket("127.0.0.3");
        let copy = |datagrams: &[Vec<u8>], to| -> usize {
            datagrams.iter().map(|datagram| third.send_to(datagram, to).unwrap()).sum()
        };
        crowd.clients[0].send(Channel::ORDERED, &numbered(0, 100)).unwrap();
        let (old, before) = (crowd.pump(), stat(&server, "dropped_duplicate"));
        assert_eq!(numbers(&server.take(1), Channel::ORDERED), [0]);
        copy(&old, server.local_addr());
        eventually("the replay is dropped", || stat(&server, "dropped_duplicate") > before);
        assert!(third.recv(&mut [0; 2048]).is_err(), "a replay was answered");

        crowd.clients[0].send(Channel::ORDERED, &numbered(1, 100)).unwrap();
        let copied = copy(&crowd.outgoing(), server.local_addr());
        assert_eq!(numbers(&server.take(1), Channel::ORDERED), [1]);
        download(&mut server, players[0], &mut crowd, 2, 20_000);
        let answered: usize = std::iter::from_fn(|| third.recv(&mut [0; 2048]).ok()).sum();
        assert!((1..=copied).contains(&answered), "{answered} bytes answered {copied}");
        assert_eq!(server.sender().address(players[0]), crowd.socket.local_addr().ok());
        assert_eq!(stat(&server, "roams"), 0);
    });
}
