//! The acknowledgement item: what became of each datagram, as runs from the newest downward.

use std::time::Duration;

use super::bytes::{Reader, Writer};
use crate::time::nanos;

pub(crate) const KIND: u8 = 0x01;
pub(crate) const MAX_RUNS: usize = 64;

/// What the receiver says of a run of datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// All that they carried is with the game, or will be.
    Received,
    /// Not here yet; they may merely be late.
    Missing,
    /// The NAK: send their reliable data again.
    Lost,
    /// Their reliable data is safe, but an unreliable message may not reach the game.
    Partly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub status: Status,
    pub len: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack<'a> {
    /// The low 24 bits of the newest number received, where the first run begins.
    pub newest: u32,
    /// How long that datagram waited for this acknowledgement.
    pub delay: Duration,
    runs: &'a [u8],
}

impl<'a> Ack<'a> {
    #[inline]
    pub fn read(reader: &mut Reader<'a>) -> Option<Ack<'a>> {
        let newest = reader.u24()?;
        let delay = Duration::from_micros(reader.varint32()?.into());
        let count = reader.u8().filter(|count| (1..=MAX_RUNS).contains(&usize::from(*count)))?;
        let runs = reader.0;
        for _ in 0..count {
            reader.varint32().filter(|run| run >> 2 > 0)?;
        }
        Some(Ack { newest, delay, runs: &runs[..runs.len() - reader.0.len()] })
    }

    /// Newest first.
    pub fn runs(&self) -> impl Iterator<Item = Run> + 'a {
        let statuses = [Status::Received, Status::Missing, Status::Lost, Status::Partly];
        let mut reader = Reader(self.runs);
        std::iter::from_fn(move || reader.varint())
            .map(move |run| Run { status: statuses[run as usize & 3], len: run >> 2 })
    }

    /// What it says of one datagram, given the full number of its newest.
    pub fn status(&self, number: u64, newest: u64) -> Status {
        let Some(depth) = newest.checked_sub(number) else { return Status::Missing };
        let mut covered = 0;
        let holds = |run: &Run| {
            covered += run.len;
            depth < covered
        };
        self.runs().find(holds).map_or(Status::Lost, |run| run.status)
    }

    /// Writes the item if it fits in `room`.
    #[inline]
    pub fn write(
        out: &mut Vec<u8>,
        room: usize,
        newest: u64,
        delay: Duration,
        runs: &[Run],
    ) -> bool {
        let delay = (nanos(delay) / 1000).min(u32::MAX.into());
        let encoded = runs.iter().map(|run| run.len << 2 | run.status as u64);
        let ([.., a, b, c], start) = (newest.to_be_bytes(), out.len());
        out.extend_from_slice(&[KIND, a, b, c]);
        out.put_varint(delay);
        out.push(runs.len() as u8);
        encoded.for_each(|run| out.put_varint(run));
        let fits = out.len() - start <= room;
        if !fits {
            out.truncate(start);
        }
        fits
    }
}
