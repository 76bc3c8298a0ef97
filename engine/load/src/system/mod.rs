//! What differs between operating systems. Each has a module with the same names in it.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::path::Path;

#[cfg(unix)]
use self::unix as this;
#[cfg(windows)]
use self::windows as this;

pub use this::{
    MAX_SOCKETS, Poller, create_new, is_device, process_cpu_time, raise_file_limit,
    survive_size_limit, thread_cpu_time,
};

/// Who may read a new file.
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    /// Whoever may read other new files there.
    Usual,
    Owner,
    /// Nobody who may not read this one.
    Like(&'a Path),
}
