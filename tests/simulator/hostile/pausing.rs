//! A game stops and resumes taking one player's reliable data.

use drumfire::SendError;

use super::*;

#[test]
fn a_paused_player_is_slowed_for_any_time_and_loses_nothing() {
    for channel in [Channel::ORDERED, Channel::RELIABLE] {
        let small =
            config(&[("limits.receive_window", "64KiB"), ("limits.reliable_queue", "64KiB")]);
        let (mut sim, path) = start(&small);
        let (client, player) = sim.join(path, &small);
        sim.server.sender().pause(player);
        sim.server.flush();
        let mut sent = 0;
        for second in 0..30 {
            while sim
                .client_send(client, channel, &numbered(sent, 300 + sent as usize % 7 * 400))
                .is_ok()
            {
                sent += 1;
            }
            sim.client_send(client, Channel::UNRELIABLE, &numbered(second, 4)).unwrap();
            sim.run(SECOND);
            assert_eq!(
                poll(&mut sim),
                [Seen::Message(player, Channel::UNRELIABLE, numbered(second, 4))]
            );
        }
        assert_eq!(sim.client_send(client, channel, &[0; 3000]), Err(SendError::Full));
        assert!(sim.stat("stream_bytes") < 80 << 10 && sim.stat("memory_refusals") == 0);

        sim.server.sender().resume(player);
        sim.server.flush();
        let mut heard = Vec::new();
        sim.run_until(SECOND, |sim| {
            heard.extend(numbers(&poll(sim), channel));
            false
        });
        assert_eq!(heard, Vec::from_iter(0..sent));
        assert!(sim.client_news(client).contains(&Seen::Writable(channel)));
    }
}

#[test]
fn what_a_paused_player_sent_comes_before_their_disconnection_whoever_closes() {
    for by_game in [false, true] {
        let (mut sim, _, client, player) = pair();
        sim.server.sender().pause(player);
        sim.server.flush();
        (0..50)
            .for_each(|n| sim.client_send(client, Channel::ORDERED, &numbered(n, 2000)).unwrap());
        sim.run(SECOND);
        match by_game {
            true => sim.server.sender().close(player, 0, ""),
            false => sim.close_client(client),
        }
        sim.server.flush();
        sim.run(SECOND);
        let news = poll(&mut sim);
        assert_eq!(numbers(&news, Channel::ORDERED).len(), 50);
        assert!(matches!(news.last(), Some(Seen::Disconnected(..))));
        let last = sim.client(client).poll();
        let told = last
            .iter()
            .any(|event| matches!(event, drumfire::Event::Disconnected { data_left: true, .. }));
        assert!(!told);
        assert_nothing_is_held(&mut sim);
    }
}
