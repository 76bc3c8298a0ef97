//! Where a process offers its metrics: the setting `metrics.listen`.

use std::net::Ipv4Addr;

use drumfire_core::Error;

use super::log;
use crate::metrics::{Endpoint, Metrics};
use crate::settings::{Listen, Settings};

/// Where metrics are served, on loopback, unless the settings say otherwise.
pub const METRICS_PORT: u16 = 9777;

/// Serves `/metrics`, `/healthz` and `/readyz` as `metrics.listen` and `health.patience` say, until
/// the endpoint is dropped. There is none if the setting is `off`.
pub fn serve_metrics(metrics: Metrics, settings: &Settings) -> Result<Option<Endpoint>, Error> {
    let program = &settings.program;
    let metrics = metrics.with_patience(program.patience).with_counter(
        "drumfire_log_lines_dropped_total",
        "Log lines that stderr did not take.",
        &log::DROPPED,
    );
    let loopback = |port: u16| metrics.clone().bind((Ipv4Addr::LOCALHOST, port));
    match program.metrics {
        Listen::Auto => loopback(METRICS_PORT).or_else(|_| loopback(0)).map(Some),
        Listen::Off => Ok(None),
        Listen::At(address) => metrics.bind(address).map(Some),
    }
}
