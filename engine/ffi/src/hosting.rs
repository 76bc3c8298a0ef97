//! What runs beside a server: its metrics, its admin socket, its drain and its place in a fleet.

use drumfire::Server;
use drumfire::admin::Admin;
use drumfire::hosting::{Host, Services};
use drumfire::metrics::Metrics;
use drumfire::rooms::RelayHandle;
use drumfire::settings::Settings;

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

/// A server's host, if it has one. Dropping it leaves the fleet.
#[derive(Default)]
pub struct Hosting(Option<Host>);

impl Hosting {
    /// Comes before the bind, since a fleet may say where to listen.
    pub fn new(settings: &mut Settings, flags: u32) -> Result<Hosting, Failure> {
        if flags > DrumfireService::All as u32 {
            return Err(Failure::argument(format_args!("services {flags} is out of range")));
        }
        let (mut services, wants) = (Services::default(), |service| flags & service as u32 != 0);
        services.metrics = wants(DrumfireService::Metrics);
        services.signals = wants(DrumfireService::Signals);
        services.fleet = wants(DrumfireService::Fleet);
        services.admin = wants(DrumfireService::Admin);
        services.fit_memory = false;
        let host = Host::new(settings.clone(), services)?;
        settings.program.listen = host.settings().program.listen;
        Ok(Hosting(Some(host)))
    }

    pub fn start(
        &mut self,
        server: &mut Server,
        relay: Option<RelayHandle>,
    ) -> Result<(), Failure> {
        let admin = relay.iter().cloned().fold(Admin::new(server), Admin::with_rooms);
        let metrics = relay.into_iter().fold(Metrics::new(), Metrics::with_relay);
        Ok(self.0.as_mut().map_or(Ok(()), |host| host.start(server, admin, metrics))?)
    }

    pub fn is_over(&mut self, server: &Server) -> Result<bool, Failure> {
        let unhosted = || {
            Failure::argument("it was not started by drumfire_server_host or drumfire_relay_host")
        };
        Ok(self.0.as_mut().ok_or_else(unhosted)?.is_over(server))
    }

    pub fn metrics_port(&self) -> u16 {
        self.0.as_ref().and_then(Host::metrics).map_or(0, |endpoint| endpoint.local_addr().port())
    }
}

impl Drop for Hosting {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Host::finish);
        log::flush();
    }
}
