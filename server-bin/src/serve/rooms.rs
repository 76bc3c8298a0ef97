//! Game `rooms`: the library's relay, under the program's settings.

use drumfire::admin::Admin;
use drumfire::metrics::Metrics;
use drumfire::rooms::Relay;
use drumfire::{Error, Server};

use super::{Game, IDLE_WAIT};

impl Game for Relay {
    fn step(&mut self, server: &mut Server) -> Result<(), Error> {
        Relay::step(self, server, IDLE_WAIT)
    }

    fn describe(&self, admin: Admin) -> Admin {
        admin.with_rooms(self.handle())
    }

    fn measure(&self, metrics: Metrics) -> Metrics {
        metrics.with_relay(self.handle())
    }

    fn end(self: Box<Self>, server: &mut Server) -> Result<(), Error> {
        self.finish(server)
    }
}
