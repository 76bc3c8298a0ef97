//! `load --report`: one page that needs no other file, no script and no network.

mod chart;
mod escape;

use self::chart::{Axis, Chart, Line, quantile_at};
use self::escape::escape;
use crate::outcome::Outcome;
use crate::ramp::Ramp;
use crate::record::Sample;
use crate::summary;
use crate::tally::{Counts, Flow};
use crate::times::Times;

const STYLE: &str = include_str!("style.css");
const STAGES: &str = "Busy share of the game and each stage";

/// A failed run gets a page too. For a ramp, `outcome` is the largest run that held, or else the last.
pub fn page(outcome: &Outcome, ramp: Option<&Ramp>) -> String {
    let title = escape(&summary::title(outcome));
    let rows = summary::rows(outcome).into_iter().map(|(label, text)| [label, text]);
    let own = outcome.total.timings.0.iter().map(|(name, times)| latency(name, [("", times)]));
    let parts = [
        verdict(outcome, ramp),
        format!("<h1>{title}</h1>\n"),
        headline(outcome),
        ramp.map(ramp_section).unwrap_or_default(),
        charts("Latency", "", latencies(outcome)),
        charts("The bots' own timings", "", own),
        charts("Traffic", "", traffic(outcome)),
        match outcome.server {
            Some(_) => charts(STAGES, " small", stages(outcome)),
            None => {
                format!("<h2>{STAGES}</h2>\n<p>Not measured: give <code>--metrics</code>.</p>\n")
            }
        },
        format!("<h2>Figures</h2>\n{}", table("facts", rows)),
        format!(
            "<h2>Settings that were changed</h2>\n{}",
            changed_settings(&outcome.record.settings)
        ),
    ];
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>drumfire load, {title}</title>\n<style>\n{STYLE}</style>\n\
         {}<footer>drumfire {}</footer>\n</html>\n",
        parts.concat(),
        env!("CARGO_PKG_VERSION"),
    )
}

/// It agrees with the exit status.
fn verdict(outcome: &Outcome, ramp: Option<&Ramp>) -> String {
    let note = |class, word, text: &str| {
        format!("<p class=\"verdict {class}\"><b>{word}</b> {}</p>\n", escape(text))
    };
    let is_cut_short = ramp.map_or(outcome.cut_short, |ramp| ramp.cut_short);
    let verdict = match (ramp.map_or_else(|| outcome.verdict(), Ramp::verdict), ramp) {
        (Ok(()), Some(ramp)) => note("passed", "Passed.", &ramp.conclusion()),
        (Ok(()), None) => note(
            "passed",
            "Passed.",
            "Every player stayed, nothing was damaged, and no reliable message was lost.",
        ),
        (Err(why), _) if is_cut_short => note("caution", "Unfinished:", &format!("{why}.")),
        (Err(why), _) => note("failed", "Failed:", &format!("{why}.")),
    };
    let generator = format!("{}.", summary::generator(&outcome.generator));
    let caution =
        (!outcome.generator.kept_up).then(|| note("caution", "The generator", &generator));
    verdict + &caution.unwrap_or_default()
}

/// Nothing, if there is no chart.
fn charts(heading: &str, class: &str, charts: impl IntoIterator<Item = Chart>) -> String {
    match charts.into_iter().map(|chart| chart.to_html()).collect::<String>() {
        html if html.is_empty() => html,
        html => format!("<h2>{heading}</h2>\n<div class=\"charts{class}\">\n{html}</div>\n"),
    }
}

fn headline(it: &Outcome) -> String {
    let unpaced = it.tick_rate.is_none().then(|| format!("{:.1} Mbit/s", it.goodput_mbit));
    let stayed = format!("{} of {}", it.connected.saturating_sub(it.dropped), it.players);
    let kilobytes = it.bytes_per_player_second.map(|bytes| bytes.from_server / 1000.0);
    let server = it.server.as_ref();
    let figures = [
        ("players stayed", Some(stayed)),
        ("reliable delivered", it.reliable_delivered.map(summary::exact_percent)),
        ("unreliable delivered", it.least_delivered().map(summary::exact_percent)),
        ("goodput", unpaced),
        ("to each player", kilobytes.map(|rate| format!("{rate:.1} kB/s"))),
        ("reliable p99", it.reliable_ms.map(|times| format!("{:.1} ms", times.p99))),
        ("game thread busy", server.and_then(|cost| cost.game_busy).map(summary::percent)),
        ("of a core for the server", server.and_then(|cost| cost.cores).map(summary::percent)),
    ];
    let tile =
        |(label, figure): (&str, Option<String>)| Some(format!("<p><b>{}</b>{label}</p>", figure?));
    let tiles: String = figures.into_iter().filter_map(tile).collect();
    format!("<div class=\"headline\">{tiles}</div>\n")
}

fn ramp_section(ramp: &Ramp) -> String {
    let shown = "The rest of this page is of the largest run that held, or else of the last.";
    format!("<h2>Ramp</h2>\n{}<p>{shown}</p>\n", table("steps", ramp.table()))
}

fn changed_settings(settings: &[[String; 2]]) -> String {
    if settings.is_empty() { "<p>None.</p>\n".into() } else { table("facts", settings.to_vec()) }
}

/// The standard times, and in a mix the round trip by link.
fn latencies(outcome: &Outcome) -> impl Iterator<Item = Chart> {
    let (tally, [_, round_trip, age]) = (&outcome.total, summary::labels(outcome));
    let standard = [
        (round_trip, &tally.round_trip),
        ("one way", &tally.one_way),
        (age, &tally.snapshot_age),
        ("generator's own lateness", &tally.lag),
    ];
    let links = outcome.links.iter().zip(&outcome.record.tallies);
    let lines = links.map(|(link, tally)| (&link.name[..], &tally.round_trip));
    let by_link =
        Some(latency("Round trip by link", lines)).filter(|chart| !chart.lines.is_empty());
    std::iter::once(latency("By percentile", standard)).chain(by_link)
}

/// Out to the most nines that each line has samples for.
fn latency<'a>(title: &str, lines: impl IntoIterator<Item = (&'a str, &'a Times)>) -> Chart {
    let curve = |times: &Times| {
        let positions = (0..=100).map(|step| f64::from(step) / 20.0);
        let known = positions.take_while(|x| (1.0 - quantile_at(*x)) * times.count() as f64 >= 1.0);
        known.map(|x| (x, times.millis_at(quantile_at(x)))).collect()
    };
    let lines = lines.into_iter().map(|(name, times)| (name.into(), curve(times))).collect();
    Chart { title: title.into(), unit: "ms", axis: Axis::Nines, least_top: 0.0, lines }
}

fn traffic(outcome: &Outcome) -> [Chart; 2] {
    let chart = |title: &str, unit, amount: fn(Flow) -> f64| {
        let line = |name: &str, flow: fn(&Counts) -> Flow| {
            let rates = intervals(outcome).map(|(middle, seconds, [before, after])| {
                (middle, (amount(flow(&after.counts)) - amount(flow(&before.counts))) / seconds)
            });
            (name.into(), rates.collect())
        };
        let lines =
            vec![line("to the server", |it| it.sent), line("from the server", |it| it.received)];
        Chart {
            title: title.into(),
            unit,
            axis: Axis::Seconds(outcome.seconds),
            least_top: 0.0,
            lines,
        }
    };
    [
        chart("Datagrams", "a second", |flow| flow.count as f64),
        chart("Bytes", "Mbit/s", |flow| flow.bytes as f64 * 8e-6),
    ]
}

/// A chart for each, all to one scale. Like stages do like work, so in one chart they would hide each other.
fn stages(outcome: &Outcome) -> impl Iterator<Item = Chart> {
    let mut lines = Vec::<Line>::new();
    for (middle, seconds, [before, after]) in intervals(outcome) {
        let Some((before, after)) = before.server.as_ref().zip(after.server.as_ref()) else {
            continue;
        };
        let game = after.game_since(before, seconds).map(|busy| ("game".into(), busy));
        for (index, (name, busy)) in
            game.into_iter().chain(after.busy_since(before, seconds)).enumerate()
        {
            if index == lines.len() {
                lines.push((name, Vec::new()));
            }
            lines[index].1.push((middle, busy * 100.0));
        }
    }
    let least_top =
        lines.iter().flat_map(|(_, points)| points).map(|point| point.1).fold(1.0, f64::max);
    let axis = Axis::Seconds(outcome.seconds);
    lines.into_iter().map(move |(title, points)| Chart {
        title,
        unit: "%",
        axis,
        least_top,
        lines: vec![(String::new(), points)],
    })
}

/// The middle and the length of each, and the samples at its ends. They overlap, and last a second
/// in all but the shortest runs: any less, and the bursts of a tick would show as a ripple.
fn intervals(outcome: &Outcome) -> impl Iterator<Item = (f64, f64, [&Sample; 2])> {
    let timeline = &outcome.record.timeline;
    let steps = timeline.len().saturating_sub(1);
    let span = ((steps as f64 / outcome.seconds).round() as usize).min(steps / 2).max(1);
    timeline.iter().zip(timeline.iter().skip(span)).map(|(first, last)| {
        let [from, to] = [first, last].map(|sample| sample.at.as_secs_f64());
        (from.midpoint(to), (to - from).max(1e-3), [first, last])
    })
}

fn table<const N: usize>(class: &str, rows: impl IntoIterator<Item = [String; N]>) -> String {
    let row = |cells: [String; N]| cells.map(|cell| format!("<td>{}</td>", escape(&cell))).concat();
    let rows: String = rows.into_iter().map(|cells| format!("<tr>{}</tr>\n", row(cells))).collect();
    format!("<table class=\"{class}\">\n{rows}</table>\n")
}
