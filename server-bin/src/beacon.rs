//! `drumfire beacon`: a latency beacon on its own, in place of Thundernetes' latency server.
//!
//! A `UDP_SERVER_PORT` or `METRICS_SERVER_PORT` that is not a port stops it with status 2. It ignores
//! a request of over 32 bytes, which Thundernetes' server cuts short.

use drumfire::beacon::Beacon;
use drumfire::hosting::serve_metrics;
use drumfire::metrics::Metrics;
use drumfire_udp::{OnHangup, SignalHandler};

use crate::failure::Failure;
use crate::log;
use crate::settings::Layers;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to answer pings; [::]:3075, or UDP_SERVER_PORT, by default [setting: beacon.listen]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where to serve /metrics, /healthz and /readyz, or off; 127.0.0.1:9777, or
    /// METRICS_SERVER_PORT on every address, by default [setting: metrics.listen]
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
}

pub fn run(args: Args, layers: &Layers) -> Result<(), Failure> {
    let settings = layers.load(&[
        ("--listen", "beacon.listen", &args.listen),
        ("--metrics", "metrics.listen", &args.metrics),
    ])?;
    // A container's first process ignores every signal that it does not handle.
    let (stop, stopped) = std::sync::mpsc::sync_channel(1);
    let _signals = SignalHandler::register(OnHangup::IfFatal, move |_| _ = stop.try_send(()))?;
    let beacon = Beacon::bind(settings.program.beacon)?;
    let _metrics = serve_metrics(Metrics::new().with_beacon(&beacon), &settings)?;
    log::announce(format!("listening on {}", beacon.local_addr()))?;
    let _ = stopped.recv();
    tracing::info!(replies = beacon.replies(), "stopping");
    Ok(())
}
