//! One step of each congestion controller, for a backlogged connection on a 20 Mbit/s, 40 ms path.

use std::hint::black_box;
use std::time::Duration;

use criterion::Criterion;
use drumfire_proto::Config;
use drumfire_proto::congestion::{Allowance, CongestionController, Feedback, Limit, Limits, SYN};
use drumfire_proto::connection::Side;
use drumfire_proto::context::ProtocolConfig;
use drumfire_proto::counters::Counters;
use drumfire_proto::time::Time;

const BYTES_PER_SECOND: u32 = 2_500_000;
const DATAGRAM_BYTES: u32 = 1200;
const DATAGRAMS_PER_STEP: u32 = 20;
const RTT: Duration = Duration::from_millis(40);

/// The report of one step. The queue rises and falls, and every fifth step loses a datagram.
fn feedback(step: u64, current: Allowance) -> Feedback {
    let (rtt, lost) = (RTT + Duration::from_millis(step % 16), u32::from(step.is_multiple_of(5)));
    let acked = step * u64::from(DATAGRAMS_PER_STEP);
    let mut feedback = Feedback {
        current,
        limits: Limits { mtu: DATAGRAM_BYTES, max_window: 4 << 20 },
        smoothed_rtt: rtt,
        least_rtt: RTT,
        capacity: BYTES_PER_SECOND,
        arrival: BYTES_PER_SECOND,
        in_flight: 4 * DATAGRAMS_PER_STEP * DATAGRAM_BYTES,
        newest_sent: acked + 4 * u64::from(DATAGRAMS_PER_STEP),
        ..Feedback::default()
    };
    let tally = &mut feedback.tally;
    tally.fills_window = true;
    tally.has_transfer = true;
    tally.received = DATAGRAMS_PER_STEP;
    tally.rtt_range = Some((rtt, rtt));
    tally.received_bytes = DATAGRAMS_PER_STEP * DATAGRAM_BYTES;
    tally.newest_acked = acked;
    tally.lost = lost;
    tally.naks = lost;
    tally.lost_bytes = lost * DATAGRAM_BYTES;
    tally.elapsed = SYN;
    tally.newest_lost = acked * u64::from(lost);
    feedback
}

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("controller step");
    for name in ["udt", "udt-classic"] {
        let config = Config::default().with("congestion.algorithm", name).unwrap();
        let law = ProtocolConfig::new(&config, Side::Server).unwrap().law;
        let transfer = Limit { rate: BYTES_PER_SECOND, window: 100_000 };
        let mut allowance = Allowance { transfer, ..Allowance::default() };
        let (mut now, mut step, mut counters) = (Time::ZERO, 0, Counters::default());
        let mut controller = CongestionController::new(&*law, &feedback(0, allowance), 1);
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                now += SYN;
                step += 1;
                let feedback = black_box(feedback(step, allowance));
                allowance = controller.update(now, &feedback, &mut counters).allowance;
                allowance
            });
        });
    }
}
