//! The XDP program, which the kernel runs on each frame that reaches the device. It hands plain UDP
//! for our port and addresses to the queue's socket, and passes all else on untouched.
//!
//! On the card beneath a VLAN, tagged frames go to the kernel.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use parking_lot::Mutex;

use super::bpf::Operation::{Add, And, Multiply, Set, ShiftRight};
use super::bpf::Test::{Above, AtMost, Below, Equal, Unequal};
use super::bpf::Width::{U8, U16, U32};
use super::bpf::{self, Assembler, Map, MapKind, Mode, Register};
use super::frame::{self, ETHERNET, IPV4, IPV6, UDP, as_ipv6};
use super::rings::MAX_FRAME;
use crate::thinning::Thinning;

/// Datagrams for any further addresses of the host go by the ordinary socket.
const MAX_ADDRESSES: u32 = 4096;
/// The program writes the time of arrival here, over the Ethernet addresses, which nobody reads any
/// more. Unlike metadata in front of the frame, that works with every driver.
const STAMP: usize = 2;
const ONLY: [u8; 4] = [0; 4];

const DROP: i32 = 1;
const PASS: i32 = 2;
const REDIRECT: i32 = 4;
const MAP_LOOKUP: i32 = 1;
const MONOTONIC_TIME: i32 = 5;
const REDIRECT_MAP: i32 = 51;

/// Results and arguments of helpers, which calls overwrite.
const R0: Register = Register(0);
const R1: Register = Register(1);
const R2: Register = Register(2);
const R3: Register = Register(3);
const QUEUE: Register = Register(6);
const START: Register = Register(7);
const END: Register = Register(8);
const PAYLOAD: Register = Register(9);
const STACK: Register = Register(10);
/// Where on the stack the two addresses are put, in IPv6's form.
const DESTINATION: i16 = -16;
const SOURCE: i16 = -32;

#[derive(PartialEq)]
enum Label {
    Ipv6,
    OurPort,
    Keep,
    Drop,
    Pass,
}

/// The program's maps.
#[derive(Debug)]
pub struct Program {
    sockets: Map<4, 4>,
    /// The host's own, each with whether its datagrams are taken.
    addresses: Map<16, 1>,
    /// A copy of `addresses`.
    listed: Mutex<HashMap<Ipv6Addr, bool>>,
    thinning: Map<4, 4>,
    dropped: Map<4, 8>,
}

impl Program {
    pub fn new(queues: u32) -> io::Result<Program> {
        let program = Program {
            sockets: Map::new(MapKind::XdpSockets, queues)?,
            addresses: Map::new(MapKind::Hash, MAX_ADDRESSES)?,
            listed: Mutex::default(),
            thinning: Map::new(MapKind::Array, 1)?,
            dropped: Map::new(MapKind::Array, 1)?,
        };
        program.thin(None).map(|()| program)
    }

    pub fn load(&self, device: u32, port: u16, mode: Mode) -> io::Result<OwnedFd> {
        let mut code = Assembler::new();
        // The fields of `struct xdp_md`.
        code.load(START, U32, R1, 0);
        code.load(END, U32, R1, 4);
        code.load(QUEUE, U32, R1, 16);
        // A driver may pass the program on to a device that joins it later, and the kernel would drop
        // what that one hands to our sockets.
        code.load(R2, U32, R1, 12);
        code.jump_if(R2, Unequal, device as i32, Label::Pass);
        match_port(&mut code, port, mode);
        // A host that routes may see datagrams for the same port of another.
        self.look_up(&mut code, DESTINATION);
        code.jump_if(R0, Equal, 0, Label::Pass);
        code.load(R0, U8, R0, 0);
        code.jump_if(R0, Equal, 0, Label::Pass);
        // Only a forger sends from outside with one of the host's own addresses.
        self.look_up(&mut code, SOURCE);
        code.jump_if(R0, Unequal, 0, Label::Drop);
        self.thin_out(&mut code);
        code.load_map(R1, &self.sockets);
        code.compute(R2, Set, QUEUE);
        code.compute(R3, Set, PASS);
        code.call(REDIRECT_MAP);
        code.jump_if(R0, Unequal, REDIRECT, Label::Pass);
        code.call(MONOTONIC_TIME);
        code.store_u32(START, STAMP as i16, R0);
        code.compute(R0, ShiftRight, 32);
        code.store_u32(START, STAMP as i16 + 4, R0);
        code.exit_with(REDIRECT);
        code.place(Label::Drop);
        code.load_value_address(R1, &self.dropped);
        code.compute(R2, Set, 1);
        code.add_atomically_u64(R1, R2);
        code.exit_with(DROP);
        code.place(Label::Pass);
        code.exit_with(PASS);
        bpf::load_xdp(&code.finish())
    }

    fn look_up(&self, code: &mut Assembler<Label>, address: i16) {
        code.load_map(R1, &self.addresses);
        offset(code, R2, STACK, address);
        code.call(MAP_LOOKUP);
    }

    /// [`Thinning::drops`], by the rule in the map.
    fn thin_out(&self, code: &mut Assembler<Label>) {
        code.load_value_address(R1, &self.thinning);
        let next_byte = |code: &mut Assembler<Label>| {
            offset(code, R2, PAYLOAD, 1);
            code.jump_if(R2, Above, END, Label::Keep);
            code.load(R2, U8, PAYLOAD, 0);
        };
        next_byte(code);
        code.load(R3, U8, R1, 0);
        code.compute(R2, And, R3);
        code.load(R3, U8, R1, 1);
        code.jump_if(R2, Unequal, R3, Label::Keep);
        code.load(R3, U8, R1, 2);
        code.compute(PAYLOAD, Add, R3);
        next_byte(code);
        code.compute(R2, Multiply, i32::from(Thinning::STRIDE));
        code.compute(R2, And, 7);
        code.load(R3, U8, R1, 3);
        code.jump_if(R2, Below, R3, Label::Keep);
        code.jump(Label::Drop);
        code.place(Label::Keep);
    }

    pub fn thin(&self, thinning: Option<Thinning>) -> io::Result<()> {
        let rule = thinning.map(|rule| [rule.mask, rule.kind, rule.counter_offset, rule.eighths]);
        self.thinning.set(ONLY, rule.unwrap_or([0, 0, 0, 8]))
    }

    /// How many datagrams it has thinned out, or found to be forged.
    pub fn dropped(&self) -> u64 {
        self.dropped.get(ONLY).map_or(0, u64::from_ne_bytes)
    }

    pub fn add_socket(&self, queue: u32, socket: &impl AsRawFd) -> io::Result<()> {
        self.sockets.set(queue.to_ne_bytes(), socket.as_raw_fd().to_ne_bytes())
    }

    /// Gives it all of the host's addresses, each with whether to take its datagrams from now on.
    pub fn set_addresses(&self, addresses: impl Iterator<Item = (IpAddr, bool)>) {
        let mut wanted = HashMap::new();
        addresses.for_each(|(ip, is_taken)| *wanted.entry(as_ipv6(ip)).or_default() |= is_taken);
        let mut listed = self.listed.lock();
        let gone = listed.keys().filter(|ip| !wanted.contains_key(ip));
        gone.for_each(|ip| _ = self.addresses.remove(ip.octets()));
        wanted.retain(|ip, is_taken| {
            listed.get(ip) == Some(is_taken)
                || self.addresses.set(ip.octets(), [u8::from(*is_taken)]).is_ok()
        });
        *listed = wanted;
    }
}

/// When a frame that the program handed over arrived, by the monotonic clock.
#[inline]
pub fn arrival(frame: &[u8]) -> Duration {
    let half = |at| frame.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
    let [low, high] = [STAMP, STAMP + 4].map(|at| u64::from(u32::from_ne_bytes(half(at))));
    Duration::from_nanos(high << 32 | low)
}

/// Passes all but whole UDP datagrams for the port, and sets [`PAYLOAD`] and the addresses for those.
fn match_port(code: &mut Assembler<Label>, port: u16, mode: Mode) {
    const IP: i16 = ETHERNET as i16;
    let loaded = |bytes: [u8; 2]| i32::from(u16::from_ne_bytes(bytes));
    let expect = |code: &mut Assembler<Label>, width, at, value: i32| {
        code.load(R2, width, START, at);
        code.jump_if(R2, Unequal, value, Label::Pass);
    };
    let expect_udp = |code: &mut Assembler<Label>, header: usize, protocol_at| {
        offset(code, PAYLOAD, START, IP + (header + UDP) as i16);
        code.jump_if(PAYLOAD, Above, END, Label::Pass);
        expect(code, U8, IP + protocol_at, frame::PROTOCOL_UDP.into());
        expect(code, U16, IP + header as i16 + 2, loaded(port.to_be_bytes()));
    };
    offset(code, R2, START, MAX_FRAME as i16 + 1);
    code.jump_if(R2, AtMost, END, Label::Pass);
    offset(code, R2, START, IP);
    code.jump_if(R2, Above, END, Label::Pass);
    code.load(R2, U16, START, IP - 2);
    code.jump_if(R2, Unequal, loaded(frame::TYPE_IPV4), Label::Ipv6);

    expect_udp(code, IPV4, 9);
    pass_if_maybe_joined(code, mode, IP + 12..IP + IPV4 as i16);
    expect(code, U8, IP, frame::PLAIN_IPV4.into());
    code.load(R2, U16, START, IP + 6);
    code.compute(R2, And, loaded(frame::FRAGMENT.to_be_bytes()));
    code.jump_if(R2, Unequal, 0, Label::Pass);
    for (address, from) in [(SOURCE, IP + 12), (DESTINATION, IP + 16)] {
        for (at, word) in [(0, [0; 4]), (4, [0; 4]), (8, [0, 0, 0xff, 0xff])] {
            code.compute(R2, Set, i32::from_ne_bytes(word));
            code.store_u32(STACK, address + at, R2);
        }
        code.load(R2, U32, START, from);
        code.store_u32(STACK, address + 12, R2);
    }
    code.jump(Label::OurPort);

    code.place(Label::Ipv6);
    code.jump_if(R2, Unequal, loaded(frame::TYPE_IPV6), Label::Pass);
    expect_udp(code, IPV6, 6);
    pass_if_maybe_joined(code, mode, IP + 8..IP + IPV6 as i16);
    for (address, from) in [(SOURCE, IP + 8), (DESTINATION, IP + 24)] {
        for at in [0, 4, 8, 12] {
            code.load(R2, U32, START, from + at);
            code.store_u32(STACK, address + at, R2);
        }
    }
    code.place(Label::OurPort);
}

/// In the network stack, a frame from a virtual device may hold several datagrams that only the kernel
/// can part. Its checksum is then unfinished: the sum of just the addresses, protocol and length.
fn pass_if_maybe_joined(code: &mut Assembler<Label>, mode: Mode, addresses: Range<i16>) {
    if mode == Mode::Driver {
        return;
    }
    let udp = addresses.end;
    code.compute(R2, Set, i32::from(u16::from(frame::PROTOCOL_UDP).to_be()));
    for at in addresses.step_by(2).chain([udp + 4]) {
        code.load(R3, U16, START, at);
        code.compute(R2, Add, R3);
    }
    for _ in 0..2 {
        code.compute(R3, Set, R2);
        code.compute(R3, ShiftRight, 16);
        code.compute(R2, And, 0xffff);
        code.compute(R2, Add, R3);
    }
    code.load(R3, U16, START, udp + 6);
    code.jump_if(R2, Equal, R3, Label::Pass);
}

fn offset(code: &mut Assembler<Label>, to: Register, base: Register, by: i16) {
    code.compute(to, Set, base);
    code.compute(to, Add, i32::from(by));
}
