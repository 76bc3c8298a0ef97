//! Scenarios `bulk` and `latency`: reliable-ordered messages go one way, and the server confirms
//! each with its length, its checksum and when the game was handed it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use drumfire::{Bytes, Channel, Event, Message, SendError};
use drumfire_load::{Bot, Damage, Traffic, Turn};

use super::checks::{InOrder, when};
use crate::serve::echo::{CONFIRM, Confirmation};

#[derive(Debug)]
pub struct Latency {
    transfer: Transfer,
}

impl Latency {
    pub fn new() -> Latency {
        Latency { transfer: Transfer::new(100) }
    }
}

impl Bot for Latency {
    fn start(&mut self, turn: &mut Turn<'_>) {
        turn.expect(Traffic::Reliable, turn.ticks().into());
    }

    fn tick(&mut self, turn: &mut Turn<'_>) {
        // A message that the channel refuses is never confirmed, and so counts as lost.
        let _ = self.transfer.send(turn.due(), turn);
    }

    fn event(&mut self, event: Event<'_>, turn: &mut Turn<'_>) {
        if let Event::Message { data, .. } = event {
            self.transfer.take(data, turn);
        }
    }
}

/// Keeps the channel full, but on a slow link with no more than about a second's worth, all of which
/// must still arrive after the window has closed.
#[derive(Debug)]
pub struct Bulk {
    transfer: Transfer,
    max_in_flight: usize,
}

impl Bulk {
    const MIN_IN_FLIGHT: usize = 4;
    const MAX_IN_FLIGHT: usize = 1024;
    const BACKLOG: Duration = Duration::from_secs(1);

    pub fn new() -> Bulk {
        Bulk { transfer: Transfer::new(64 << 10), max_in_flight: Self::MIN_IN_FLIGHT }
    }

    fn fill(&mut self, turn: &mut Turn<'_>) {
        while self.transfer.unconfirmed.len() < self.max_in_flight {
            let outcome = self.transfer.send(turn.now(), turn);
            turn.expect(Traffic::Reliable, (outcome != Err(SendError::Full)).into());
            if outcome.is_err() {
                return;
            }
        }
    }
}

impl Bot for Bulk {
    fn start(&mut self, turn: &mut Turn<'_>) {
        self.fill(turn);
    }

    fn event(&mut self, event: Event<'_>, turn: &mut Turn<'_>) {
        if let Event::Message { data, .. } = event
            && let Some(took) = self.transfer.take(data, turn)
        {
            let rtt = turn.client().link().map_or(Duration::ZERO, |link| link.rtt());
            let step = if took < Self::BACKLOG + rtt { 1 } else { -1 };
            let max_in_flight = self.max_in_flight.saturating_add_signed(step);
            self.max_in_flight = max_in_flight.clamp(Self::MIN_IN_FLIGHT, Self::MAX_IN_FLIGHT);
        }
        if turn.in_window(turn.now()) {
            self.fill(turn);
        }
    }
}

#[derive(Debug)]
struct Transfer {
    size: usize,
    /// Twice the size. Each message takes its body from another place in it.
    noise: Vec<u8>,
    sent: u32,
    /// The next message, if the channel refused it.
    refused: Option<(Bytes, u32)>,
    /// By number: when each was due, and its checksum.
    unconfirmed: BTreeMap<u32, (Instant, u32)>,
    order: InOrder,
}

impl Transfer {
    fn new(size: usize) -> Transfer {
        let mut noise = vec![0; 2 * size];
        fastrand::fill(&mut noise);
        let (unconfirmed, order) = Default::default();
        Transfer { size, noise, sent: 0, refused: None, unconfirmed, order }
    }

    fn send(&mut self, due: Instant, turn: &mut Turn<'_>) -> Result<(), SendError> {
        let (message, checksum) = self.refused.take().unwrap_or_else(|| {
            let body = &self.noise[fastrand::usize(..self.size)..][..self.size - CONFIRM.len() - 4];
            let message = [CONFIRM, &self.sent.to_le_bytes()[..], body].concat();
            let checksum = crc32fast::hash(&message);
            (message.into(), checksum)
        });
        let outcome = turn.client().send_message(Message::shared(Channel::ORDERED, &message));
        match outcome {
            Ok(()) => {
                self.unconfirmed.insert(self.sent, (due, checksum));
                self.sent += 1;
            }
            Err(SendError::Full) => self.refused = Some((message, checksum)),
            Err(error) => turn.fail(&error.to_string()),
        }
        outcome
    }

    /// Checks and counts a confirmation, and returns the round trip of a good one.
    fn take(&mut self, data: &[u8], turn: &mut Turn<'_>) -> Option<Duration> {
        let Some(confirmation) = Confirmation::read(data).filter(|read| read.number < self.sent)
        else {
            turn.damaged(Damage::Corrupt, 1);
            return None;
        };
        self.order.check(confirmation.number, |damage| turn.damaged(damage, 1)).then_some(())?;
        let (due, checksum) = self.unconfirmed.remove(&confirmation.number)?;
        if (confirmation.length as usize, confirmation.checksum) != (self.size, checksum) {
            turn.damaged(Damage::Corrupt, 1);
            return None;
        }
        turn.delivered(Traffic::Reliable, 1);
        turn.round_trip(due);
        let handed = when(confirmation.handed, turn).map(|handed| handed.clamp(due, turn.now()));
        handed.inspect(|handed| turn.one_way(*handed - due));
        if turn.in_window(handed.unwrap_or(turn.now())) {
            turn.goodput(self.size);
        }
        Some(turn.now() - due)
    }
}
