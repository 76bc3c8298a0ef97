//! Peers that are greedy, stalled or never finish, and what the others notice of them.

use std::net::{IpAddr, UdpSocket};
use std::time::{Duration, Instant};

use drumfire::{Bytes, Channel, Client, PlayerId, Reason};
use drumfire_tests::browser::{Dial, Link, Transport};
use drumfire_tests::harness::*;
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::Message;

use crate::site::{Site, each_transport, web_config};

async fn ends(mut link: Link) {
    while link.receive().await.is_some() {}
}

#[test]
fn a_peer_that_stops_at_any_step_before_joining_is_closed() {
    let mut site = Site::start(web_config().with_handshake_timeout(Duration::from_secs(2)));
    let dials = Transport::BOTH.map(|transport| site.dial(transport));
    let mut players = dials.clone().map(|dial| site.join(dial));
    let tcp = async |bytes: &[u8]| {
        let mut stream = dials[1].tcp().await.unwrap();
        // However steadily the rest of it drips.
        stream.write_all(bytes).await.unwrap();
        let pause = Duration::from_millis(100);
        while tokio::time::timeout(pause, stream.read(&mut [0; 500])).await.is_err() {
            let _ = stream.write_all(&b"x"[..bytes.len().min(1)]).await;
        }
    };
    let chatter = async |dial: &Dial| {
        let mut link = dial.open().await.unwrap();
        let pause = Duration::from_millis(100);
        while !matches!(tokio::time::timeout(pause, link.receive()).await, Ok(None)) {
            link.send(Bytes::from_static(&[1; 40])).await;
        }
    };
    site.wait(async {
        tokio::join!(
            tcp(b""),
            tcp(b"GET / HTTP/1.1\r\nHost: localhost\r\nSlow: "),
            async { dials[0].quic().await.unwrap().closed().await },
            async { ends(dials[0].open().await.unwrap()).await },
            async { ends(dials[1].open().await.unwrap()).await },
            chatter(&dials[0]),
            chatter(&dials[1]),
        )
    });
    eventually("only the players are left", || site.connections() == 2);
    assert_eq!(site.refusals("timeout"), 7);
    players.iter_mut().for_each(|it| exchange(&mut site.server, it.id, &mut it.client));
}

#[test]
fn quic_from_an_address_that_never_answers_holds_no_connection() {
    let site = Site::start(web_config());
    let tap = UdpSocket::bind("127.0.0.1:0").unwrap();
    tap.set_read_timeout(Some(MAX_WAIT)).unwrap();
    let dial = Dial { gateway: tap.local_addr().unwrap(), ..site.dial(Transport::WebTransport) };
    let _ =
        site.wait(async { tokio::time::timeout(Duration::from_millis(200), dial.quic()).await });
    let mut initial = [0; 1500];
    let len = tap.recv(&mut initial).unwrap();
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    silent.set_read_timeout(Some(MAX_WAIT)).unwrap();
    eventually("the description's connection is gone", || site.connections() == 0);
    silent.send_to(&initial[..len], site.address).unwrap();
    assert!(silent.recv(&mut initial).unwrap() < len);
    assert_eq!(site.connections(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn one_address_has_only_so_many_connections_on_both_transports_together() {
    let mut site = Site::start(web_config().with_connections_per_address(2));
    let from = |last: u8| {
        Transport::BOTH.map(|it| Dial { from: IpAddr::from([127, 0, 0, last]), ..site.dial(it) })
    };
    let (crowded, other) = (from(2), from(3));
    let held = crowded.clone().map(|dial| site.wait(dial.open()).unwrap());
    assert!(crowded.iter().all(|dial| site.wait(dial.open()).is_err()));
    assert!(site.refusals("address_limit") >= 2);
    let _others = other.map(|dial| site.join(dial));
    site.wait(async { drop(held) });
    eventually("there is room again", || site.wait(crowded[0].open()).is_ok());
}

#[test]
fn at_the_limit_those_who_have_not_joined_give_way_and_players_never_do() {
    let mut site = Site::start(web_config().with_max_connections(2));
    let dials = Transport::BOTH.map(|transport| site.dial(transport));
    eventually("the description's connections are gone", || site.connections() == 0);
    let idle = dials.clone().map(|dial| site.wait(dial.open()).unwrap());
    let mut players = dials.clone().map(|dial| site.join(dial));
    idle.into_iter().for_each(|link| site.wait(ends(link)));
    eventually("both count as players", || site.metric("connections", "playing") == 2);
    assert!(dials.iter().all(|dial| site.wait(dial.open()).is_err()));
    assert!(site.refusals("replaced") == 2 && site.refusals("full") >= 2);
    players.iter_mut().for_each(|it| exchange(&mut site.server, it.id, &mut it.client));
}

#[test]
fn a_greedy_peer_is_read_no_faster_than_its_limit_and_the_others_play_on() {
    each_transport(|transport| {
        let mut site = Site::start(web_config().with_datagrams_per_second(500));
        let (mut player, began) = (site.join(site.dial(transport)), Instant::now());
        let mut greedy = site.wait(site.dial(transport).open()).unwrap();
        let mut sent = 0;
        eventually("much was read, and much more sent", || {
            let burst = async {
                for _ in 0..100 {
                    greedy.send(Bytes::from_static(b"junk")).await.unwrap();
                    sent += 1;
                }
            };
            let _ = site.wait(async { tokio::time::timeout(MOMENT, burst).await });
            exchange(&mut site.server, player.id, &mut player.client);
            stat(&site.server, "dropped_malformed") >= 300 && sent > 5000
        });
        assert_eq!(site.drops("rate_limit") > 0, transport == Transport::WebTransport);
        let read = stat(&site.server, "dropped_malformed") as f64;
        assert!(read <= 500.0 * (began.elapsed().as_secs_f64() + 0.2), "{read}");
    });
}

#[test]
fn a_lasting_flood_of_empty_datagrams_ends_a_quic_session() {
    let site = Site::start(web_config().with_datagrams_per_second(100));
    let mut link = site.wait(site.dial(Transport::WebTransport).open()).unwrap();
    eventually("it is closed", || (0..2000).any(|_| site.wait(link.send(Bytes::new())).is_none()));
    assert_eq!(site.refusals("flood"), 1);
}

#[test]
fn a_message_that_is_no_datagram_ends_a_websocket() {
    let site = Site::start(web_config());
    let mut link = site.wait(site.dial_tcp().open()).unwrap();
    site.wait(link.send(vec![0; 100_000].into()));
    let Link::Socket(mut socket) = link else { panic!("it is a WebSocket") };
    let Some(Ok(Message::Close(Some(frame)))) = site.wait(socket.next()) else { panic!("no code") };
    assert_eq!((u16::from(frame.code), site.refusals("protocol")), (1009, 1));
}

#[test]
fn a_classroom_behind_one_address_loads_the_page_and_all_get_a_websocket() {
    let site = Site::start(web_config().with_file("a", "body"));
    let dial = Dial { from: IpAddr::from([127, 0, 0, 2]), ..site.dial_tcp() };
    let mut kept = Vec::new();
    for _ in 0..60 {
        site.wait(async {
            // A browser fetches a page's files on six connections, and keeps them open.
            let mut streams = Vec::new();
            for _ in 0..6 {
                let mut stream = dial.tcp().await.unwrap();
                stream.write_all(b"GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
                assert_eq!(stream.read_u8().await.unwrap(), b'H');
                streams.push(stream);
            }
            kept.push((streams, dial.open().await.unwrap()));
        });
    }
    assert_eq!(site.metric("sessions", "websocket"), 60);
}

/// Relays a client's datagrams over a link until `done`, and returns the last that it sent.
fn relay(
    site: &Site,
    socket: &UdpSocket,
    link: &mut Link,
    mut done: impl FnMut() -> bool,
) -> Bytes {
    let (mut buffer, mut last, mut client) = ([0; 1500], Bytes::new(), None);
    socket.set_nonblocking(true).unwrap();
    eventually("the relay is done", || {
        let is_done = done();
        while let Ok((len, from)) = socket.recv_from(&mut buffer) {
            last = Bytes::copy_from_slice(&buffer[..len]);
            client = Some(from);
            site.wait(link.send(last.clone())).unwrap();
        }
        while let Ok(Some(answer)) =
            site.wait(async { tokio::time::timeout(MOMENT, link.receive()).await })
        {
            client.inspect(|client| _ = socket.send_to(&answer, client));
        }
        is_done
    });
    last
}

#[test]
fn a_session_carries_one_player_who_cannot_be_drawn_into_another_or_ended_from_it() {
    each_transport(|transport| {
        let mut site = Site::start(web_config());
        let open = || site.wait(site.dial(transport).open()).unwrap();
        let [mut own, mut other, mut empty] = [open(), open(), open()];
        let [socket, others_socket] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let impatient = with(&site.config, &[("connection.close_deadline", "100ms")]);
        let connect = |site: &mut Site, socket: &UdpSocket, link: &mut Link| {
            let client = Client::begin_connect(socket.local_addr().unwrap(), impatient.clone());
            let mut client = client.unwrap();
            let last = relay(site, socket, link, || !client.news().is_empty());
            let [Seen::Connected(id, _)] = site.server.take(1)[..] else { panic!("no player") };
            (client, id, last)
        };
        let (mut client, id, last) = connect(&mut site, &socket, &mut own);
        let _other_client = connect(&mut site, &others_socket, &mut other);
        let address = site.server.sender().address(id);

        site.wait(other.send(last.clone()));
        eventually("another player's session drops it", || site.drops("foreign") > 0);
        // Even the player's newest datagrams move nothing, and nor does the engine's own word for an end.
        client.send(Channel::UNRELIABLE, b"elsewhere").unwrap();
        client.flush();
        let began = Instant::now();
        relay(&site, &socket, &mut empty, || began.elapsed() > Duration::from_millis(300));
        site.wait(empty.send(last.slice(1..5)));
        site.wait(empty.close());
        site.wait(other.close());
        site.server.until(|seen| seen.iter().any(|event| matches!(event, Seen::Disconnected(..))));

        site.server.send(id, Channel::ORDERED, b"here").unwrap();
        site.server.flush();
        client.send(Channel::ORDERED, b"here").unwrap();
        client.flush();
        let here = Seen::Message(PlayerId::SERVER, Channel::ORDERED, b"here".into());
        relay(&site, &socket, &mut own, || client.news().contains(&here));
        assert_eq!((site.server.sender().address(id), stat(&site.server, "roams")), (address, 0));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_websocket_that_is_not_read_for_a_while_gets_few_stale_messages_and_every_reliable_one() {
    let mut site = Site::start(web_config());
    let dial = Dial { tcp_receive_buffer: Some(4096), ..site.dial_tcp() };
    let mut player = site.join(dial);
    // So that the congestion window is not what holds the data back.
    site.server.send(player.id, Channel::ORDERED, &numbered(0, 500_000)).unwrap();
    site.server.flush();
    player.client.take(1);
    player.browser.set_reading(false);
    for tick in 0..100 {
        let _ = site.server.send(player.id, Channel::UNRELIABLE, &numbered(tick, 1000));
        site.server.send(player.id, Channel::ORDERED, &numbered(tick, 4)).unwrap();
        site.server.flush();
        std::thread::sleep(Duration::from_millis(10));
    }
    // The connection's own queue lets them expire after half a second.
    std::thread::sleep(Duration::from_millis(700));
    player.browser.set_reading(true);
    let seen = player.client.until(|seen| numbers(seen, Channel::ORDERED).len() == 100);
    assert!(numbers(&seen, Channel::ORDERED).into_iter().eq(0..100));
    let stale = numbers(&seen, Channel::UNRELIABLE).len();
    assert!(stale <= 25 && site.drops("stale") > 0, "{stale}, {}", site.drops("stale"));
}

#[test]
fn a_stalled_player_holds_up_nobody_and_times_out() {
    each_transport(|transport| {
        let hasty = with(&config("auto"), &[("connection.timeout", "3s")]);
        let mut site = Site::with(hasty, web_config());
        site.config = with(&site.config, &[("connection.close_deadline", "100ms")]);
        let [stalled, mut other] = [(); 2].map(|()| site.join(site.dial(transport)));
        let _frozen = stalled.browser.freeze();
        let mut ending = Vec::new();
        eventually("the stalled player is gone", || {
            let _ = site.server.send(stalled.id, Channel::ORDERED, &[0; 50_000]);
            let _ = site.server.send(stalled.id, Channel::UNRELIABLE, &[0; 1000]);
            download(&mut site.server, other.id, &mut other.client, 1, 1000);
            ending.extend(site.server.news());
            !ending.is_empty()
        });
        assert_eq!(ending, [Seen::Disconnected(stalled.id, Reason::TimedOut)]);
        eventually("so is their connection", || site.connections() == 1);
    });
}
