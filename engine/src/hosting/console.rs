//! What Ctrl-C, Ctrl-Break, a closed console and a shutdown do to a server on Windows.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use drumfire_udp::windows::ConsoleHandler;

use crate::Server;
use crate::settings::Settings;

/// Dropping it gives those their usual effect again.
#[derive(Debug)]
pub struct StopRequests {
    requested: Arc<AtomicBool>,
    _handler: ConsoleHandler,
}

impl StopRequests {
    pub fn watch(server: &Server, _: &Settings) -> io::Result<StopRequests> {
        let requested = Arc::<AtomicBool>::default();
        let (flag, inbox) = (requested.clone(), server.inbox_id());
        let _handler = ConsoleHandler::register(move || match flag.swap(true, SeqCst) {
            // On the system's thread, so the exit works on a stuck server too.
            true => std::process::exit(1),
            false => inbox.wake(),
        })?;
        Ok(StopRequests { requested, _handler })
    }

    /// Acts on those that have come.
    pub fn follow(&self, server: &Server) {
        if self.requested.load(SeqCst) {
            server.drain();
        }
    }
}
