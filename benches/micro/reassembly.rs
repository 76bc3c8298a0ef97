//! Joining one unreliable message from its fragments.

use criterion::{Criterion, Throughput};
use drumfire::Channel;
use drumfire_proto::Config;
use drumfire_proto::internals::{Origin, Progress, Reassembly, Surroundings};
use drumfire_proto::wire::item::Piece;

const PIECE: [u8; 1150] = [7; 1150];

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("reassemble");
    for (count, reversed) in [(4, false), (4, true), (64, false), (64, true)] {
        let (mut surroundings, mut reassembly) =
            (Surroundings::new(&Config::default()), Reassembly::default());
        let mut anchor = 0;
        let mut join = || {
            let context = &mut surroundings.context();
            anchor += u64::from(count);
            let mut joined = 0;
            for index in 0..count {
                let distance = if reversed { count - 1 - index } else { index };
                let piece = match distance {
                    0 => Piece::First { count, channel: Channel::UNRELIABLE, key: 0 },
                    _ => Piece::Later { distance },
                };
                let number = anchor + u64::from(distance);
                let origin = Origin { number, item: 1, arrived: context.now };
                if let Progress::Complete(whole) = reassembly.add(piece, &PIECE, origin, context) {
                    joined = whole.data.len();
                    context.thread.spares.keep_buffer(whole.data);
                }
            }
            assert_eq!(joined, usize::from(count) * PIECE.len());
        };
        let name = format!("{count} fragments {}", if reversed { "reversed" } else { "in order" });
        group.throughput(Throughput::Bytes(u64::from(count) * PIECE.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(&mut join));
    }
}
