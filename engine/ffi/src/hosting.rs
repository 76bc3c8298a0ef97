//! What runs beside a server: its metrics, its admin socket, its drain and its place in a fleet.

use drumfire::admin::Admin;
use drumfire::hosting::{AdminService, Drain, FleetMember, serve_admin, serve_metrics};
use drumfire::metrics::{Endpoint, Metrics};
use drumfire::rooms::RelayHandle;
use drumfire::settings::Settings;
use drumfire::{Error, Server};

use crate::log;
use crate::status::Failure;

/// What drumfire_server_host and drumfire_relay_host can run beside a server.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum DrumfireService {
    /// /metrics, /healthz and /readyz, on "metrics.listen".
    Metrics = 1,
    /// SIGTERM or SIGINT drains the server, and a second exits. SIGHUP reads the ticket keys again.
    /// The free puts back your own handler, and calls it for the signal that began the drain.
    Signals = 2,
    /// Reports to Agones or Thundernetes, if the environment names one.
    Fleet = 4,
    /// Enforces "admin.ban_file", answers `drumfire admin` at "admin.socket", and logs players.
    Admin = 8,
    /// All of the above.
    All = 15,
}

/// Dropping it leaves the fleet.
#[derive(Default)]
pub struct Hosting {
    services: u32,
    drain: Option<Drain>,
    metrics: Option<Endpoint>,
    admin: Option<AdminService>,
    fleet: Option<FleetMember>,
}

impl Hosting {
    /// Comes before the bind, since a fleet may say where to listen.
    pub fn new(settings: &mut Settings, services: u32) -> Result<Hosting, Failure> {
        if services > DrumfireService::All as u32 {
            return Err(Failure::argument(format_args!("services {services} is out of range")));
        }
        let mut hosting = Hosting::default();
        hosting.services = services;
        if hosting.wants(DrumfireService::Fleet) {
            hosting.fleet = Some(FleetMember::join(settings)?);
        }
        Ok(hosting)
    }

    fn wants(&self, service: DrumfireService) -> bool {
        self.services & service as u32 != 0
    }

    pub fn start(
        &mut self,
        server: &mut Server,
        relay: Option<RelayHandle>,
        settings: &Settings,
    ) -> Result<(), Failure> {
        if self.wants(DrumfireService::Admin) {
            let admin = relay.iter().cloned().fold(Admin::new(server), Admin::with_rooms);
            self.admin = Some(serve_admin(admin, settings)?);
        }
        if self.wants(DrumfireService::Metrics) {
            let metrics = Metrics::new().with_server(server.monitor());
            self.metrics =
                serve_metrics(relay.into_iter().fold(metrics, Metrics::with_relay), settings)?;
        }
        self.drain = Some(match self.wants(DrumfireService::Signals) {
            true => Drain::on_signal(server, settings).map_err(Error::Io)?,
            false => Drain::new(server, settings),
        });
        Ok(())
    }

    pub fn is_over(&mut self, server: &Server) -> Result<bool, Failure> {
        let unhosted = || {
            Failure::argument("it was not started by drumfire_server_host or drumfire_relay_host")
        };
        let drain = self.drain.as_mut().ok_or_else(unhosted)?;
        self.fleet.iter_mut().for_each(|fleet| fleet.follow(server));
        Ok(drain.is_over(server))
    }

    pub fn metrics_port(&self) -> u16 {
        self.metrics.as_ref().map_or(0, |endpoint| endpoint.local_addr().port())
    }
}

impl Drop for Hosting {
    fn drop(&mut self) {
        // Its last lines must be queued before the flush.
        drop(self.admin.take());
        self.fleet.take().into_iter().for_each(FleetMember::leave);
        log::flush();
    }
}
