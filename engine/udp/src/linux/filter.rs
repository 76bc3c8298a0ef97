//! [`Thinning`] and [`Steering`] as classic BPF programs, which the kernel runs before it queues a
//! datagram.

use std::io;
use std::net::UdpSocket;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_B, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_MUL, BPF_RET};
use socket2::{SockFilter, SockRef};

use crate::steering::Steering;
use crate::thinning::Thinning;

/// A UDP socket's filter sees the UDP header too.
const PAYLOAD: u32 = 8;

pub fn thin(socket: &UdpSocket, thinning: Option<Thinning>) -> io::Result<()> {
    let Some(Thinning { mask, kind, counter_offset, eighths }) = thinning else {
        return SockRef::from(socket).detach_filter();
    };
    let step = |code: u32, value: u32| SockFilter::new(code as u16, 0, 0, value);
    let skip_unless = |test: u32, value: u8, steps: u8| {
        SockFilter::new((BPF_JMP | test) as u16, 0, steps, value.into())
    };
    SockRef::from(socket).attach_filter(&[
        step(BPF_LD | BPF_B | BPF_ABS, PAYLOAD),
        step(BPF_ALU | BPF_AND, mask.into()),
        skip_unless(BPF_JEQ, kind, 5),
        step(BPF_LD | BPF_B | BPF_ABS, PAYLOAD + u32::from(counter_offset)),
        step(BPF_ALU | BPF_MUL, Thinning::STRIDE.into()),
        step(BPF_ALU | BPF_AND, 7),
        skip_unless(BPF_JGE, eighths, 1),
        step(BPF_RET, 0),
        step(BPF_RET, u32::MAX),
    ])
}

/// The program serves all `count` sockets of the port, which are numbered in the order of binding.
pub fn steer(socket: &UdpSocket, steering: Steering, count: usize) -> io::Result<()> {
    let step = |code: u32, k: u32| libc::sock_filter { code: code as u16, jt: 0, jf: 0, k };
    // This kind of program sees only the payload.
    let mut steps = [
        step(BPF_LD | BPF_B | BPF_ABS, 0),
        libc::sock_filter { jt: 4, ..step(BPF_JMP | BPF_JGE, steering.first_byte_below.into()) },
        step(BPF_LD | libc::BPF_W | BPF_ABS, steering.offset.into()),
        step(BPF_ALU | BPF_AND, steering.mask),
        step(BPF_ALU | libc::BPF_MOD, count as u32),
        step(BPF_RET | libc::BPF_A, 0),
        // For an index that no socket has, the kernel falls back on its hash.
        step(BPF_RET, u32::MAX),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    super::set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_REUSEPORT_CBPF, &program)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_drops_just_what_the_rule_does_until_it_is_lifted() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let thinning = Thinning { mask: 0xf3, kind: 1, counter_offset: 2, eighths: 3 };
        for rule in [Some(thinning), None] {
            thin(&socket, rule).unwrap();
            let sent = (0..16).flat_map(|counter| [1, 2, 5, 0x81].map(|kind| [kind, 0, counter]));
            for datagram in sent.clone() {
                socket.send_to(&datagram, socket.local_addr().unwrap()).unwrap();
            }
            let kept: Vec<_> =
                sent.filter(|datagram| !rule.is_some_and(|rule| rule.drops(datagram))).collect();
            assert_eq!(kept.len(), if rule.is_some() { 44 } else { 64 });
            for expected in kept {
                let mut datagram = [0; 3];
                socket.recv(&mut datagram).unwrap();
                assert_eq!(datagram, expected);
            }
        }
    }
}
