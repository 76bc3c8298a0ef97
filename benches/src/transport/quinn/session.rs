//! One QUIC connection as a game uses it: datagrams for unreliable messages, and one stream for
//! all reliable ones, written once per flush.
//!
//! The game's thread polls quinn's futures itself, so no message pays for a task or a channel.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use bytes::{BufMut, Bytes, BytesMut};
use quinn::{Connection, RecvStream, SendStream};

use crate::transport::Mode;

/// A length byte of this value says that the length follows in four more.
const LONG: u8 = u8::MAX;

pub struct Session {
    connection: Connection,
    writer: SendStream,
    reader: RecvStream,
    /// Read from the stream, and not yet handed over.
    incoming: Vec<u8>,
    outgoing: BytesMut,
    /// Flushed, but held up by flow control.
    blocked: Bytes,
    closed: bool,
}

fn poll_once<F: Future>(future: F, context: &mut Context) -> Poll<F::Output> {
    pin!(future).poll(context)
}

fn frame(stream: &mut BytesMut, message: &[u8]) {
    match u8::try_from(message.len()) {
        Ok(len) if len < LONG => stream.put_u8(len),
        _ => {
            stream.put_u8(LONG);
            stream.put_u32_le(message.len() as u32);
        }
    }
    stream.extend_from_slice(message);
}

/// The first message and what follows it, if all of it is there.
fn unframe(stream: &[u8]) -> Option<(&[u8], &[u8])> {
    match stream.split_first()? {
        (&LONG, rest) => {
            let (len, rest) = rest.split_first_chunk()?;
            rest.split_at_checked(u32::from_le_bytes(*len) as usize)
        }
        (&len, rest) => rest.split_at_checked(len.into()),
    }
}

impl Session {
    /// The player's end. A stream is unknown to the server until it carries a byte, so it starts
    /// with an empty message.
    pub async fn open(connection: Connection) -> Option<Self> {
        let (mut writer, reader) = connection.open_bi().await.ok()?;
        writer.write_all(&[0]).await.ok()?;
        Some(Self::new(connection, writer, reader))
    }

    /// The server's end.
    pub async fn accept(connection: Connection) -> Option<Self> {
        let (writer, mut reader) = connection.accept_bi().await.ok()?;
        reader.read_exact(&mut [0]).await.ok()?;
        Some(Self::new(connection, writer, reader))
    }

    fn new(connection: Connection, writer: SendStream, reader: RecvStream) -> Self {
        let (incoming, outgoing, blocked) = Default::default();
        Self { connection, writer, reader, incoming, outgoing, blocked, closed: false }
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Moves the stream along both ways, and says whether a whole message is waiting. If not,
    /// `context` is woken when there is more to read.
    pub fn has_message(&mut self, context: &mut Context) -> bool {
        self.write(context);
        let mut chunks = [const { Bytes::new() }; 16];
        while !self.closed {
            match poll_once(self.reader.read_chunks(&mut chunks), context) {
                Poll::Ready(Ok(Some(count))) => {
                    chunks[..count].iter().for_each(|chunk| self.incoming.extend_from_slice(chunk));
                }
                Poll::Ready(_) => self.closed = true,
                Poll::Pending => break,
            }
        }
        unframe(&self.incoming).is_some()
    }

    /// Hands over every message. `receive` returns how many of its bytes to send back.
    pub fn poll(&mut self, mut receive: impl FnMut(&[u8]) -> usize) {
        let context = &mut Context::from_waker(Waker::noop());
        while let Poll::Ready(Ok(datagram)) = poll_once(self.connection.read_datagram(), context) {
            receive(&datagram);
        }
        if !self.has_message(context) {
            return;
        }
        let mut unread = &self.incoming[..];
        while let Some((message, rest)) = unframe(unread) {
            if let echo @ 1.. = receive(message) {
                frame(&mut self.outgoing, &message[..echo]);
            }
            unread = rest;
        }
        let read = self.incoming.len() - unread.len();
        self.incoming.drain(..read);
    }

    pub fn send(&mut self, mode: Mode, message: &[u8]) -> bool {
        if mode != Mode::Reliable {
            return self.connection.send_datagram(Bytes::copy_from_slice(message)).is_ok();
        }
        frame(&mut self.outgoing, message);
        true
    }

    pub fn flush(&mut self) {
        self.write(&mut Context::from_waker(Waker::noop()));
    }

    fn write(&mut self, context: &mut Context) {
        while !(self.closed || self.blocked.is_empty() && self.outgoing.is_empty()) {
            if self.blocked.is_empty() {
                self.blocked = self.outgoing.split().freeze();
            }
            let chunks = std::slice::from_mut(&mut self.blocked);
            match poll_once(self.writer.write_chunks(chunks), context) {
                Poll::Ready(result) => self.closed = result.is_err(),
                Poll::Pending => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_unframed_only_when_whole() {
        for len in [1, 254, 255, 256, 65_536] {
            let (mut stream, message) = (BytesMut::new(), vec![7; len]);
            frame(&mut stream, &message);
            assert_eq!(unframe(&stream), Some((&message[..], &[][..])));
            assert_eq!(unframe(&stream[..stream.len() - 1]), None);
        }
    }
}
