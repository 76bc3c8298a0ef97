//! The memory that `recvmmsg` and `sendmmsg` work on: headers, addresses and control messages.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

/// Room for a timestamp, a destination address and a segment size.
const CONTROL_WORDS: usize = 16;

/// The headers of a batch, and the slots that they point into.
pub struct Messages {
    pub headers: Vec<libc::mmsghdr>,
    pub slots: Vec<Slot>,
}

// SAFETY: the pointers lead only into buffers of the same owner, or into a batch that is borrowed
// for the one call that follows their being set.
unsafe impl Send for Messages {}

#[derive(Clone, Copy)]
pub struct Slot {
    /// Large enough for either family.
    address: libc::sockaddr_in6,
    data: libc::iovec,
    /// Words, for the alignment that control messages need.
    control: [u64; CONTROL_WORDS],
}

impl Messages {
    pub fn new(count: usize) -> Messages {
        // SAFETY: both are plain C data, for which zeros are valid.
        let (header, slot) = unsafe { std::mem::zeroed() };
        Messages { headers: vec![header; count], slots: vec![slot; count] }
    }

    /// Points a header at its slot and at `len` bytes of data, with room for all that may be read.
    pub fn prepare(&mut self, index: usize, data: *mut u8, len: usize) {
        let (header, slot) = (&mut self.headers[index].msg_hdr, &mut self.slots[index]);
        slot.data = libc::iovec { iov_base: data.cast(), iov_len: len };
        header.msg_name = (&raw mut slot.address).cast();
        header.msg_namelen = size_of_val(&slot.address) as _;
        header.msg_iov = &raw mut slot.data;
        header.msg_iovlen = 1;
        header.msg_control = (&raw mut slot.control).cast();
        header.msg_controllen = size_of_val(&slot.control) as _;
    }

    pub fn address(&self, index: usize) -> SocketAddr {
        let address = &self.slots[index].address;
        let port = u16::from_be(address.sin6_port);
        if libc::c_int::from(address.sin6_family) == libc::AF_INET {
            // An IPv4 address lies where IPv6 has its flow label.
            return (Ipv4Addr::from(address.sin6_flowinfo.to_ne_bytes()), port).into();
        }
        SocketAddrV6::new(Ipv6Addr::from(address.sin6_addr.s6_addr), port, 0, address.sin6_scope_id)
            .into()
    }

    /// Makes a prepared header one for sending to `to`, with no control messages yet.
    pub fn address_to(&mut self, index: usize, to: SocketAddr) {
        let (header, address) = (&mut self.headers[index].msg_hdr, &mut self.slots[index].address);
        address.sin6_port = to.port().to_be();
        header.msg_controllen = 0;
        match to {
            SocketAddr::V4(to) => {
                address.sin6_family = libc::AF_INET as _;
                address.sin6_flowinfo = u32::from_ne_bytes(to.ip().octets());
                header.msg_namelen = size_of::<libc::sockaddr_in>() as _;
            }
            SocketAddr::V6(to) => {
                address.sin6_family = libc::AF_INET6 as _;
                address.sin6_flowinfo = 0;
                address.sin6_addr.s6_addr = to.ip().octets();
                address.sin6_scope_id = to.scope_id();
            }
        }
    }

    pub fn add_control<T: Copy>(
        &mut self,
        index: usize,
        level: libc::c_int,
        kind: libc::c_int,
        value: T,
    ) {
        let header = &mut self.headers[index].msg_hdr;
        // SAFETY: these two only compute sizes.
        let (space, len) =
            unsafe { (libc::CMSG_SPACE(size_of::<T>() as _), libc::CMSG_LEN(size_of::<T>() as _)) };
        let used: usize = header.msg_controllen as _;
        assert!(
            used + space as usize <= CONTROL_WORDS * 8,
            "a datagram has at most two control messages"
        );
        // SAFETY: `msg_control` points at the slot's buffer, in which the message fits as just
        // checked, at an offset that CMSG_SPACE keeps aligned.
        unsafe {
            let message = header.msg_control.byte_add(used).cast::<libc::cmsghdr>();
            (*message).cmsg_level = level;
            (*message).cmsg_type = kind;
            (*message).cmsg_len = len as _;
            libc::CMSG_DATA(message).cast::<T>().write_unaligned(value);
        }
        header.msg_controllen = (used + space as usize) as _;
    }

    /// The control message of this kind that the kernel attached, if any.
    ///
    /// # Safety
    /// The header was just filled by the kernel, and `T` is plain data.
    pub unsafe fn control<T: Copy>(
        &self,
        index: usize,
        level: libc::c_int,
        kind: libc::c_int,
    ) -> Option<T> {
        let header = &self.headers[index].msg_hdr;
        // SAFETY: the macros stay within the length that the kernel set, and the message is checked
        // to be long enough for a `T`.
        unsafe {
            let mut next = libc::CMSG_FIRSTHDR(header);
            while let Some(message) = next.as_ref() {
                let long_enough =
                    message.cmsg_len as u64 >= libc::CMSG_LEN(size_of::<T>() as _).into();
                if (message.cmsg_level, message.cmsg_type) == (level, kind) && long_enough {
                    return Some(libc::CMSG_DATA(next).cast::<T>().read_unaligned());
                }
                next = libc::CMSG_NXTHDR(header, next);
            }
        }
        None
    }
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").field("count", &self.headers.len()).finish()
    }
}
