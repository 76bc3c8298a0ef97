//! Micro-benchmarks of the engine's steps, each on its real code and with no I/O.

mod controller;
mod packing;
mod reassembly;
mod sealing;
mod sorting;

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};

criterion_group! {
    name = micro;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = sealing::ciphers, sealing::engine, packing::bench, sorting::bench, reassembly::bench,
        controller::bench
}
criterion_main!(micro);
