//! Parity for fragments and early copies of reliable segments, on links that lose datagrams.

use std::collections::BTreeSet;

use drumfire::{Channel, Config, Event, LinkStats};
use drumfire_tests::scenarios::streams::Stream;
use drumfire_tests::scenarios::{Steps, config, ms, number_of, numbered, p99, secs, server_on};
use rayon::prelude::*;

struct Snapshots {
    /// The share that arrived.
    whole: f64,
    bytes_sent: u64,
    parity_bytes: u64,
    server: LinkStats,
    client: LinkStats,
}

/// Thirty seconds of sequenced snapshots at 60 Hz.
fn snapshots(seed: u64, config: &Config, link: &str, len: usize) -> Snapshots {
    let (mut sim, path) = server_on(seed, config, link);
    let ((client, player), mut arrived) = (sim.join(path, config), BTreeSet::new());
    for number in 0..1800 {
        sim.server_send(player, Channel::SEQUENCED, &numbered(number, len));
        sim.client_send(client, Channel::UNRELIABLE, &[0; 64]).unwrap();
        sim.run(if number < 1799 { secs(1) / 60 } else { ms(200) });
        sim.server.poll().unwrap();
        for event in &sim.client(client).poll() {
            let Event::Message { data, .. } = event else { panic!("{event:?}") };
            assert!(data.len() == len && arrived.insert(number_of(data)));
        }
    }
    Snapshots {
        whole: arrived.len() as f64 / 1800.0,
        bytes_sent: sim.stat("bytes_sent"),
        parity_bytes: sim.stat("parity_bytes_sent"),
        server: sim.server.sender().link(player).unwrap(),
        client: sim.client(client).link().unwrap(),
    }
}

fn median(figure: impl Fn(u64) -> f64 + Send + Sync) -> f64 {
    let mut figures: Vec<f64> = (1..=7).into_par_iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    println!("{figures:.3?}");
    figures[3]
}

#[test]
fn parity_saves_large_snapshots_on_a_lossy_link_and_costs_nothing_on_a_clean_one() {
    for size in ["auto", "1200"] {
        let config = &config(&[("network.max_datagram", size)]);
        let clean = snapshots(1, config, "rtt=40ms", 4000);
        assert_eq!((clean.whole, clean.parity_bytes), (1.0, 0));
        assert_eq!((clean.server.parity(), clean.client.repaired()), (0.0, 0.0));
        let lossy: Vec<_> = (1..=7)
            .into_par_iter()
            .map(|n| snapshots(n, config, "rtt=40ms,loss=5%", 4000))
            .collect();
        let whole = median(|seed| lossy[seed as usize - 1].whole);
        let bytes = median(|n| lossy[n as usize - 1].bytes_sent as f64 / clean.bytes_sent as f64);
        assert!(whole >= 0.97 && bytes <= 1.4, "{whole} arrive, for {bytes} times the bytes");
        assert!(lossy[0].server.parity() > 0.2 && lossy[0].client.repaired() > 0.05);
    }
}

#[test]
fn parity_of_any_shape_rebuilds_the_very_bytes_through_reordering_and_runs_of_loss() {
    let link = "rtt=20ms,loss=8%,burst=2,reorder=5%,reorder_delay=3ms,duplicate=3%";
    [1430, 2900, 7001, 12_000].into_par_iter().for_each(|len| {
        let it = snapshots(len as u64, &Config::default(), link, len);
        println!("{len}: {:.3} whole, {:.3} repaired", it.whole, it.client.repaired());
        assert!(it.parity_bytes > 0 && it.client.repaired() > 0.0, "{len} bytes");
    });
}

#[test]
fn a_link_that_loses_because_it_is_full_gets_no_parity_once_that_shows() {
    let it = snapshots(1, &Config::default(), "rtt=40ms,rate=1mbit,queue=10kb", 4000);
    assert!(it.parity_bytes < it.bytes_sent / 25, "{} of {}", it.parity_bytes, it.bytes_sent);
    assert_eq!(it.server.parity(), 0.0);
}

fn reliable_p99(stream: Stream, link: &str) -> f64 {
    median(|seed| {
        let outcome = stream.run(seed, &Config::default(), link, false);
        p99(&outcome.delays, outcome.sent)
    })
}

#[test]
fn copies_outlast_a_run_of_losses() {
    assert!(reliable_p99(Stream::LATENCY, "rtt=40ms,loss=2%,burst=3") <= 70.0);
}

/// A timeout would take over 100 ms.
#[test]
fn a_lone_message_is_repaired_before_its_loss_could_be_reported() {
    let stream = Stream { hz: 4, len: 1000, seconds: 300, ..Stream::LATENCY };
    assert!(reliable_p99(stream, "rtt=40ms,loss=3%") <= 45.0);
}
