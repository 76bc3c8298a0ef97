use std::sync::Arc;

use super::*;
use crate::config::link::LinkSyntax;
use crate::config::syntax::Syntax;

fn arrivals(spec: &str, count: u64) -> Vec<(Time, u64)> {
    let mut link = Link::new(spec.parse().unwrap(), 1);
    (0..count).for_each(|n| link.send(Time(n * 100_000), &[0; 972], n));
    std::iter::from_fn(|| link.receive(Time::NEVER)).map(|(time, _, n)| (time, n)).collect()
}

fn millis(time: u64) -> Time {
    Time(time * 1_000_000)
}

/// When datagrams arrive, in milliseconds, that are sent at these times with these sizes on the wire.
fn exits(spec: LinkSpec, sends: &[(u64, usize)]) -> Vec<u64> {
    let mut link = Link::new(spec, 1);
    sends.iter().for_each(|(at, size)| link.send(millis(*at), &vec![0; size - HEADERS], ()));
    std::iter::from_fn(|| link.receive(Time::NEVER)).map(|it| it.0.0 / 1_000_000).collect()
}

fn traced(terms: &str, trace: &str) -> LinkSpec {
    let path: PathSpec = terms.parse().unwrap();
    path.load(|_| Trace::read(trace.as_bytes()).map(Arc::new)).unwrap().down
}

#[test]
fn a_spec_reads_back_from_its_own_text() {
    let allowed = LinkSyntax.allowed();
    let everything = allowed.split(' ').find(|word| word.contains('=')).unwrap().to_uppercase();
    let others = [&everything, "up.loss=1%,down.trace=Some/File,queue=9kb"];
    for text in PRESETS.map(|preset| preset.0).into_iter().chain(others) {
        let spec: PathSpec = text.parse().unwrap();
        assert_eq!(LinkSyntax.show(&spec).parse(), Ok(spec));
    }
}

#[test]
fn a_term_that_cannot_work_is_refused() {
    let bad = "rtt=40 loss=2 loss=101% speed=1mbit rtt rate=0mbit queue=9kb swing=3 trace= \
        stall=1s stall=1s/1s outage=0/1s left.rtt=1ms up.wifi up.queue=9kb,down.rate=1mbit";
    bad.split(' ').for_each(|bad| assert!(bad.parse::<PathSpec>().is_err(), "{bad}"));
}

#[test]
fn a_later_term_amends_a_preset_in_the_direction_it_names() {
    let PathSpec { up, down } = "dsl,up.rate=100kbit".parse().unwrap();
    assert_eq!([up.capacity, down.capacity], [1e5, 16e6].map(|bits| Some(Capacity::Rate(bits))));
    assert_eq!(up.rtt, Duration::from_millis(30));
}

#[test]
fn a_stall_holds_datagrams_and_an_outage_loses_them() {
    let sends = [59, 60, 89, 90, 170].map(|at| (at, 100));
    let through = |terms: &str| exits(terms.parse().unwrap(), &sends);
    assert_eq!(through("rtt=20ms,stall=30ms/100ms"), [69, 100, 100, 100, 200]);
    assert_eq!(through("rtt=20ms,outage=30ms/100ms"), [69, 100]);
}

#[test]
fn a_trace_is_shared_by_the_byte_loses_what_is_not_used_and_repeats() {
    let spec = traced("trace=x", "5\n5\r\n8\n\n20\n");
    assert_eq!(exits(spec.clone(), &[(0, 1000); 7]), [5, 5, 5, 8, 20, 20, 25]);
    assert_eq!(exits(spec.clone(), &[(6, 100), (9, 100), (40, 100), (41, 100)]), [8, 20, 40, 45]);
    assert_eq!(Link::<()>::new(spec, 1).capacity(millis(1)..millis(41)), Some(12_000.0));
}

#[test]
fn the_queue_before_a_trace_holds_its_bytes_however_long_they_wait() {
    assert_eq!(exits(traced("trace=x,queue=3000", "900"), &[(0, 1500); 5]), [900, 1800]);
}

#[test]
fn a_bad_trace_is_refused_by_its_line() {
    let problem = |text: &[u8]| Trace::read(text).unwrap_err().to_string();
    assert_eq!(problem(b"1\n\n2.5"), "line 3 is not a whole number of milliseconds");
    assert_eq!(problem(b"\xff"), "line 1 is not a whole number of milliseconds");
    assert_eq!(problem(b"7\n6"), "line 2 goes back in time");
    assert_eq!([problem(b""), problem(b"0\n0")], ["it has no time after zero"; 2]);
    assert!(matches!(Trace::read(std::io::repeat(b'1')), Err(TraceError::TooLarge)));
}

#[test]
fn a_swinging_link_carries_the_capacity_that_it_reports() {
    let mut link = Link::new("rate=8mbit,swing=10,queue=1GiB".parse().unwrap(), 3);
    (0..20_000).for_each(|_| link.send(Time::ZERO, &[0; 972], ()));
    let tenths: Vec<f64> = (0..200)
        .map(|tenth| {
            let span = millis(tenth * 100)..millis(tenth * 100 + 100);
            let carried = std::iter::from_fn(|| link.receive(span.end)).count() as f64;
            assert!((carried - link.capacity(span).unwrap() / 1000.0).abs() < 2.0);
            carried
        })
        .collect();
    assert!(tenths.iter().all(|carried| (9.0..=101.0).contains(carried)));
    assert!(tenths.iter().any(|carried| *carried < 16.0));
    assert!(tenths.iter().any(|carried| *carried > 64.0));
}

#[test]
fn no_scrambled_spec_or_trace_panics_or_loses_its_meaning() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let names = ["stall", "up.outage", "down.trace", "rate", "swing", "queue", "up.rtt", "up."];
    let values = ["1ms/1h", "1ms/1001us", "1/", "1000", "2kb", "1kbit", "1000gbit", "10s", "é"];
    let lines = ["0", "1", "1", "7", "4294967295", "4294967296", "-1", " ", "x"];
    let mut accepted = 0;
    for _ in 0..20_000 {
        let terms = (0..rng.u8(1..4))
            .map(|_| format!("{}={}", rng.choice(names).unwrap(), rng.choice(values).unwrap()));
        let Ok(spec) = terms.collect::<Vec<_>>().join(",").parse::<PathSpec>() else { continue };
        assert_eq!(LinkSyntax.show(&spec).parse().as_ref(), Ok(&spec));
        let trace: Vec<_> = (0..rng.u8(..4)).map(|_| rng.choice(lines).unwrap()).collect();
        let Ok(spec) = spec.load(|_| Trace::read(trace.join("\n").as_bytes()).map(Arc::new)) else {
            continue;
        };
        accepted += 1;
        let sends = [0, 0, 1, 5000, u64::MAX / 2_000_000].map(|at| (at, rng.usize(28..4000)));
        assert!([spec.up, spec.down].into_iter().all(|spec| exits(spec, &sends).is_sorted()));
    }
    assert!(accepted > 500);
}

#[test]
fn bursts_keep_the_mean_loss() {
    let arrived = arrivals("loss=10%,burst=4", 60_000);
    let gaps = arrived.windows(2).filter(|pair| pair[1].1 > pair[0].1 + 1).count();
    assert!((53_400..54_600).contains(&arrived.len()) && (1350..1650).contains(&gaps));
}

#[test]
fn the_bottleneck_spaces_datagrams_and_drops_what_its_queue_cannot_hold() {
    let arrived = arrivals("rtt=20ms,rate=8mbit,queue=5000", 10);
    assert_eq!(
        arrived.iter().map(|it| it.0.0 / 1_000_000).collect::<Vec<_>>(),
        [11, 12, 13, 14, 15]
    );
}

#[test]
fn jitter_keeps_the_order_and_reordering_does_not() {
    assert!(arrivals("jitter=30ms", 1000).is_sorted_by_key(|it| it.1));
    assert!(!arrivals("reorder=5%", 1000).is_sorted_by_key(|it| it.1));
}
