//! Waiting until the process is told to stop. A request counts from the moment of `watch`.

use std::io;

/// Returns the wait for SIGTERM or SIGINT.
#[cfg(unix)]
pub fn watch() -> io::Result<impl FnOnce()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT])?;
    Ok(move || _ = signals.forever().next())
}

/// Returns the wait for Ctrl-C, Ctrl-Break, a closed console or a shutdown.
#[cfg(windows)]
pub fn watch() -> io::Result<impl FnOnce()> {
    let (request, requested) = std::sync::mpsc::sync_channel(1);
    let handler =
        drumfire_udp::windows::ConsoleHandler::register(move || _ = request.try_send(()))?;
    Ok(move || {
        _ = requested.recv();
        drop(handler);
    })
}
