//! Links drawn from a seed.

use std::fmt::Write;
use std::sync::Arc;

use drumfire_proto::link_model::{Capacity, Trace};
use fastrand::Rng;

/// Even in the logarithm.
pub(super) fn between(rng: &mut Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(rng.f64())
}

/// A trace like a moving phone's. Its rate takes a random walk around a mean of 1 to 12 Mbit/s, the
/// scheduler serves it in bunches at random times, and now and then it has nothing for a while.
pub fn cellular(seed: u64, seconds: u32) -> Capacity {
    let rng = &mut Rng::with_seed(seed);
    let per_milli = between(rng, 1.0, 12.0) / 12.0;
    let (volatility, turns) = (between(rng, 0.04, 0.1), between(rng, 0.1, 0.5));
    let (mut level, mut owed, mut silent_until, mut text) = (0.0, 0.0, 0, String::new());
    for milli in 1..seconds * 1000 {
        level += volatility * (rng.f64() - 0.5) - level / 1500.0;
        if rng.u32(..8000) == 0 {
            silent_until = milli + between(rng, 50.0, 600.0) as u32;
        }
        if milli >= silent_until {
            owed += per_milli * f64::exp(level);
            let served = if rng.f64() < turns { owed as u32 } else { 0 };
            (0..served).for_each(|_| writeln!(text, "{milli}").unwrap());
            owed -= f64::from(served);
        }
    }
    writeln!(text, "{}", seconds * 1000).unwrap();
    Capacity::Trace(Arc::new(Trace::read(text.as_bytes()).unwrap()))
}

/// A link with a round trip of 5 to 800 ms and 1 to 30 Mbit/s, and some of: a varying capacity,
/// stalls, runs of loss, a thin reverse path and jitter.
pub fn random(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed ^ 0x5eed_1157);
    let (rtt, kbit) = (between(rng, 5.0, 800.0), between(rng, 1000.0, 30_000.0));
    let queue = (kbit / 8.0 * rtt.max(30.0) * between(rng, 0.5, 8.0)).max(16_000.0);
    let stall = between(rng, 10.0, 200.0);
    let faults = [
        format!("down.swing={}", rng.u32(2..=10)),
        format!("stall={stall:.0}ms/{:.0}ms", stall * between(rng, 3.0, 30.0)),
        format!("loss={:.1}%,burst={}", between(rng, 0.1, 8.0), rng.u32(1..=5)),
        format!("up.rate={:.0}kbit", (kbit / between(rng, 5.0, 100.0)).max(64.0)),
        format!("jitter={:.0}ms", between(rng, 1.0, 30.0)),
    ];
    let faults = faults.into_iter().filter(|_| rng.u8(..5) < 2);
    let base = format!("rtt={rtt:.0}ms,rate={kbit:.0}kbit,queue={queue:.0}");
    faults.fold(base, |link, fault| link + "," + &fault)
}
