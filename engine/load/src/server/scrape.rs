//! The gauges of a server that `load` did not start, from its `/metrics`. Runs on the main thread.

use std::net::SocketAddr;
use std::time::Duration;

use super::gauges::Gauges;
use crate::error::Error;

const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_BYTES: u64 = 1 << 20;

pub fn scrape(address: SocketAddr) -> Result<Gauges, Error> {
    let url = format!("http://{address}/metrics");
    let config = ureq::Agent::config_builder().timeout_global(Some(TIMEOUT));
    let agent = config.proxy(None).max_redirects(0).build().new_agent();
    let answer = agent.get(&url).call();
    let text = answer.and_then(|response| {
        response.into_body().into_with_config().limit(MAX_BYTES).read_to_string()
    });
    match text.map(|text| parse(&text)) {
        Ok(gauges) if !gauges.stages.is_empty() => Ok(gauges),
        Ok(_) => Err(Error::Run(format!("{url} is not a drumfire server's metrics"))),
        Err(error) => Err(Error::Run(format!("cannot read {url}: {error}"))),
    }
}

fn parse(text: &str) -> Gauges {
    let finite = |text: &str| text.parse().ok().filter(|value: &f64| value.is_finite());
    let series = |start: &'static str| {
        text.lines().filter_map(move |line| {
            let (label, value) = line.strip_prefix(start)?.split_once("\"} ")?;
            Some((label.to_owned(), finite(value)?))
        })
    };
    let drops = series("drumfire_datagrams_dropped_total{cause=\"");
    Gauges {
        stages: series("drumfire_stage_busy_seconds_total{stage=\"").collect(),
        game: text
            .lines()
            .find_map(|line| finite(line.strip_prefix("drumfire_tick_seconds_sum ")?)),
        drops: drops.map(|(cause, count)| (cause, count as u64)).collect(),
        ..Gauges::default()
    }
}
