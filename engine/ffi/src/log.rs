//! The library's log: on stderr, or line by line for an engine's own console.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use drumfire::Error;
use drumfire::hosting::log::{self, Lines};

use crate::arguments::required;
use crate::config::{DrumfireConfig, copy_settings};
use crate::status::{DrumfireStatus, Failure, call, lock};
use crate::text::c_text;

/// One line of the log: its time, its level and its message.
#[repr(C)]
pub struct DrumfireLogLine {
    /// Empty if there was no line. A longer one is cut.
    pub text: [c_char; 1024],
}

enum Destination {
    Nowhere,
    Stderr,
    Kept(Lines),
}

static DESTINATION: Mutex<Destination> = Mutex::new(Destination::Nowhere);

/// Starts the log, at the config's "log.level"; `config` may be null. With `to_stderr` a thread
/// writes the lines there; without it, up to 1,024 wait for drumfire_log_read. Only the first call
/// in a process counts, and after it the library must not be unloaded.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_log_start(
    config: Option<&DrumfireConfig>,
    to_stderr: bool,
) -> DrumfireStatus {
    call(|| {
        let (settings, mut destination) = (copy_settings(config)?, lock(&DESTINATION)?);
        *destination = match *destination {
            Destination::Nowhere if to_stderr => {
                drop(log::start(&settings).map_err(Error::Io)?);
                Destination::Stderr
            }
            Destination::Nowhere => {
                log::capture(&settings).map_or(Destination::Stderr, Destination::Kept)
            }
            _ => return Ok(()),
        };
        Ok(())
    })
}

/// Takes the oldest line that is waiting. It never waits itself.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_log_read(
    line: Option<&mut MaybeUninit<DrumfireLogLine>>,
) -> DrumfireStatus {
    call(|| {
        let out = required("line", line)?;
        let Destination::Kept(lines) = &*lock(&DESTINATION)? else {
            return Err(Failure::argument(
                "drumfire_log_start has not been asked to keep the lines",
            ));
        };
        out.write(DrumfireLogLine { text: c_text(lines.take().unwrap_or_default()) });
        Ok(())
    })
}

/// Gives the lines for stderr a moment to be written, since the process may be about to exit.
pub fn flush() {
    if DESTINATION.lock().is_ok_and(|destination| matches!(*destination, Destination::Stderr)) {
        log::flush();
    }
}
