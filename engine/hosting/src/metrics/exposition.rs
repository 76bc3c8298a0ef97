//! Prometheus' classic text format, version 0.0.4. Runs on `df-metrics`.
//!
//! `prometheus-client` means to write OpenMetrics, which forces `_total` on the counter that we
//! inherit from Thundernetes, and which `promtool` does not read. The two formats differ, for our
//! types, only in that suffix and the closing line. So counters are given their whole name and
//! written as bare samples, and the closing line is left out.

use std::fmt;

use drumfire_core::{Metric, MetricValue, Samples};
use hyper::StatusCode;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::http::{self, Response};

pub(super) fn respond(metrics: Vec<Metric>) -> Response {
    let (mut body, content_type) = (String::new(), "text/plain; version=0.0.4; charset=utf-8");
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Scrape(metrics)));
    match encode_registry(&mut body, &registry) {
        Ok(()) => http::typed(StatusCode::OK, content_type, body),
        Err(fmt::Error) => {
            http::text(StatusCode::INTERNAL_SERVER_ERROR, "cannot write the metrics")
        }
    }
}

#[derive(Debug)]
struct Scrape(Vec<Metric>);

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        for Metric { name, help, value, .. } in &self.0 {
            // The library escapes the values of labels, and writes help as it is.
            let help = help.replace('\\', "\\\\").replace('\n', "\\n");
            match value {
                MetricValue::Counter(samples) => {
                    write(out.encode_descriptor(name, &help, None, MetricType::Counter)?, samples)?
                }
                MetricValue::Gauge(samples) => {
                    write(out.encode_descriptor(name, &help, None, MetricType::Gauge)?, samples)?
                }
                MetricValue::Histogram(buckets) => {
                    let count = buckets.counts.iter().map(|(_, count)| count).sum();
                    let mut out =
                        out.encode_descriptor(name, &help, None, MetricType::Histogram)?;
                    out.encode_histogram::<NoLabelSet>(buckets.sum, count, &buckets.counts, None)?;
                }
            }
        }
        Ok(())
    }
}

fn write(mut out: MetricEncoder<'_>, samples: &Samples) -> fmt::Result {
    let number = |out: &mut MetricEncoder<'_>, value: f64| match value == value as i64 as f64 {
        true => out.encode_gauge(&(value as i64)),
        false => out.encode_gauge(&value),
    };
    match samples {
        Samples::One(value) => number(&mut out, *value),
        Samples::By(label, values) => values.iter().try_for_each(|(key, value)| {
            number(&mut out.encode_family(&[(*label, key.as_str())])?, *value)
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use drumfire_core::Buckets;

    #[test]
    fn the_text_is_the_classic_format_with_cumulative_buckets() {
        let mut waits = Buckets::new([5.0, 0.00005, 0.0001, 0.00025]);
        [0.0, 0.0001, 0.0001, 0.000101, 9.0].into_iter().for_each(|value| waits.record(value, 1));
        let text = respond(vec![
            Metric::counter("bare", "A.", 7),
            Metric::counter("drops_total", "B.", Samples::by("cause", [("x", 1), ("y", 2)])),
            Metric::gauge("maps", "One\ntwo.", Samples::by("name", [("a\"} 1\nforged \\", 3)])),
            Metric::histogram("wait_seconds", "C.", waits),
        ])
        .into_body();
        assert!(text.starts_with(
            "# HELP bare A.\n# TYPE bare counter\nbare 7\n\
             # HELP drops_total B.\n# TYPE drops_total counter\n\
             drops_total{cause=\"x\"} 1\ndrops_total{cause=\"y\"} 2\n"
        ));
        assert!(
            text.contains(r#"maps{name="a\"} 1\nforged \\"} 3"#) && text.contains(r"One\ntwo."),
            "{text}"
        );
        for line in ["0.00005\"} 1\n", "0.0001\"} 3\n", "0.00025\"} 4\n", "5.0\"} 4\n"] {
            assert!(
                text.contains(&format!("wait_seconds_bucket{{le=\"{line}")),
                "{line} in {text}"
            );
        }
        assert!(text.contains("wait_seconds_count 5\n") && text.ends_with("\"+Inf\"} 5\n"));
        let sum = text.lines().find_map(|line| line.strip_prefix("wait_seconds_sum ")).unwrap();
        assert!((sum.parse::<f64>().unwrap() - 9.0).abs() < 0.09);
    }
}
