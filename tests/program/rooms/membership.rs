//! Joining, leaving, the host, and the bounds on members and rooms.

use drumfire::rooms::{Dismissal, Request, RoomClient};
use drumfire::{Client, Config};

use super::{Guest, dismissal, party, patient, refusal};
use crate::harness::{serve, wait_for, wait_for_some};

#[test]
fn members_learn_who_is_there_and_the_host_passes_to_the_oldest() {
    let (_server, address) = serve("");
    let mut first = Guest::with(address, patient(), &Request::new("den").with_profile(b"Ada"));
    let (mut second, mut third) = (Guest::join(address, "den"), Guest::join(address, "den"));
    assert_eq!(first.story(3), ["I am 1, host 1", "2 joined", "3 joined"]);
    assert_eq!(second.story(3), ["I am 2, host 1", "1 joined", "3 joined"]);
    assert_eq!(third.story(3), ["I am 3, host 1", "1 joined", "2 joined"]);
    let ada = third.client.room().member(first.id()).unwrap();
    assert_eq!((ada.profile(), ada.account()), (&b"Ada"[..], None));

    first.client.leave();
    assert_eq!(second.story(2), ["1 left", "host 2"]);
    assert_eq!(third.story(2), ["1 left", "host 2"]);
    drop(third);
    assert_eq!(second.story(1), ["3 left"]);
    assert_eq!(Guest::join(address, "den").story(2), ["I am 4, host 2", "2 joined"]);
}

#[test]
fn a_full_room_refuses_until_somebody_leaves() {
    let (_server, address) = serve("--set rooms.capacity=3");
    let pair = Request::new("pair").with_capacity(2);
    let mut first = Guest::with(address, patient(), &pair);
    let second = Guest::with(address, patient(), &pair.clone().with_capacity(3));
    assert_eq!(second.client.room().capacity(), 2);
    assert_eq!(dismissal(address, patient(), &pair), Some(Dismissal::RoomFull));
    drop(second);
    assert_eq!(first.story(3), ["I am 1, host 1", "2 joined", "2 left"]);
    assert_eq!(Guest::with(address, patient(), &pair).id().to_bits(), 3);

    let greedy = Guest::with(address, patient(), &Request::new("hall").with_capacity(100));
    assert_eq!(greedy.client.room().capacity(), 3);
}

#[test]
fn rooms_are_bounded_over_all_workers_and_an_empty_one_is_forgotten() {
    let (_server, address) = serve("--set rooms.max_rooms=5 --set rooms.workers=4");
    let mut owners: Vec<_> = (0..5).map(|n| Guest::join(address, &format!("room {n}"))).collect();
    assert_eq!(dismissal(address, patient(), &Request::new("more")), Some(Dismissal::TooManyRooms));
    assert_eq!(Guest::join(address, "room 0").id().to_bits(), 2);
    owners.pop();
    let more = || RoomClient::join(address, patient(), &Request::new("more")).ok();
    assert_eq!(wait_for_some("a free room", more).room().members().len(), 1);
}

#[test]
fn each_worker_is_a_named_thread() {
    let (server, _) = serve("--set rooms.workers=3");
    wait_for("three workers", || {
        server.of_each_thread("comm").iter().filter(|name| name.starts_with("rooms-")).count() == 3
    });
}

#[test]
fn join_data_that_is_no_request_is_refused_and_none_is_the_nameless_room() {
    let (_server, address) = serve("");
    for data in [&b"password"[..], &[1], &[1, 0, 2, 0xff, 0xfe, 0], &[2, 0, 0, 0]] {
        let reason = refusal(Client::connect(address, patient().with_join_data(data)));
        assert_eq!(Dismissal::of(&reason), Some(Dismissal::BadRequest), "{data:?}");
    }
    let [mut first] = party(address, "", &patient());
    let _plain = Client::connect(address, patient()).unwrap();
    assert_eq!(first.story(1), ["2 joined"]);
}

#[test]
fn a_server_that_is_no_relay_is_named_as_such() {
    let (_server, address) = serve("--game echo");
    let config = Config::default().with("connection.connect_timeout", "3s").unwrap();
    let reason = refusal(RoomClient::join(address, config, &Request::new("den")));
    assert!(reason.to_string().contains("may not run game rooms"), "{reason}");
}
