//! An outcome in words, for the terminal and the report.

use drumfire::settings::printable;

use crate::outcome::{EachWay, Generator, LinkOutcome, Outcome, Percentiles, ServerCost};
use crate::tally::{Check, Share};

pub fn of(outcome: &Outcome) -> String {
    let result = if outcome.cut_short {
        "CUT SHORT"
    } else if outcome.faults.is_empty() {
        "passed"
    } else {
        "FAILED"
    };
    let rows = rows(outcome).into_iter().chain([("result".into(), result.into())]);
    let rows =
        rows.map(|(label, text)| format!("\n  {:<13} {}", printable(&label), printable(&text)));
    printable(&title(outcome)) + &rows.collect::<String>()
}

pub fn title(it: &Outcome) -> String {
    let parts = it.parts.map(|parts| format!(", from {parts} generators")).unwrap_or_default();
    let players = counted(it.players as usize, "player");
    let rate = it.tick_rate.map(|rate| format!(" at {rate} Hz")).unwrap_or_default();
    let link = it.link.as_ref().map(|_| format!(", over {}", it.record.spec.links[0].label()));
    let (link, Outcome { scenario, seconds, address, .. }) = (link.unwrap_or_default(), it);
    format!("{scenario}: {players}{rate} for {seconds} s on {address}{link}{parts}")
}

/// For the snapshots, the round trip and the snapshots' age. Through a relay, one player's message
/// to another stands in for both.
pub fn labels(it: &Outcome) -> [&'static str; 3] {
    match it.record.spec.relayed {
        true => ["sequenced", "reliable age", "sequenced age"],
        false => ["snapshots", "round trip", "snapshot age"],
    }
}

pub fn rows(it: &Outcome) -> Vec<(String, String)> {
    let counts = &it.total.counts;
    let Outcome { players, connected, join_seconds, dropped, corrupt, duplicated, .. } = it;
    let reasons = it.reasons.iter().map(|(reason, count)| format!("{reason} ({count})"));

    let throughput =
        format!("{:.0} messages/s, {:.2} Mbit/s", it.messages_per_second, it.goodput_mbit);
    let (server, [snapshots, round_trip, age]) = (it.server.as_ref(), labels(it));
    let rejoined =
        it.rejoined.map(|count| format!("{count} players joined in the places of others"));
    let joined =
        format!("{connected} of {players} joined in {join_seconds:.2} s, {dropped} dropped");
    let payloads =
        format!("{corrupt} corrupt, {duplicated} duplicated, {} misordered", it.misordered);
    let game = [
        ("players", Some(joined)),
        ("come and go", rejoined),
        ("later joins", it.rejoin_ms.map(percentiles)),
        ("reasons", list(reasons)),
        ("inputs", share(counts.inputs)),
        (snapshots, share(counts.snapshots)),
        ("reliable", share(counts.reliable)),
        ("payloads", Some(payloads)),
        ("rooms", it.crossed.map(|crossed| format!("{crossed} messages crossed between them"))),
        (round_trip, it.reliable_ms.map(percentiles)),
        ("one way", it.one_way_ms.map(percentiles)),
        (age, it.snapshot_ms.map(percentiles)),
        ("throughput", it.tick_rate.is_none().then_some(throughput)),
    ];
    let costs = [
        ("datagrams", it.datagrams_per_player_tick.map(|each| each_way(each, 3, "tick"))),
        ("bytes", it.bytes_per_player_second.map(|each| each_way(each, 0, "second"))),
        ("server CPU", server.and_then(cpu)),
        ("game thread", server.and_then(game_thread)),
        ("stages busy", server.and_then(stages_busy)),
        ("server drops", server.and_then(drops)),
        ("generator", Some(generator(&it.generator))),
    ];
    let known = |(label, text): (&str, Option<String>)| Some((label.into(), text?));
    let game = game.into_iter().filter_map(known);
    let links = it.links.iter().map(|each| ("link".into(), link(each, [snapshots, round_trip])));
    game.chain(links).chain(own_rows(it)).chain(costs.into_iter().filter_map(known)).collect()
}

/// What the bots measured under names of their own.
fn own_rows(it: &Outcome) -> impl Iterator<Item = (String, String)> {
    let timings = it.timings_ms.iter().map(|(name, times)| (name, percentiles(*times)));
    let counters = it.counters.iter().map(|(name, count)| (name, count.to_string()));
    let checks = it.checks.iter().map(|(name, check)| {
        let least = it.total.least_shares.0.get(name);
        let share = least.map(|least| {
            format!(": {}, and needs {}", exact_percent(check.share()), exact_percent(*least))
        });
        let Check { passed, failed } = check;
        (name, format!("{passed} passed, {failed} failed{}", share.unwrap_or_default()))
    });
    timings.chain(counters).chain(checks).map(|(name, text)| (name.clone(), text))
}

fn link(it: &LinkOutcome, [snapshots, round_trip]: [&str; 2]) -> String {
    let figures = [
        Some(format!("{} players, {} dropped", it.players, it.dropped)),
        it.snapshots_delivered.map(|share| format!("{snapshots} {}", exact_percent(share))),
        it.reliable_ms
            .map(|times| format!("{round_trip} p50 {:.1}, p99 {:.1} ms", times.p50, times.p99)),
    ];
    format!("{}: {}", it.name, list(figures.into_iter().flatten()).unwrap_or_default())
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Rounded down, so that only all of them reads as 100%.
pub fn exact_percent(share: f64) -> String {
    format!("{:.3}%", (share * 1e5).floor() / 1e3)
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|list, item| format!("{list}, {item}"))
}

fn share(it: Share) -> Option<String> {
    Some(format!("{} delivered ({} of {})", exact_percent(it.fraction()?), it.delivered, it.due))
}

fn percentiles(Percentiles { p50, p90, p99, p999, max }: Percentiles) -> String {
    format!("p50 {p50:.2}, p90 {p90:.2}, p99 {p99:.2}, p99.9 {p999:.2}, max {max:.2} ms")
}

fn cpu(server: &ServerCost) -> Option<String> {
    let each = server.cpu_us_per_player_tick.map(|us| format!(", {us:.1} µs per player-tick"));
    Some(format!("{} of a core{}", percent(server.cores?), each.unwrap_or_default()))
}

fn stages_busy(server: &ServerCost) -> Option<String> {
    list(server.busy.iter().map(|(stage, busy)| format!("{stage} {}", percent(*busy))))
}

fn drops(server: &ServerCost) -> Option<String> {
    list(server.drops.iter().map(|(cause, count)| format!("{cause} {count}")))
}

fn each_way(EachWay { to_server, from_server }: EachWay, digits: usize, unit: &str) -> String {
    format!(
        "{to_server:.digits$} to the server and {from_server:.digits$} from it per player-{unit}"
    )
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

fn game_thread(server: &ServerCost) -> Option<String> {
    let tick = server.tick_p99_ms.map(|p99| format!(", {p99:.2} ms from poll to flush at p99"));
    Some(format!("{} busy{}", percent(server.game_busy?), tick.unwrap_or_default()))
}

pub fn generator(it: &Generator) -> String {
    let used = format!("busiest thread at {} of a core", percent(it.busy));
    match (it.kept_up, &it.fault) {
        (_, Some(fault)) => format!("failed, so these figures say nothing of the server: {fault}"),
        (true, None) => format!("kept up, {used}"),
        (false, None) => format!(
            "could not keep up, so the server may do better than this: {used}, \
             {:.1} ms late at p99, {} datagrams lost in its sockets",
            it.late_p99_ms, it.socket_drops
        ),
    }
}
