//! A run on many machines. Each process prints its part's whole record as one line, and `merge`
//! finds those lines in files and adds them up.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::record::Record;
use crate::run::MAX_SAMPLES;
use crate::spec::{MAX_DURATION, MAX_LINKS, MAX_PARTS, MAX_PLAYERS, MIN_DURATION};

/// How a result begins. All other lines are skipped, since a pod's log holds its stderr too.
const MARK: &str = "{\"drumfire_load_result\":";
const FORMAT: u32 = 1;
const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
struct Part {
    /// The format's version.
    drumfire_load_result: u32,
    part: usize,
    record: Record,
}

pub fn line(part: usize, record: Record) -> String {
    let part = Part { drumfire_load_result: FORMAT, part, record };
    serde_json::to_string(&part).expect("all keys are text")
}

/// Collects the parts of one run.
#[derive(Debug, Default)]
pub struct Merger {
    record: Option<Record>,
    /// Where each part was found.
    origins: BTreeMap<usize, String>,
}

impl Merger {
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let name = path.display().to_string();
        let file =
            File::open(path).map_err(|error| Error::Run(format!("cannot read {name}: {error}")))?;
        self.add_lines(&name, BufReader::new(file))
    }

    fn add_lines(&mut self, name: &str, mut input: impl BufRead) -> Result<(), Error> {
        let (before, mut line) = (self.origins.len(), Vec::new());
        for number in 1.. {
            line.clear();
            let length = (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            let origin = format!("{name}:{number}");
            match length.map_err(|error| Error::Run(format!("cannot read {name}: {error}")))? {
                0 => break,
                length if length as u64 == MAX_LINE_BYTES => {
                    return Err(Error::Run(format!("{origin} is too long to be a result")));
                }
                _ => {}
            }
            // Windows' tools may put a byte order mark first.
            if let Some(text) = Some(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line))
                .filter(|text| text.starts_with(MARK.as_bytes()))
            {
                let added = read(text).and_then(|part| self.add(part, &origin));
                added.map_err(|problem| Error::Run(format!("{origin} {problem}")))?;
            }
        }
        match self.origins.len() > before {
            true => Ok(()),
            false => Err(Error::Run(format!("{name} holds no result of `load --part`"))),
        }
    }

    fn add(&mut self, Part { part, record, .. }: Part, origin: &str) -> Result<(), String> {
        let Some((sum, other)) = self.record.as_mut().zip(self.origins.values().next()) else {
            self.record = Some(record);
            self.origins.insert(part, origin.into());
            return Ok(());
        };
        let address = (sum.address != record.address).then_some("server address");
        if let Some(what) = sum.spec.difference(&record.spec).or(address) {
            return Err(format!("is not of the same run as {other}: they differ in {what}"));
        }
        if let Some(earlier) = self.origins.insert(part, origin.into()) {
            return Err(format!("repeats part {part}, which {earlier} has"));
        }
        sum.merge(record);
        Ok(())
    }

    /// The whole run, if every part is there.
    pub fn finish(self) -> Result<Record, Error> {
        let record = self.record.ok_or_else(|| Error::Usage("name the results to merge".into()))?;
        let parts = record.spec.parts;
        let missing = (0..parts).filter(|part| !self.origins.contains_key(part));
        match missing.map(|part| format!("{part}/{parts}")).collect::<Vec<_>>() {
            missing if missing.is_empty() => Ok(record),
            missing => Err(Error::Run(format!("no result for part {}", missing.join(", ")))),
        }
    }
}

fn read(line: &[u8]) -> Result<Part, String> {
    let version = line[MARK.len()..].split(|byte| *byte == b',').next().unwrap_or_default();
    if !version.is_empty() && version != FORMAT.to_string().as_bytes() {
        return Err("was written by another release".into());
    }
    let part: Part =
        serde_json::from_slice(line.trim_ascii_end()).map_err(|error| match error.is_eof() {
            true => "is cut off".into(),
            false => format!("is cut off or damaged: {error}"),
        })?;
    if is_possible(&part) { Ok(part) } else { Err("is damaged: no run gives such figures".into()) }
}

/// What the summary and the charts rely on.
fn is_possible(Part { part, record, .. }: &Part) -> bool {
    let Record { spec, tallies, timeline, .. } = record;
    *part < spec.parts
        && spec.parts <= MAX_PARTS
        && (spec.parts..=MAX_PLAYERS).contains(&spec.players)
        && (MIN_DURATION..=MAX_DURATION).contains(&spec.duration)
        && spec.tick_rate != Some(0)
        && (1..=MAX_LINKS).contains(&tallies.len())
        && spec.links.len() == tallies.len()
        && timeline.len() <= MAX_SAMPLES as usize + 1
        && timeline.is_sorted_by_key(|sample| sample.at)
        && timeline.iter().all(|sample| sample.at <= 2 * MAX_DURATION)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::outcome::Outcome;
    use crate::record::Sample;
    use crate::server::gauges::Gauges;
    use crate::spec::{Link, Spec};
    use crate::tally::Tally;

    fn part(number: usize, millis: u64) -> String {
        let mut tally = Tally::default();
        tally.counts.connected = 5;
        (0..millis).for_each(|_| tally.round_trip.record(Duration::from_millis(millis)));
        tally.timings.get("own").record(Duration::from_millis(millis));
        let server = Some(Gauges { stages: vec![("shard-0".into(), 0.5)], ..Gauges::default() });
        let sample =
            |at| Sample { at, wall_clock: at, counts: tally.counts, server: server.clone() };
        let spec = Spec {
            scenario: "test".into(),
            relayed: false,
            players: 10,
            duration: Duration::from_secs(1),
            tick_rate: Some(30),
            links: vec![Link { share: 1.0, name: None, text: "off".into(), loss: 0.0 }],
            session: None,
            start_at: Some(Duration::from_secs(7)),
            parts: 2,
        };
        let record = Record {
            spec,
            address: ([127, 0, 0, 1], 7777).into(),
            timeline: [0, 500, 1000].map(Duration::from_millis).map(sample).into(),
            tallies: vec![tally],
            join_time: Duration::ZERO,
            effort: Default::default(),
            hint: None,
            cut_short: None,
            settings: Vec::new(),
        };
        line(number, record)
    }

    fn merge(text: &[u8]) -> Result<Outcome, Error> {
        let mut merger = Merger::default();
        merger.add_lines("log", text)?;
        merger.finish().map(Outcome::new)
    }

    #[test]
    fn percentiles_are_those_of_all_times_and_not_an_average() {
        let log = format!("starting\n{}\r\nWARN late\n{}", part(1, 90), part(0, 10));
        let outcome = merge(log.as_bytes()).unwrap();
        assert_eq!(outcome.reliable_ms.unwrap().p50.round(), 90.0);
        assert_eq!(outcome.connected, 10);
        assert!(outcome.record.timeline.iter().all(|sample| sample.counts.connected == 10));
    }

    #[test]
    fn a_part_that_was_cut_short_shortens_the_run_only_by_its_share() {
        let whole = merge(format!("{}\n{}", part(0, 1), part(1, 1)).as_bytes()).unwrap();
        let (mut first, mut second) = (whole.record.clone(), whole.record);
        second.cut_short = Some(second.spec.duration / 2);
        first.merge(second);
        assert_eq!(Outcome::new(first).seconds, whole.seconds * 0.75);
    }

    #[test]
    fn a_result_that_is_cut_off_anywhere_is_an_error() {
        let log = format!("{}\n{}", part(0, 1), part(1, 1));
        (0..log.len()).for_each(|end| assert!(merge(&log.as_bytes()[..end]).is_err(), "{end}"));
    }

    #[test]
    fn damaged_results_give_an_error_or_a_report_and_never_a_panic() {
        let log = format!("{}\n{}", part(0, 1), part(1, 1));
        let numbers: Vec<_> = log.match_indices(|c: char| c.is_ascii_digit()).collect();
        let extremes = ["0", "9", "18446744073709551615", "3600000000", "1e308", "-1e308", "\""];
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..600 {
            let (mut damaged, mut offsets) = (log.clone(), rng.choose_multiple(&numbers, 2));
            offsets.sort();
            for (at, _) in offsets.into_iter().rev() {
                damaged.replace_range(*at..=*at, rng.choice(extremes).unwrap());
            }
            if let Ok(outcome) = merge(damaged.as_bytes())
                && crate::report::page(&outcome, None).contains("<svg")
            {
                accepted += 1;
            }
        }
        assert!((10..600).contains(&accepted), "{accepted}");
    }
}
