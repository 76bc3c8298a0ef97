//! What signals do to a server.
//!
//! SIGHUP never counts as the second signal that ends a drain at once. A closing terminal sends it
//! twice, and the end of a login session sends it together with SIGTERM.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use drumfire_core::Server;
use drumfire_udp::{OnHangup, Signal, SignalHandler};

use crate::settings::Settings;

/// Dropping it gives the signals back.
#[derive(Debug)]
pub struct Signals {
    pending: Arc<Pending>,
    /// If they name ticket key files.
    settings: Option<Settings>,
    _handler: SignalHandler,
}

#[derive(Debug, Default)]
struct Pending {
    stop: AtomicBool,
    hangup: AtomicBool,
}

impl Signals {
    pub fn watch(server: &Server, settings: &Settings) -> io::Result<Signals> {
        let has_keys = !settings.program.ticket_key_files.is_empty();
        let (pending, inbox) = (Arc::<Pending>::default(), server.inbox_id());
        let flags = pending.clone();
        let hangup = if has_keys { OnHangup::Always } else { OnHangup::IfFatal };
        let _handler = SignalHandler::register(hangup, move |signal| {
            match signal {
                Signal::Hangup => flags.hangup.store(true, SeqCst),
                // Not on the game's thread, so that it works on a stuck server too.
                Signal::Stop if flags.stop.load(SeqCst) => SignalHandler::exit_at_once(1),
                Signal::Stop => flags.stop.store(true, SeqCst),
            }
            inbox.wake();
        })?;
        Ok(Signals { pending, settings: has_keys.then(|| settings.clone()), _handler })
    }

    /// Acts on those that have come, on the game's thread.
    pub fn follow(&self, server: &Server) {
        match (self.pending.hangup.swap(false, SeqCst), &self.settings) {
            (true, Some(settings)) => reload(server, settings),
            (true, None) => server.drain(),
            (false, _) => {}
        }
        if self.pending.stop.load(SeqCst) {
            server.drain();
        }
    }
}

/// Reads the ticket key files again. Unless all of them can be used, the old keys stay.
fn reload(server: &Server, settings: &Settings) {
    match settings.ticket_keys() {
        Ok(keys) => {
            let count = keys.len();
            let built_in = settings.engine.ticket_keys().iter().cloned();
            server.set_ticket_keys(built_in.chain(keys));
            tracing::info!(count, "ticket keys reloaded");
        }
        Err(failure) => tracing::error!("keeping the old ticket keys: {failure}"),
    }
}
