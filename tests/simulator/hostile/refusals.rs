//! A join that cannot succeed ends with its reason, within the handshake and not by a timeout.

use drumfire::{ChannelSpec, Delivery, Refusal, ServerKey};
use drumfire_proto::wire::handshake::{Handshake, Step};

use super::*;

/// Joining a full server.
#[test]
fn a_full_server_says_so_until_somebody_leaves() {
    let config = &config(&[("limits.max_players", "2"), ("threads.shards", "3")]);
    let (mut sim, path) = start(config);
    let (_, first) = sim.join(path, config);
    // Both find room at their hello, and only one can have it.
    let rivals = [(); 2].map(|()| sim.add_client(path, config));
    let mut outcomes = rivals.map(|client| outcome(&mut sim, client));
    outcomes.sort_by_key(Result::is_err);
    assert_eq!(outcomes, [Ok(()), Err(Reason::Refused(Refusal::Full))]);
    assert_eq!(try_join(&mut sim, path, config), Err(Reason::Refused(Refusal::Full)));
    assert_eq!(sim.stats(["players", "refusals"]), [2, 2]);
    assert!(matches!(poll(&mut sim)[..], [Seen::Connected(..)]));

    sim.server.sender().close(first, 0, "");
    sim.server.flush();
    sim.run(2 * RTT);
    assert_eq!(try_join(&mut sim, path, config), Ok(()));
}

/// Joining a draining server, whichever step of the handshake the drain comes before.
#[test]
fn a_draining_server_says_so_at_every_step() {
    for steps in 0..3 {
        let (mut sim, path) = start(&Config::default());
        let client = sim.add_client(path, &Config::default());
        sim.run(steps * RTT + RTT / 4);
        sim.server.drain();
        assert_eq!(outcome(&mut sim, client), Err(Reason::Refused(Refusal::Draining)));
        assert_eq!(poll(&mut sim), []);
        assert_nothing_is_held(&mut sim);
    }
}

/// Joining with the wrong game, version or channels.
#[test]
fn a_mismatch_is_named() {
    let ours = config(&[("game.id", "tanks"), ("game.version", "2")]);
    let (mut sim, path) = start(&ours);
    let spec = ChannelSpec::new(Delivery::Reliable);
    for (theirs, refusal) in [
        (with(&ours, &[("game.id", "ships")]), Refusal::Game),
        (with(&ours, &[("game.version", "1")]), Refusal::GameVersion),
        (ours.clone().with_channel(Channel::custom(0), spec), Refusal::Channels),
        (ours.clone().with_channel(Channel::ORDERED, spec), Refusal::Channels),
    ] {
        assert_eq!(try_join(&mut sim, path, &theirs), Err(Reason::Refused(refusal)));
    }
    assert_eq!(sim.stats(["handshakes", "refusals"]), [0, 4]);
    assert_eq!(try_join(&mut sim, path, &ours), Ok(()));
}

/// Joining with another version of the wire protocol.
#[test]
fn a_hello_of_another_wire_version_is_told_so() {
    let (mut sim, _) = start(&Config::default());
    let (answers, mut hello) = (Recording::of_answers_to_strangers(&mut sim), Vec::new());
    Handshake { nonce: [9; 16], step: Step::ForeignHello }.write(&mut hello, 64);
    sim.inject(stranger(0), &hello);
    sim.run(MS);
    let refusal = Handshake { nonce: [9; 16], step: Step::Refuse(Refusal::WireVersion) };
    assert_eq!(Handshake::read(&answers.take()[0].1), Some(refusal));
}

#[test]
fn a_server_without_the_pinned_key_never_sees_the_join_data() {
    let key = ServerKey::generate();
    let (mut sim, path) = start(&Config::default().with_server_key(key.clone()));
    let pinning = |key: &ServerKey| Config::default().with_pinned_key(key.public());
    let sent = Recording::start(&mut sim, Direction::Up, |_| true);
    let wary = pinning(&ServerKey::generate()).with_join_data(b"password");
    assert_eq!(try_join(&mut sim, path, &wary), Err(Reason::WrongServerKey));
    sim.run(SECOND);
    assert!(sent.take().iter().all(|(_, datagram)| Handshake::read(datagram).is_some()));
    assert_eq!(poll(&mut sim), []);
    assert_eq!(try_join(&mut sim, path, &pinning(&key)), Ok(()));
}

/// A VPN drops packets over 1,280 bytes. The link counts the headers of IPv4, so 1,260 stands for
/// the same limit on IPv6.
#[test]
fn the_default_size_passes_a_path_of_1280_bytes() {
    for mtu in [1280, 1260] {
        carries_everything(mtu, &Config::default(), &Config::default());
    }
}

/// Another VPN drops packets over 1,100 bytes.
#[test]
fn a_narrower_path_works_with_a_lower_setting_and_without_it_the_error_names_the_size() {
    let (plain, narrow) = (Config::default(), config(&[("network.max_datagram", "1052")]));
    carries_everything(1100, &plain, &narrow);
    carries_everything(1100, &narrow, &plain);
    for direction in [Direction::Up, Direction::Down] {
        let (mut sim, path) = start(&plain);
        sim.network.link(path, direction).spec.mtu = Some(1100);
        let client = sim.add_client(path, &plain);
        sim.run(5 * SECOND);
        let reason = outcome(&mut sim, client).unwrap_err();
        assert_eq!(reason, Reason::DatagramTooLarge { size: 1200 });
        assert!(reason.to_string().contains("packet size"));
    }
}

fn carries_everything(mtu: usize, server: &Config, client: &Config) {
    let (mut sim, path) = server_on(1, server, &format!("rtt=20ms,mtu={mtu}"));
    let (client, player) = sim.join(path, client);
    for (channel, size) in [(Channel::UNRELIABLE, 20_000), (Channel::ORDERED, 300_000)] {
        sim.server_send(player, channel, &numbered(1, size));
        sim.client_send(client, channel, &numbered(2, size)).unwrap();
        sim.run(2 * SECOND);
        assert_eq!(numbers(&sim.client_news(client), channel), [1]);
        assert_eq!(numbers(&poll(&mut sim), channel), [2]);
    }
    assert_eq!(
        [Some(sim.stat("datagrams_lost")), sim.client(client).counter("datagrams_lost")],
        [Some(0); 2]
    );
}
