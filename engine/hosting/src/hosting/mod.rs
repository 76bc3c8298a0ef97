//! What `drumfire serve` has around its game. A [`Host`] runs all of it. There is also a call for each part:
//! [metrics](serve_metrics), an [admin socket](serve_admin), a [drain](Drain) on SIGTERM and membership
//! of a [fleet](FleetMember).
//!
//! ```no_run
//! use drumfire::admin::Admin;
//! use drumfire::hosting::{self, Host, Services};
//! use drumfire::metrics::Metrics;
//! use drumfire::settings::Settings;
//! use drumfire::{Config, Ticker};
//!
//! let settings = Settings::load(Config::default())?;
//! let _log = hosting::log::start(&settings)?;
//! let mut host = Host::new(settings, Services::default())?;
//! let mut server = host.settings().bind()?;
//! let admin = Admin::new(&mut server);
//! host.start(&server, admin, Metrics::new())?;
//! let mut ticker = Ticker::hz(30);
//! while !host.is_over(&server) {
//!     server.poll()?; // Play a tick.
//!     server.flush();
//!     ticker.wait();
//! }
//! drop(server);
//! host.finish();
//! # Ok::<(), drumfire::Error>(())
//! ```

mod admin;
mod drain;
mod fleet;
mod host;
pub mod log;
mod memory_limit;
mod metrics;
mod signals;

pub use self::admin::{AdminService, check_admin, serve_admin};
pub use self::drain::Drain;
pub use self::fleet::FleetMember;
pub use self::host::{Host, Services};
pub use self::metrics::{METRICS_PORT, serve_metrics};
