//! The messages that have overtaken the notice of their sender's joining, and wait for it.

use std::time::Duration;

use super::event::RoomEvent;
use super::member::MemberId;
use crate::Channel;
use crate::time::Instant;

pub const MAX_EARLY_BYTES: usize = 16 << 20;
/// An unreliable message that has waited so long is dropped, as its sender would have dropped it.
const EXPIRY: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct Early {
    /// In order, each with its sender.
    messages: Vec<(MemberId, RoomEvent)>,
    bytes: usize,
}

pub fn is_unreliable(channel: Channel) -> bool {
    [Channel::UNRELIABLE, Channel::SEQUENCED].contains(&channel)
}

impl Early {
    /// At the bound, an unreliable message is dropped. A reliable one goes to `out` with all before
    /// it, since out of turn is better than lost.
    pub fn push(&mut self, from: MemberId, message: RoomEvent, out: &mut Vec<RoomEvent>) {
        let overflows = self.bytes + weight(&message) > MAX_EARLY_BYTES;
        if overflows && expiry(&message).is_some() {
            return;
        }
        self.bytes += weight(&message);
        self.messages.push((from, message));
        if overflows {
            self.release_all(out);
        }
    }

    /// Hands over the messages of the members up to `newest`, who have been announced.
    pub fn release(&mut self, newest: Option<MemberId>, now: Instant, out: &mut Vec<RoomEvent>) {
        for (_, message) in self.messages.extract_if(.., |(from, _)| Some(*from) <= newest) {
            self.bytes -= weight(&message);
            if expiry(&message).is_none_or(|expiry| now < expiry) {
                out.push(message);
            }
        }
    }

    /// Hands over the reliable messages, whoever sent them, and drops the rest.
    pub fn release_all(&mut self, out: &mut Vec<RoomEvent>) {
        let messages = std::mem::take(self).messages.into_iter().map(|(_, message)| message);
        out.extend(messages.filter(|message| expiry(message).is_none()));
    }
}

/// `None` for a reliable message.
fn expiry(event: &RoomEvent) -> Option<Instant> {
    let RoomEvent::Message { channel, arrived, .. } = event else { return None };
    is_unreliable(*channel).then(|| *arrived + EXPIRY)
}

fn weight(event: &RoomEvent) -> usize {
    let data = if let RoomEvent::Message { data, .. } = event { data.len() } else { 0 };
    size_of::<RoomEvent>() + data
}
