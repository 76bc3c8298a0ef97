//! What the program adds to the library's log: panics, and the line that scripts wait for.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::sync::mpsc::sync_channel;
use std::time::Duration;
use std::{io, thread};

use drumfire::hosting::log::{flush, line};

use crate::failure::{Failure, print};

/// The longest that a start waits for a reader of stdout.
const STDOUT_TIMEOUT: Duration = Duration::from_millis(500);

/// From here on, no line and no panic's message waits for stderr.
pub fn start_thread() -> io::Result<()> {
    drumfire::hosting::log::start_thread()?;
    std::panic::set_hook(Box::new(|panic| {
        let mut text = format!("thread '{}' {panic}", thread::current().name().unwrap_or("?"));
        let trace = Backtrace::capture();
        if trace.status() == BacktraceStatus::Captured {
            text += &format!("\n{trace}");
        }
        text.lines().for_each(line);
        flush();
    }));
    Ok(())
}

/// Prints a line on stdout, after the log so far. Stdout is often the log's own pipe, so this too
/// waits only for a moment, and the line follows whenever the pipe has room.
pub fn announce(text: String) -> Result<(), Failure> {
    let (done, outcome) = sync_channel(1);
    thread::Builder::new().spawn(move || {
        flush();
        _ = done.send(print(text));
    })?;
    outcome.recv_timeout(STDOUT_TIMEOUT).unwrap_or(Ok(()))
}
