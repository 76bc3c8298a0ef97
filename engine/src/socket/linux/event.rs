//! Waiting for a socket or a signal. `ppoll` has a fine timeout, and unlike `epoll` costs arriving
//! datagrams nothing while the socket is not being watched.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::UdpSocket;
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Duration;

/// An `eventfd`.
#[derive(Debug)]
pub struct Event(File);

impl Event {
    pub fn new() -> io::Result<Event> {
        // SAFETY: the call takes no pointers.
        match unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) } {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and nothing else owns it.
            descriptor => Ok(Event(unsafe { File::from_raw_fd(descriptor) })),
        }
    }

    pub fn signal(&self) {
        // It fails only when the count is at its limit, which is a signal too.
        let _ = (&self.0).write(&1u64.to_ne_bytes());
    }

    pub fn wait(&self, socket: Option<&UdpSocket>, timeout: Duration) {
        let descriptors = [self.0.as_raw_fd(), socket.map_or(-1, AsRawFd::as_raw_fd)];
        let mut watched =
            descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs().min(3600) as _,
            tv_nsec: timeout.subsec_nanos() as _,
        };
        // SAFETY: both pointers are to locals, and the count is the array's length.
        unsafe { libc::ppoll(watched.as_mut_ptr(), 2, &timeout, std::ptr::null()) };
        if watched[0].revents != 0 {
            let _ = (&self.0).read(&mut [0; 8]);
        }
    }
}
