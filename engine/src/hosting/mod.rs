//! What `drumfire serve` has around its game, one call each: [logs](log::start),
//! [metrics](serve_metrics), an [admin socket](serve_admin), a [drain](Drain) on SIGTERM and a
//! place in a [fleet](FleetMember).
//!
//! ```no_run
//! use drumfire::admin::Admin;
//! use drumfire::hosting::{self, Drain, FleetMember};
//! use drumfire::metrics::Metrics;
//! use drumfire::settings::Settings;
//! use drumfire::{Config, Ticker};
//!
//! let mut settings = Settings::load(Config::default())?;
//! let _log = hosting::log::start(&settings)?;
//! let mut fleet = FleetMember::join(&mut settings)?;
//! let mut server = settings.bind()?;
//! let _metrics = hosting::serve_metrics(Metrics::new().with_server(server.monitor()), &settings)?;
//! let _admin = hosting::serve_admin(Admin::new(&mut server), &settings)?;
//! let mut drain = Drain::on_signal(&server, &settings)?;
//! let mut ticker = Ticker::hz(30);
//! while !drain.is_over(&server) {
//!     fleet.follow(&server);
//!     server.poll()?; // Play a tick.
//!     server.flush();
//!     ticker.wait();
//! }
//! drop(server);
//! fleet.leave();
//! # Ok::<(), drumfire::Error>(())
//! ```

mod admin;
mod drain;
mod fleet;
pub mod log;
mod metrics;
mod signals;

pub use self::admin::{AdminService, check_admin, serve_admin};
pub use self::drain::Drain;
pub use self::fleet::FleetMember;
pub use self::metrics::{METRICS_PORT, serve_metrics};
