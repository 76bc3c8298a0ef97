//! How `serve` ends. A drain begins with `Server::drain`, whether a signal or anything else calls it,
//! and is over when the last player has left or its deadline has passed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use drumfire::Server;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

/// Asked on the main thread, between the game's steps.
#[derive(Debug)]
pub struct Drain {
    signalled: Arc<AtomicBool>,
    deadline: Duration,
    began: Option<Instant>,
}

impl Drain {
    /// From here on the first SIGTERM or SIGINT drains the server, and a second exits with status 1.
    pub fn on_signal(server: &Server, deadline: Duration) -> io::Result<Drain> {
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            // Handlers run in this order, inside the signal, so the exit works on a stuck server too.
            flag::register_conditional_shutdown(signal, 1, signalled.clone())?;
            flag::register(signal, signalled.clone())?;
        }
        let (mut signals, inbox) = (Signals::new([SIGTERM, SIGINT])?, server.inbox_id());
        let wake = move || signals.forever().for_each(|_| inbox.wake());
        std::thread::Builder::new().name("signals".into()).spawn(wake)?;
        Ok(Drain { signalled, deadline, began: None })
    }

    /// Once it is, dropping the game and then the server flushes and closes whoever is left.
    pub fn is_over(&mut self, server: &Server) -> bool {
        if self.signalled.load(SeqCst) {
            server.drain();
        }
        let monitor = server.monitor();
        if !monitor.is_draining() {
            return false;
        }
        let (players, deadline) = (monitor.players(), self.deadline);
        let began = self.began.get_or_insert_with(|| {
            tracing::info!(players, ?deadline, "draining");
            Instant::now()
        });
        let over = players == 0 || began.elapsed() >= deadline;
        if over {
            tracing::info!(players_left = players, "shutting down");
        }
        over
    }
}
