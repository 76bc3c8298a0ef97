//! `drumfire ping`: regions ranked by latency, as a table or as JSON.

use std::time::Duration;

use drumfire::beacon::{Measurement, Region, ping};
use serde::Serialize;

use crate::failure::{Failure, print, printable};
use crate::settings::Layers;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Each region's beacon; the port is 3075 by default
    #[arg(required = true, value_name = "[NAME=]HOST[:PORT]")]
    regions: Vec<String>,
    /// Print a JSON array, best first
    #[arg(long)]
    json: bool,
}

/// One region's result. The fields are the JSON's keys.
#[derive(Debug, Serialize)]
struct Row<'a> {
    name: &'a str,
    address: Option<String>,
    reachable: bool,
    latency_ms: Option<f64>,
    jitter_ms: Option<f64>,
    loss: f64,
    error: Option<String>,
}

pub fn run(args: Args, layers: &Layers) -> Result<(), Failure> {
    layers.load(&[])?;
    let regions: Result<Vec<Region>, _> = args.regions.iter().map(|text| text.parse()).collect();
    let ranking = ping(&regions.map_err(|error| Failure::Usage(error.to_string()))?);
    let rows: Vec<_> = ranking.iter().map(Row::of).collect();
    print(match args.json {
        true => serde_json::to_string_pretty(&rows).expect("rows hold only text and numbers"),
        false => table(&rows),
    })?;
    match rows.iter().any(|row| row.reachable) {
        true => Ok(()),
        false => Err(Failure::Run("no region answered".into())),
    }
}

impl Row<'_> {
    fn of(measurement: &Measurement) -> Row<'_> {
        let millis = |time: Duration| time.as_micros() as f64 / 1e3;
        Row {
            name: measurement.region().name(),
            address: measurement.address().map(|address| address.to_string()),
            reachable: measurement.failure().is_none(),
            latency_ms: measurement.latency().map(millis),
            jitter_ms: measurement.jitter().map(millis),
            loss: measurement.loss(),
            error: measurement.failure().map(ToString::to_string),
        }
    }

    fn cells(&self) -> [String; 6] {
        let millis = |time: Option<f64>| time.map_or("-".into(), |time| format!("{time:.2} ms"));
        [
            printable(self.name),
            self.address.clone().unwrap_or("-".into()),
            millis(self.latency_ms),
            millis(self.jitter_ms),
            format!("{:.0}%", self.loss * 100.0),
            printable(self.error.as_deref().unwrap_or_default()),
        ]
    }
}

fn table(rows: &[Row<'_>]) -> String {
    let head = ["region", "address", "latency", "jitter", "loss", ""].map(String::from);
    let lines: Vec<_> = [head].into_iter().chain(rows.iter().map(Row::cells)).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let [a, b, c, d, e] = std::array::from_fn(|column| width(column).unwrap_or(0).min(80));
    let lines = lines.iter().map(|[name, address, latency, jitter, loss, cause]| {
        let line =
            format!("{name:a$}  {address:b$}  {latency:>c$}  {jitter:>d$}  {loss:>e$}  {cause}");
        line.trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
