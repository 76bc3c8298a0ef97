//! Whether the kernel may split a datagram into IP fragments.

use std::io;
use std::os::fd::AsRawFd;

use parking_lot::Mutex;

/// Sets don't-fragment on all that is sent, and has the kernel refuse what it knows to be too large.
pub fn forbid_fragments(socket: &impl AsRawFd) {
    set_mode(socket, libc::IP_PMTUDISC_DO, libc::IPV6_PMTUDISC_DO);
}

/// Sends a datagram that met this error again in IP fragments, if its size was the cause. Returns
/// `None` for one that may not be fragmented, which is lost as it would be further along the path.
pub fn retry_oversized<T>(
    error: io::Error,
    socket: &impl AsRawFd,
    may_fragment: bool,
    send: impl FnOnce() -> io::Result<T>,
) -> io::Result<Option<T>> {
    match error.raw_os_error() {
        Some(libc::EMSGSIZE) if may_fragment => with_fragments(socket, send).map(Some),
        Some(libc::EMSGSIZE) => Ok(None),
        _ => Err(error),
    }
}

/// Lets `send` fragment. IPv4 has no way to ask that for one datagram, so the whole socket changes.
fn with_fragments<T>(socket: &impl AsRawFd, send: impl FnOnce() -> T) -> T {
    // Another thread must not restore the mode in the meantime.
    static CHANGING: Mutex<()> = Mutex::new(());
    let _changing = CHANGING.lock();
    set_mode(socket, libc::IP_PMTUDISC_WANT, libc::IPV6_PMTUDISC_WANT);
    let result = send();
    forbid_fragments(socket);
    result
}

/// An IPv6 socket needs both, for the IPv4 addresses that it serves. An IPv4 one refuses the second.
fn set_mode(socket: &impl AsRawFd, v4: libc::c_int, v6: libc::c_int) {
    let _ = super::set_option(socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, &v4);
    let _ = super::set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_MTU_DISCOVER, &v6);
}
