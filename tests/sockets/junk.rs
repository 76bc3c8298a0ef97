//! Datagrams that are nobody's: each is counted by its cause, and players notice nothing.

use drumfire::Channel;
use drumfire_tests::harness::*;

#[test]
fn junk_is_counted_by_cause_gets_no_answer_and_disturbs_no_player() {
    each_backend(|config| {
        let mut server = serve(&with(config, &[("threads.shards", "2")]));
        let mut crowd = Crowd::new(Crowd::socket("127.0.0.1"), server.local_addr());
        let mut sent: Vec<Vec<u8>> = Vec::new();
        crowd.dial(config);
        eventually("the player is in", || {
            sent.extend(crowd.pump());
            crowd.clients[0].is_connected()
        });
        let [Seen::Connected(player, _)] = server.take(1)[..] else { panic!("nobody connected") };
        let initiate = sent.iter().find(|datagram| datagram.len() == 1200).unwrap();
        let data = sent.iter().find(|datagram| datagram[0] < 0x80).unwrap();
        let altered = |index: usize| {
            let mut datagram = data.clone();
            datagram[index] ^= 0x40;
            datagram
        };
        let kinds = [
            ("dropped_malformed", Vec::new()),
            ("dropped_malformed", data[..23].to_vec()),
            ("dropped_malformed", vec![0x55; 300]),
            ("dropped_malformed", vec![0xff, 0xff, 1, 2]),
            ("dropped_malformed", initiate[..100].to_vec()),
            ("dropped_oversized", vec![0; 1453]),
            ("dropped_oversized", vec![0; 9000]),
            ("dropped_unknown_connection", altered(1)),
            ("dropped_unknown_connection", altered(4)),
            ("dropped_forged", altered(6)),
            ("dropped_duplicate", data.clone()),
            ("dropped_bad_cookie", initiate.clone()),
        ];
        let stranger = Crowd::socket("127.0.0.1");
        for ((cause, junk), number) in kinds.iter().zip(0..) {
            let before = stat(&server, cause);
            (0..10).for_each(|_| _ = stranger.send_to(junk, server.local_addr()).unwrap());
            crowd.clients[0].send(Channel::ORDERED, &numbered(number, 30)).unwrap();
            crowd.pump();
            let message = Seen::Message(player, Channel::ORDERED, numbered(number, 30));
            assert_eq!(server.take(1), [message]);
            eventually(cause, || stat(&server, cause) >= before + 10);
            // A slow handshake repeats its initiate, and those copies may come in late.
            assert!(
                stat(&server, cause) == before + 10 || *cause == "dropped_duplicate",
                "{cause}"
            );
        }
        assert!(stranger.recv(&mut [0; 2048]).is_err(), "junk was answered");
        assert_eq!(server.sender().address(player), crowd.socket.local_addr().ok());
        assert_eq!(stats(&server, ["joins", "leaves", "pending_handshakes"]), [1, 0, 0]);
    });
}

#[test]
fn random_bytes_leave_nothing_behind() {
    each_backend(|config| {
        let mut server = serve(config);
        let (mut client, player) = join(&mut server, config);
        let (stranger, mut rng) = (Crowd::socket("127.0.0.1"), fastrand::Rng::with_seed(1));
        for number in 0..100 {
            for _ in 0..50 {
                let mut junk = vec![0; rng.usize(2..1400)];
                rng.fill(&mut junk);
                // Two in three begin as a handshake or as data would.
                let starts = [[0x81, rng.u8(1..6)], [rng.u8(..16), 0], [junk[0], junk[1]]];
                junk[..2].copy_from_slice(&starts[rng.usize(..3)]);
                stranger.send_to(&junk, server.local_addr()).unwrap();
            }
            client.send(Channel::ORDERED, &numbered(number, 30)).unwrap();
            client.flush();
            let message = Seen::Message(player, Channel::ORDERED, numbered(number, 30));
            assert_eq!(server.take(1), [message]);
        }
        eventually("all of it is accounted for", || {
            let stats = server.monitor().stats();
            let causes =
                |(name, _): &(&str, u64)| name.starts_with("dropped_") || *name == "refusals";
            stats.counters().filter(causes).map(|(_, count)| count).sum::<u64>() >= 5000
        });
        assert_eq!(stats(&server, ["handshakes", "pending_handshakes"]), [1, 0]);
    });
}
