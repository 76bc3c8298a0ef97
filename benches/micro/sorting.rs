//! What `poll` pays to sort a frame in which 1,000 players each sent four sequenced messages.

use criterion::{Criterion, Throughput};
use drumfire::internals::protocol::mail::{Mail, Stamp};
use drumfire::internals::protocol::sorting::Sorter;
use drumfire::internals::protocol::time::Time;
use drumfire::{Channel, PlayerId};

const PLAYERS: u64 = 1000;

/// A frame in which this many players' messages arrived as 1 3 2 4.
fn frame(disordered: u64) -> Mail {
    let mut mail = Mail::default();
    for index in 0..PLAYERS {
        let player = PlayerId::from_bits(index + 1);
        let swapped = index * disordered % PLAYERS < disordered;
        if swapped {
            mail.disordered.push(player);
        }
        let mut previous = 0;
        for order in if swapped { [1, 3, 2, 4] } else { [1, 2, 3, 4] } {
            let (arrived, channel) = (Time::ZERO, Channel::SEQUENCED);
            let stamp =
                Stamp { player, arrived, order, previous, key: 0, channel, sequenced: true };
            mail.message(stamp, &[0; 64]);
            previous = previous.max(order);
        }
    }
    mail.seal();
    mail
}

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("sort");
    group.throughput(Throughput::Elements(PLAYERS * 4));
    for disordered in [0, 1, 50, PLAYERS] {
        let (mails, mut sorter) = ([Box::new(frame(disordered))], Sorter::default());
        assert_eq!(sorter.sort(&mails).saved, disordered);
        group.bench_function(
            format!("{disordered} of {PLAYERS} players out of order"),
            |bencher| {
                bencher.iter(|| sorter.sort(std::hint::black_box(&mails)));
            },
        );
    }
}
