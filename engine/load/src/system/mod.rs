//! What differs between operating systems. Each has a module with the same names in it.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
use self::unix as this;
#[cfg(windows)]
use self::windows as this;

pub use this::{
    MAX_SOCKETS, Poller, apart_from_ctrl_c, is_device, process_cpu_time, raise_file_limit,
    survive_size_limit, thread_cpu_time,
};
