//! What a device's driver says of its queues and rings, and its handling of VLAN tags.

use std::io;
use std::os::fd::AsRawFd;

use socket2::{Domain, Socket, Type};

const GET_RINGS: u32 = 0x10;
const GET_FLAGS: u32 = 0x25;
const SET_FLAGS: u32 = 0x26;
const GET_CHANNELS: u32 = 0x3c;
const STRIPS_TAGS: u32 = 1 << 8;

/// A device's queues. A combined one both receives and sends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Channels {
    pub receive: u32,
    pub send: u32,
    pub combined: u32,
    pub max_send: u32,
    pub max_combined: u32,
}

/// All zero if the driver does not tell.
pub fn channels(device: &str) -> Channels {
    let [_, _, max_send, _, max_combined, receive, send, _, combined] =
        call(device, GET_CHANNELS, 0).unwrap_or_default();
    Channels { receive, send, combined, max_send, max_combined }
}

/// How many frames the card's own receive ring holds.
pub fn receive_ring(device: &str) -> Option<u32> {
    let [.., receive, _, _, _] = call(device, GET_RINGS, 0).ok()?;
    Some(receive)
}

/// Has the card leave VLAN tags in their frames, as `ethtool -K DEVICE rxvlan off` does. Returns
/// whether that changed anything.
pub fn keep_vlan_tags(device: &str) -> io::Result<bool> {
    let [_, flags, ..] = call(device, GET_FLAGS, 0)?;
    if flags & STRIPS_TAGS == 0 {
        return Ok(false);
    }
    call(device, SET_FLAGS, flags & !STRIPS_TAGS).map(|_| true)
}

/// Each of our commands has a structure of at most nine words, of which it is the first.
fn call(device: &str, command: u32, argument: u32) -> io::Result<[u32; 9]> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let mut words = [command, argument, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: zeros are a valid request. The name keeps its final zero, and the kernel writes no
    // more than the structure that the command stands for.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        let name = request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut();
        name.zip(device.bytes()).for_each(|(slot, byte)| *slot = byte as _);
        request.ifr_ifru.ifru_data = words.as_mut_ptr().cast();
        libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request)
    };
    if result == 0 { Ok(words) } else { Err(io::Error::last_os_error()) }
}
