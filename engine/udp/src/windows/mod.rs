//! The system calls that only Windows needs.
#![allow(unsafe_code)]

mod access;
mod socket;
mod stop;
mod time;

use std::io;

pub use self::access::AccessList;
pub use self::socket::prepare;
pub(crate) use self::socket::{destination, is_icmp_report};
pub use self::stop::SignalHandler;
pub use self::time::{FineTimers, process_cpu_time, thread_cpu_time};

/// For the calls that return zero on failure.
fn check(result: windows_sys::core::BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
