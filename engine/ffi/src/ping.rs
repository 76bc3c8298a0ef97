//! Ranking regions by latency.

use std::ffi::c_char;

use drumfire::beacon::{Measurement, Region, ping};

use crate::arguments::{array, parse, string};
use crate::link::micros;
use crate::status::{DrumfireStatus, Failure, call};
use crate::text::c_text;

/// The most regions that one call pings. Each takes a thread.
pub const DRUMFIRE_MAX_REGIONS: usize = 256;

/// What a ping found out about one region.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DrumfirePing {
    /// The mean round trip in microseconds, without the lowest and the highest; 0 if unreachable.
    pub latency_us: u64,
    /// The mean difference between one round trip and the next; 0 if unreachable.
    pub jitter_us: u64,
    /// Which of the addresses this is, from 0.
    pub index: u32,
    /// The share of pings without an answer in time, from 0 to 1.
    pub loss: f32,
    /// Why it is unreachable, or else empty.
    pub failure: [c_char; 128],
    pub reachable: bool,
}

impl DrumfirePing {
    fn new(measurement: &Measurement) -> DrumfirePing {
        DrumfirePing {
            latency_us: measurement.latency().map_or(0, micros),
            jitter_us: measurement.jitter().map_or(0, micros),
            index: measurement.region().name().parse().expect("regions are named by their index"),
            loss: measurement.loss() as f32,
            failure: measurement.failure().map_or([0; 128], c_text),
            reachable: measurement.failure().is_none(),
        }
    }
}

/// Pings the beacon at each "HOST[:PORT]", all at once, and fills `ranking` with `count` results:
/// best first, and the unreachable last. It blocks for ten round trips to the farthest; a silent
/// address takes 750 ms.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_ping(
    addresses: *const *const c_char,
    count: usize,
    ranking: *mut DrumfirePing,
) -> DrumfireStatus {
    call(|| {
        if !(1..=DRUMFIRE_MAX_REGIONS).contains(&count) {
            return Err(Failure::argument(format_args!("count {count} is out of range")));
        }
        if ranking.is_null() {
            return Err(Failure::argument("ranking is null"));
        }
        let mut regions = Vec::new();
        // SAFETY: the header's rule for data.
        for (index, address) in unsafe { array("addresses", addresses, count) }?.iter().enumerate()
        {
            // SAFETY: the header's rule for text.
            let region: Region = parse(unsafe { string("an address", *address) }?)?;
            regions.push(Region::new(index.to_string(), region.host(), region.port()));
        }
        for (place, measurement) in (0..count).zip(ping(&regions)) {
            // SAFETY: it is not null, and the caller has room for `count` results.
            unsafe { ranking.add(place).write_unaligned(DrumfirePing::new(&measurement)) };
        }
        Ok(())
    })
}
