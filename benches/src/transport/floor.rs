//! The floor: `recvmmsg` and `sendmmsg` moving the same messages with no protocol.
//!
//! A datagram is the player's number, then messages, each behind its length. Nothing is
//! acknowledged, resent or encrypted. A datagram with no message asks to join, or grants it.

use std::io::{IoSlice, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrIn, recvmmsg, sendmmsg};

use super::socket::{self, DATAGRAM_ROOM};
use super::{Clients, Game, Host, Invitation, Mode, State};
use crate::clock::{self, Time};
use crate::figure::{Figure, Figures};
use crate::job::Job;
use crate::tally::Tally;

const BATCH: usize = 64;
const JOIN_RETRY: Duration = Duration::from_millis(100);

/// A datagram being filled for, or by, one player.
#[derive(Default)]
struct Outgoing(Vec<u8>);

impl Outgoing {
    fn begin(&mut self, player: usize) {
        if self.0.is_empty() {
            self.0.extend((player as u16).to_le_bytes());
        }
    }

    fn push(&mut self, player: usize, message: &[u8]) {
        self.begin(player);
        self.0.extend((message.len() as u16).to_le_bytes());
        self.0.extend_from_slice(message);
    }
}

/// A datagram's player and messages.
fn parse(datagram: &[u8]) -> Option<(usize, impl Iterator<Item = &[u8]>)> {
    let (player, mut rest) = datagram.split_first_chunk()?;
    let messages = std::iter::from_fn(move || {
        let (len, body) = rest.split_first_chunk()?;
        let (message, after) = body.split_at_checked(u16::from_le_bytes(*len).into())?;
        rest = after;
        Some(message)
    });
    Some((u16::from_le_bytes(*player).into(), messages))
}

pub struct FloorHost {
    socket: UdpSocket,
    addresses: Vec<Option<SockaddrIn>>,
    outgoing: Vec<Outgoing>,
    buffers: Vec<[u8; DATAGRAM_ROOM]>,
    receive_headers: MultiHeaders<SockaddrIn>,
    send_headers: MultiHeaders<SockaddrIn>,
    measuring: bool,
    flushes: Tally,
}

impl FloorHost {
    /// Fills `buffers`, and notes each datagram's length and source.
    fn receive(&mut self, arrivals: &mut Vec<(usize, Option<SockaddrIn>)>) -> Result<()> {
        arrivals.clear();
        let mut slices: Vec<_> = self.buffers.iter_mut().map(|b| [IoSliceMut::new(b)]).collect();
        let (socket, headers) = (self.socket.as_raw_fd(), &mut self.receive_headers);
        match recvmmsg(socket, headers, &mut slices, MsgFlags::MSG_DONTWAIT, None) {
            Ok(received) => arrivals.extend(received.map(|one| (one.bytes, one.address))),
            Err(Errno::EAGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

impl Host for FloorHost {
    type Player = usize;

    fn bind(job: &Job) -> Result<(Self, Invitation)> {
        let socket = socket::bind()?;
        let invitation = socket.local_addr()?.into();
        let host = Self {
            socket,
            addresses: vec![None; job.players],
            outgoing: (0..job.players).map(|_| Outgoing::default()).collect(),
            buffers: vec![[0; DATAGRAM_ROOM]; BATCH],
            receive_headers: MultiHeaders::preallocate(BATCH, None),
            send_headers: MultiHeaders::preallocate(BATCH, None),
            measuring: false,
            flushes: Tally::new(),
        };
        Ok((host, invitation))
    }

    fn poll(&mut self, game: &mut impl Game<usize>) -> Result<()> {
        let mut arrivals = Vec::with_capacity(BATCH);
        loop {
            self.receive(&mut arrivals)?;
            for (&(len, source), buffer) in arrivals.iter().zip(&self.buffers) {
                let Some((player, messages)) = parse(&buffer[..len]) else { continue };
                let Some(address) = self.addresses.get_mut(player) else { continue };
                if address.is_none() {
                    game.joined(player);
                }
                *address = source;
                let mut messages = messages.peekable();
                if messages.peek().is_none() {
                    self.outgoing[player].begin(player);
                }
                for message in messages {
                    if let echo @ 1.. = game.message(message) {
                        self.outgoing[player].push(player, &message[..echo]);
                    }
                }
            }
            if arrivals.len() < BATCH {
                return Ok(());
            }
        }
    }

    fn send(&mut self, player: usize, _: Mode, message: &[u8]) {
        self.outgoing[player].push(player, message);
    }

    fn flush(&mut self) -> Result<()> {
        let began = clock::now();
        let (slices, addresses): (Vec<_>, Vec<_>) = (self.outgoing.iter().zip(&self.addresses))
            .filter(|(datagram, _)| !datagram.0.is_empty())
            .map(|(datagram, &address)| ([IoSlice::new(&datagram.0)], address))
            .unzip();
        let mut sent = 0;
        while sent < slices.len() {
            let batch = sent..slices.len().min(sent + BATCH);
            let (slices, addresses) = (&slices[batch.clone()], &addresses[batch]);
            let (socket, headers) = (self.socket.as_raw_fd(), &mut self.send_headers);
            sent += sendmmsg(socket, headers, slices, addresses, [], MsgFlags::empty())?.count();
        }
        if self.measuring {
            self.flushes.record(clock::now() - began);
        }
        self.outgoing.iter_mut().for_each(|datagram| datagram.0.clear());
        Ok(())
    }

    fn wait(&mut self, deadline: Time) -> Result<()> {
        Ok(socket::wait([self.socket.as_fd()], deadline)?)
    }

    fn set_measuring(&mut self, measuring: bool) {
        self.measuring = measuring;
    }

    fn own_figures(&self) -> Figures {
        self.flushes.delays().figures(Some(Figure::FlushP50), Figure::FlushP99)
    }
}

pub struct FloorClients {
    server: SocketAddr,
    players: Vec<FloorClient>,
    buffer: [u8; DATAGRAM_ROOM],
}

struct FloorClient {
    socket: UdpSocket,
    outgoing: Outgoing,
    /// When to ask to join again; `None` once in.
    ask_at: Option<Time>,
}

impl Clients for FloorClients {
    fn new(_: &Job, invitation: Invitation) -> Result<Self> {
        Ok(Self { server: invitation.address, players: Vec::new(), buffer: [0; DATAGRAM_ROOM] })
    }

    fn add(&mut self) -> Result<()> {
        let (socket, ask_at) = (socket::bind()?, Some(clock::now()));
        self.players.push(FloorClient { socket, outgoing: Outgoing::default(), ask_at });
        Ok(())
    }

    fn state(&self, player: usize) -> State {
        if self.players[player].ask_at.is_some() { State::Joining } else { State::Playing }
    }

    fn poll(&mut self, player: usize, mut receive: impl FnMut(&[u8])) -> Result<()> {
        let client = &mut self.players[player];
        while let Some(len) = socket::ready(client.socket.recv(&mut self.buffer))? {
            client.ask_at = None;
            if let Some((_, messages)) = parse(&self.buffer[..len]) {
                messages.for_each(&mut receive);
            }
        }
        Ok(())
    }

    fn send(&mut self, player: usize, _: Mode, message: &[u8]) -> bool {
        self.players[player].outgoing.push(player, message);
        true
    }

    fn flush(&mut self, player: usize) -> Result<()> {
        let client = &mut self.players[player];
        if let Some(ask_at) = client.ask_at.as_mut().filter(|at| **at <= clock::now()) {
            *ask_at += JOIN_RETRY;
            client.outgoing.begin(player);
        }
        if !client.outgoing.0.is_empty() {
            client.socket.send_to(&client.outgoing.0, self.server)?;
            client.outgoing.0.clear();
        }
        Ok(())
    }

    fn wait(&mut self, deadline: Time) -> Result<()> {
        Ok(socket::wait(self.players.iter().map(|client| client.socket.as_fd()), deadline)?)
    }
}
