//! Ctrl-C and SIGTERM. The first cuts a run short, so that its players leave and what was measured is
//! reported. A second ends the process at once.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use drumfire_udp::{OnHangup, Signal, SignalHandler};

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// Until the result is dropped.
pub fn watch() -> io::Result<SignalHandler> {
    HAS_COME.store(false, Relaxed);
    SignalHandler::register(OnHangup::IfFatal, |signal| {
        if HAS_COME.swap(true, Relaxed) && signal == Signal::Stop {
            SignalHandler::exit_at_once(1);
        }
    })
}

pub fn has_come() -> bool {
    HAS_COME.load(Relaxed)
}
