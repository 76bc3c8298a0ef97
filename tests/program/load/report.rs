//! `load --report`.

use std::fs;

use tempfile::TempDir;

use super::{against_own_server, load};
use crate::harness::serve;
use crate::metrics::endpoint_of;

fn page_of(args: &str) -> String {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("page.html");
    load(&format!("{args} --report {}", path.display())).success();
    fs::read_to_string(path).unwrap()
}

#[test]
fn the_page_has_its_charts_and_needs_nothing_else() {
    let page = page_of("--players 10 --seconds 1 --set threads.shards=2");
    for chart in ["By percentile", "Datagrams", "Bytes", "game", "shard-1"] {
        assert!(page.contains(&format!("<h3>{chart} ")), "no {chart:?}: {page}");
    }
    for part in ["10 of 10 joined", "p50", "to each player", "<td>threads.shards</td><td>2</td>"] {
        assert!(page.contains(part), "no {part:?}: {page}");
    }
    for reference in ["<script", "<link", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[test]
fn a_running_servers_stages_come_from_its_metrics() {
    let (server, address) = serve("--game arena --metrics 0");
    let args = format!("{address} --players 2 --seconds 0.5");
    assert!(page_of(&args).contains("Not measured"));
    let page = page_of(&format!("{args} --metrics {}", endpoint_of(&server)));
    assert!(page.contains("<h3>send-0 ") && !page.contains("Not measured"), "{page}");
}

#[test]
fn a_ramps_page_has_its_steps() {
    let page =
        page_of("--ramp --scenario latency --seconds 0.1 --p99 60s --set limits.max_players=2");
    assert!(page.contains("held 2 players") && page.matches("<td>yes</td>").count() == 2, "{page}");
}

#[test]
fn a_failed_run_has_a_page_on_which_the_servers_words_stay_text() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("page.html");
    let args = format!("--players 1 --seconds 600 --report {}", path.display());
    let ended = against_own_server(&args, |server, player, _| {
        server.sender().close(player, 1, "<b>bold</b> & gone");
    });
    ended.assert_error(1, &["1 players dropped"]);
    let page = fs::read_to_string(path).unwrap();
    assert!(
        page.contains("<b>Failed:</b>") && page.contains("&lt;b&gt;bold&lt;/b&gt; &amp; gone"),
        "{page}"
    );
    assert!(!page.contains("<b>bold"), "{page}");
}

#[test]
fn a_ramps_page_opens_with_the_verdict_that_its_status_gives() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("page.html");
    let ramp = "--ramp --players 4 --seconds 0.2 --p99 1ms --link rtt=30ms";
    load(&format!("{ramp} --report {}", path.display())).assert_error(1, &["p99"]);
    let page = fs::read_to_string(path).unwrap();
    let verdict = page.lines().find(|line| line.starts_with("<p")).unwrap();
    assert!(verdict.contains("Failed:") && verdict.contains("p99"), "{verdict}");
    assert!(!page.to_lowercase().contains(">passed"), "{page}");
}

#[test]
fn a_page_names_the_links_of_a_mix() {
    let page = page_of("--players 4 --seconds 0.5 --link wifi --mix 50%:lte");
    assert!(["wifi", "lte"].iter().all(|name| page.contains(&format!(">{name}"))), "{page}");
}
