//! All that runs beside a server, started in the right order and ended in the right order.

use drumfire_core::plan::Machine;
use drumfire_core::{Error, Server};

use super::admin::{AdminService, serve_admin};
use super::drain::Drain;
use super::fleet::FleetMember;
use super::memory_limit;
use super::metrics::serve_metrics;
use crate::admin::Admin;
use crate::metrics::{Endpoint, Metrics};
use crate::settings::Settings;

/// What a [`Host`] runs. By default, all of it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Services {
    /// `/metrics`, `/healthz` and `/readyz`, on `metrics.listen`.
    pub metrics: bool,
    /// SIGTERM and SIGINT drain the server: see [`Drain::on_signal`].
    pub signals: bool,
    /// Reports to Agones or Thundernetes, if the environment names one.
    pub fleet: bool,
    /// Bans, the admin socket and the log of players.
    pub admin: bool,
    /// Lowers the limits on memory that nobody has set, to fit the cgroup's.
    pub fit_memory: bool,
}

impl Default for Services {
    fn default() -> Services {
        Services { metrics: true, signals: true, fleet: true, admin: true, fit_memory: true }
    }
}

/// Hosts a server as `drumfire serve` does.
#[derive(Debug)]
pub struct Host {
    settings: Settings,
    services: Services,
    drain: Option<Drain>,
    metrics: Option<Endpoint>,
    admin: Option<AdminService>,
    fleet: Option<FleetMember>,
}

impl Host {
    /// Joins the fleet, which may say where to listen. So bind the server with [`settings`](Self::settings).
    pub fn new(mut settings: Settings, services: Services) -> Result<Host, Error> {
        if services.fit_memory {
            memory_limit::fit(&mut settings, Machine::detect().memory)?;
        }
        let fleet = services.fleet.then(|| FleetMember::join(&mut settings)).transpose()?;
        Ok(Host { settings, services, drain: None, metrics: None, admin: None, fleet })
    }

    /// The settings, with what the fleet and the cgroup have changed.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Starts the services. `admin` and `metrics` bring whatever the game adds to the server's own.
    pub fn start(&mut self, server: &Server, admin: Admin, metrics: Metrics) -> Result<(), Error> {
        let (settings, services) = (&self.settings, self.services);
        self.admin = services.admin.then(|| serve_admin(admin, settings)).transpose()?;
        self.drain = Some(match services.signals {
            true => Drain::on_signal(server, settings)?,
            false => Drain::new(server, settings),
        });
        if services.metrics {
            self.metrics = serve_metrics(metrics.with_server(server.monitor()), settings)?;
        }
        Ok(())
    }

    /// Whether a drain has begun and is over. Ask on each tick: it also acts on signals and follows the
    /// fleet, which the first call tells that players can join.
    pub fn is_over(&mut self, server: &Server) -> bool {
        self.fleet.iter_mut().for_each(|fleet| fleet.follow(server));
        self.drain.as_mut().is_some_and(|drain| drain.is_over(server))
    }

    /// Where the metrics are served, if they are.
    pub fn metrics(&self) -> Option<&Endpoint> {
        self.metrics.as_ref()
    }

    /// The fleet, for its state and session.
    pub fn fleet(&self) -> Option<&crate::fleet::Fleet> {
        self.fleet.as_ref()?.fleet()
    }

    /// Tells the fleet that the game has ended well. Call it after dropping the server.
    pub fn finish(mut self) {
        // The last lines about players come first.
        drop(self.admin.take());
        self.fleet.take().into_iter().for_each(FleetMember::leave);
    }
}
