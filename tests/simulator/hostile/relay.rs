//! One member of one room sends too much, or reads too little.

use drumfire::rooms::{Departure, RoomEvent};
use drumfire_tests::scenarios::relay::{Guest, Rooms};

use super::*;

const LAN: &str = "rtt=2ms";
const STEP: Duration = Duration::from_millis(5);

/// Two members of a room of their own, one of whom keeps telling the other the time.
struct Bystanders {
    guests: Vec<Guest>,
    worst_delay: Duration,
}

impl Bystanders {
    fn join(rooms: &mut Rooms) -> Bystanders {
        let guests = rooms.party("elsewhere", 2, LAN, &Config::default());
        Bystanders { guests, worst_delay: Duration::ZERO }
    }

    fn chat(&mut self, sim: &mut Simulation) {
        let now = sim.elapsed();
        let mut message = [0; 2000];
        message[..8].copy_from_slice(&(now.as_micros() as u64).to_le_bytes());
        assert!(self.guests[0].say(sim, Channel::ORDERED, 0, &message));
        sim.flush_client(self.guests[0].client);
        self.guests[1].poll(sim, |event| {
            let RoomEvent::Message { data, .. } = event else { panic!("{event:?}") };
            let sent = Duration::from_micros(u64::from_le_bytes(*data.first_chunk().unwrap()));
            self.worst_delay = self.worst_delay.max(now - sent);
        });
    }
}

#[test]
fn a_flood_of_empty_messages_in_one_room_delays_no_other_and_closes_nobody() {
    for channel in [Channel::LATEST, Channel::ORDERED, Channel::UNRELIABLE] {
        let mut rooms = Rooms::start(Config::default());
        let mut guests = rooms.party("noisy", 64, LAN, &Config::default());
        let mut others = Bystanders::join(&mut rooms);
        rooms.sim.processor.datagram_cost = Duration::from_micros(3);
        let (mut key, mut refused, mut most_bytes) = (0u16, false, 0);
        for _ in 0..300 {
            for _ in 0..20_000 {
                key = key.wrapping_add(1);
                refused |= !guests[0].say(&mut rooms.sim, channel, key, &[]);
            }
            rooms.sim.flush_client(guests[0].client);
            others.chat(&mut rooms.sim);
            rooms.step(STEP);
            guests.iter().for_each(|guest| drop(rooms.sim.client(guest.client).poll()));
            let held = rooms.sim.stats(["send_queue_bytes", "stream_bytes", "inbox_bytes"]);
            most_bytes = most_bytes.max(held.iter().sum());
        }
        assert!(others.worst_delay < 100 * MS, "{channel:?}: {:?}", others.worst_delay);
        assert!(refused && most_bytes < 32 << 20, "{channel:?}: {most_bytes} bytes");
        assert!(rooms.sim.stat("messages_sent") > 500_000, "{channel:?}");
        assert_eq!(rooms.sim.stat("players"), 66);
    }
}

/// The first guest sends so many numbered messages of 64 KiB as fast as they are taken. Returns how
/// many each of the `polling` others got, in order, and whom the sender saw leave.
fn transfer(
    rooms: &mut Rooms,
    guests: &mut [Guest],
    (count, polling): (u32, usize),
    mut meanwhile: impl FnMut(&mut Simulation),
) -> (Vec<u32>, Vec<Departure>) {
    let (sender, readers) = guests.split_first_mut().unwrap();
    let (mut sent, mut got, mut departures) = (0, vec![0; polling], Vec::new());
    while got.iter().filter(|got| **got == count).count() < polling {
        assert!(
            rooms.sim.elapsed() < 120 * SECOND,
            "sent {sent}, got {got:?}, left {departures:?}"
        );
        while sent < count
            && sender.say(&mut rooms.sim, Channel::ORDERED, 0, &numbered(sent, 64 << 10))
        {
            sent += 1;
        }
        rooms.sim.flush_client(sender.client);
        meanwhile(&mut rooms.sim);
        rooms.step(4 * STEP);
        sender.poll(&mut rooms.sim, |event| {
            if let RoomEvent::Left { departure, .. } = event {
                departures.push(departure);
            }
        });
        for (reader, got) in readers.iter_mut().zip(&mut got) {
            reader.poll(&mut rooms.sim, |event| {
                if let RoomEvent::Message { data, .. } = event {
                    assert_eq!(data[..4], u32::to_le_bytes(*got));
                    *got += 1;
                }
            });
        }
    }
    (got, departures)
}

fn room_of(rooms: &mut Rooms, name: &str, links: &[(usize, &str)]) -> Vec<Guest> {
    let join = |(count, link): &(usize, &str)| rooms.party(name, *count, link, &Config::default());
    links.iter().flat_map(join).collect()
}

#[test]
fn a_fast_sender_is_slowed_to_the_pace_of_the_room_and_all_arrives() {
    let (fast, slow) = ("rtt=20ms,rate=100Mbit", "rtt=20ms,rate=20Mbit");
    for links in [[(1, fast), (7, slow)], [(3, fast), (1, "rtt=20ms,rate=10Mbit")]] {
        let mut rooms = Rooms::start(Config::default());
        let mut guests = room_of(&mut rooms, "den", &links);
        let readers = guests.len() - 1;
        let (_, departures) = transfer(&mut rooms, &mut guests, (480, readers), |_| {});
        assert_eq!(departures, []);
        assert!(rooms.sim.elapsed() < 32 * SECOND, "{:?}", rooms.sim.elapsed());
    }
}

#[test]
fn a_member_who_takes_nothing_or_is_far_behind_is_closed_and_holds_up_nobody() {
    for last in ["rtt=20ms", "rtt=20ms,rate=300kbit"] {
        let mut rooms = Rooms::start(Config::default());
        let mut guests = room_of(&mut rooms, "den", &[(3, "rtt=20ms,rate=100Mbit"), (1, last)]);
        let (_, departures) = transfer(&mut rooms, &mut guests, (400, 2), |_| {});
        assert_eq!(departures, [Departure::TooSlow]);
        assert!(rooms.sim.elapsed() < 10 * SECOND, "{:?}", rooms.sim.elapsed());
    }
}

#[test]
fn when_memory_runs_short_only_those_who_fill_it_are_slowed_or_closed() {
    let mut rooms = Rooms::start(config(&[("limits.memory", "8MiB")]));
    let mut others = Bystanders::join(&mut rooms);
    let mut patient = room_of(&mut rooms, "slow", &[(1, LAN), (1, "rtt=20ms,rate=500kbit")]);
    assert!(patient[0].say(&mut rooms.sim, Channel::ORDERED, 0, &[0; 500_000]));
    rooms.sim.flush_client(patient[0].client);
    let mut guests = room_of(&mut rooms, "den", &[(3, "rtt=20ms,rate=100Mbit")]);
    let (_, departures) = transfer(&mut rooms, &mut guests, (200, 1), |sim| others.chat(sim));
    assert_eq!(departures, [Departure::TooSlow]);
    assert!(others.worst_delay < 100 * MS, "{:?}", others.worst_delay);
    (0..500).for_each(|_| rooms.step(4 * STEP));
    let mut sizes = Vec::new();
    patient[1].poll(&mut rooms.sim, |event| match event {
        RoomEvent::Message { data, .. } => sizes.push(data.len()),
        other => assert!(matches!(other, RoomEvent::Joined { .. }), "{other:?}"),
    });
    assert_eq!(sizes, [500_000]);
}

#[test]
fn all_that_a_slowed_member_sent_is_passed_on_before_the_room_hears_that_they_left() {
    let mut rooms = Rooms::start(Config::default());
    let mut guests = room_of(&mut rooms, "den", &[(1, LAN), (1, "rtt=20ms,rate=10Mbit")]);
    (0..300).for_each(|n| {
        assert!(guests[0].say(&mut rooms.sim, Channel::ORDERED, 0, &numbered(n, 10_000)))
    });
    let (now, mut heard, mut left) = (rooms.sim.now(), 0, false);
    rooms.sim.client(guests[0].client).close(0, "", now);
    while !left {
        assert!(rooms.sim.elapsed() < 20 * SECOND);
        rooms.step(4 * STEP);
        guests[1].poll(&mut rooms.sim, |event| match event {
            RoomEvent::Message { .. } if !left => heard += 1,
            other => left |= matches!(other, RoomEvent::Left { departure: Departure::Quit, .. }),
        });
    }
    assert_eq!(heard, 300);
}
