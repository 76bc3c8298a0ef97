//! How a server ends. A drain begins with `Server::drain`, whether a signal or anything else calls it,
//! and is over when the last player has left and no slot is kept, or its deadline has passed.

use std::io;
use std::time::Duration;

use drumfire_core::Server;

use super::signals::Signals;
use crate::settings::Settings;

/// Ends a server gently. The game asks it between ticks.
#[derive(Debug)]
pub struct Drain {
    signals: Option<Signals>,
    deadline: Duration,
    /// By the server's clock.
    began: Option<Duration>,
}

impl Drain {
    /// For a process that handles signals itself: only [`Server::drain`] begins the drain.
    pub fn new(server: &Server, settings: &Settings) -> Drain {
        server.set_drain_deadline(settings.program.drain_deadline);
        Drain { signals: None, deadline: settings.program.drain_deadline, began: None }
    }

    /// Until this is dropped, the first SIGTERM or SIGINT drains the server for up to
    /// `serve.drain_deadline`, and a second exits with status 1. SIGHUP reads `tickets.key_files`
    /// again, or drains if there are none. On Windows, Ctrl-C, Ctrl-Break, a closed console and a
    /// shutdown take the place of SIGTERM.
    ///
    /// A handler of the program's own for SIGTERM or SIGINT is put back when this is dropped, and is then
    /// called for the signal that began the drain. One for SIGHUP goes on working, and prevents the drain.
    pub fn on_signal(server: &Server, settings: &Settings) -> io::Result<Drain> {
        let drain = Drain::new(server, settings);
        Ok(Drain { signals: Some(Signals::watch(server, settings)?), ..drain })
    }

    /// Acts on any signal, and says whether a drain has begun and is over. Dropping the server then
    /// flushes and closes whoever is left.
    pub fn is_over(&mut self, server: &Server) -> bool {
        self.signals.iter().for_each(|signals| signals.follow(server));
        let monitor = server.monitor();
        if !monitor.is_draining() {
            return false;
        }
        let (players, deadline) = (monitor.players(), self.deadline);
        let began = self.began.get_or_insert_with(|| {
            tracing::info!(players, ?deadline, "draining");
            server.time()
        });
        let over = monitor.is_empty() || server.time().saturating_sub(*began) >= deadline;
        if over {
            tracing::info!(players_left = players, "shutting down");
        }
        over
    }
}
