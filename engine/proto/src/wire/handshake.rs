//! The five handshake datagrams, and the transport parameters that the two ends exchange inside
//! them.

use std::time::Duration;

use super::bytes::{Reader, Writer};
use super::capabilities::Capabilities;
use super::{MAX_DATAGRAM, MIN_DATAGRAM};
use crate::digest::short_hash;
use crate::reason::Refusal;

/// The first byte of every handshake datagram: the top bit, and wire version 1.
pub const VERSION: u8 = 0x81;
/// A hello is padded to this, so that no answer to it is longer.
pub(crate) const HELLO_LEN: usize = 64;
pub const MIN_WINDOW: u32 = 16 << 10;

const HELLO: u8 = 1;
const COOKIE: u8 = 2;
const INITIATE: u8 = 3;
const ACCEPT: u8 = 4;
const REFUSE: u8 = 5;

/// Chosen by the client and echoed in every answer, so that a blind attacker cannot forge one.
pub type Nonce = [u8; 16];
pub type Cookie = [u8; 20];

/// What both ends must have in common. It travels in clear, so that a mismatch can be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub game: [u8; 8],
    pub game_version: u32,
    pub channels: [u8; 8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handshake<'a> {
    pub nonce: Nonce,
    pub step: Step<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<'a> {
    Hello {
        identity: Identity,
        ticketed: bool,
    },
    /// A hello in a wire version that we do not speak.
    ForeignHello,
    Cookie {
        cookie: Cookie,
        max_datagram: u16,
    },
    /// An empty ticket means the open handshake.
    Initiate {
        identity: Identity,
        cookie: Cookie,
        ticket: &'a [u8],
        noise: &'a [u8],
    },
    Accept {
        noise: &'a [u8],
    },
    Refuse(Refusal),
}

/// The hash of a hello or an initiate, which the check of its answer covers. Neither is
/// authenticated, so only the check shows that both crossed the path undamaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestHash([u8; 32]);

impl RequestHash {
    pub fn of(request: &[u8]) -> RequestHash {
        RequestHash(short_hash(request))
    }

    fn check(&self, answer: &[u8]) -> [u8; 8] {
        let mut input = [0; 32 + HELLO_LEN];
        input[..32].copy_from_slice(&self.0);
        input[32..][..answer.len()].copy_from_slice(answer);
        short_hash(&input[..32 + answer.len()])
    }

    /// Whether this cookie or refusal answers the request. `None` if it has no check, as no other
    /// kind of datagram has.
    pub fn is_answered_by(&self, datagram: &[u8]) -> Option<bool> {
        let (answer, mut rest) = Handshake::split(datagram)?;
        let fields = &datagram[..datagram.len() - rest.0.len()];
        let checked = matches!(answer.step, Step::Cookie { .. } | Step::Refuse(_));
        // Zeros are padding.
        let check = rest.array().filter(|check| checked && *check != [0; 8])?;
        Some(check == self.check(fields))
    }
}

impl<'a> Handshake<'a> {
    pub fn read(datagram: &'a [u8]) -> Option<Handshake<'a>> {
        Handshake::split(datagram).map(|(handshake, _)| handshake)
    }

    /// Also returns what follows the last field.
    fn split(datagram: &'a [u8]) -> Option<(Handshake<'a>, Reader<'a>)> {
        let mut reader = Reader(datagram);
        let version = reader.u8().filter(|first| (0x80..0xff).contains(first))?;
        let (kind, nonce) = (reader.u8()?, reader.array()?);
        let step = match kind {
            HELLO if datagram.len() < HELLO_LEN => return None,
            HELLO if version != VERSION => Step::ForeignHello,
            REFUSE => Step::Refuse(Refusal::from_wire(reader.u8()?)),
            _ if version != VERSION => return None,
            HELLO => {
                Step::Hello { identity: Identity::read(&mut reader)?, ticketed: reader.u8()? != 0 }
            }
            COOKIE => Step::Cookie { cookie: reader.array()?, max_datagram: reader.u16()? },
            INITIATE if datagram.len() >= MIN_DATAGRAM => Step::Initiate {
                identity: Identity::read(&mut reader)?,
                cookie: reader.array()?,
                ticket: reader.sized()?,
                noise: reader.sized()?,
            },
            ACCEPT => Step::Accept { noise: reader.sized()? },
            _ => return None,
        };
        Some((Handshake { nonce, step }, reader))
    }

    /// Appends a cookie or a refusal, and its check.
    pub fn write_answer(&self, out: &mut Vec<u8>, request: &RequestHash) {
        let start = out.len();
        self.write(out, 0);
        let check = request.check(&out[start..]);
        out.extend_from_slice(&check);
    }

    /// Appends the datagram, padded with zeros to at least `size`.
    pub fn write(&self, out: &mut Vec<u8>, size: usize) {
        let start = out.len();
        out.extend_from_slice(&match self.step {
            Step::Hello { .. } => [VERSION, HELLO],
            Step::ForeignHello => [VERSION + 1, HELLO],
            Step::Cookie { .. } => [VERSION, COOKIE],
            Step::Initiate { .. } => [VERSION, INITIATE],
            Step::Accept { .. } => [VERSION, ACCEPT],
            Step::Refuse(_) => [VERSION, REFUSE],
        });
        out.extend_from_slice(&self.nonce);
        match self.step {
            Step::Hello { identity, ticketed } => {
                identity.write(out);
                out.push(ticketed.into());
            }
            Step::ForeignHello => {}
            Step::Cookie { cookie, max_datagram } => {
                out.extend_from_slice(&cookie);
                out.extend_from_slice(&max_datagram.to_be_bytes());
            }
            Step::Initiate { identity, cookie, ticket, noise } => {
                identity.write(out);
                out.extend_from_slice(&cookie);
                out.put_sized(ticket);
                out.put_sized(noise);
            }
            Step::Accept { noise } => out.put_sized(noise),
            Step::Refuse(refusal) => out.push(refusal as u8),
        }
        out.resize(out.len().max(start + size), 0);
    }
}

/// The Noise prologue: an initiate up to and including its ticket.
pub(crate) fn prologue(nonce: Nonce, identity: Identity, cookie: Cookie, ticket: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let step = Step::Initiate { identity, cookie, ticket, noise: &[] };
    Handshake { nonce, step }.write(&mut bytes, 0);
    bytes.pop();
    bytes
}

impl Identity {
    fn read(reader: &mut Reader<'_>) -> Option<Identity> {
        Some(Identity {
            game: reader.array()?,
            game_version: reader.u32()?,
            channels: reader.array()?,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.game);
        out.extend_from_slice(&self.game_version.to_be_bytes());
        out.extend_from_slice(&self.channels);
    }
}

/// Which congestion control an end runs for what it sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Udt,
    UdtClassic,
}

/// What each end tells the other about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransportParameters {
    pub max_datagram: u16,
    pub timeout: Duration,
    /// The largest reliable message that it takes.
    pub max_message: u32,
    /// The first credit of each reliable channel.
    pub window: u32,
    /// Its congestion control, which decides how the other end measures rates for it.
    pub algorithm: Algorithm,
    pub capabilities: Capabilities,
}

impl TransportParameters {
    /// Reads to the end of the input.
    pub fn read(reader: &mut Reader<'_>) -> Option<TransportParameters> {
        let sizes = MIN_DATAGRAM..=MAX_DATAGRAM;
        Some(TransportParameters {
            max_datagram: reader.u16().filter(|size| sizes.contains(&usize::from(*size)))?,
            timeout: Duration::from_millis(reader.u32()?.into()),
            max_message: reader.u32()?,
            window: reader.u32().filter(|window| *window >= MIN_WINDOW)?,
            algorithm: if reader.u8()? == 1 { Algorithm::UdtClassic } else { Algorithm::Udt },
            capabilities: Capabilities::read(reader),
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.max_datagram.to_be_bytes());
        for value in [self.timeout.as_millis() as u32, self.max_message, self.window] {
            out.extend_from_slice(&value.to_be_bytes());
        }
        out.push((self.algorithm == Algorithm::UdtClassic).into());
        self.capabilities.write(out);
    }
}
