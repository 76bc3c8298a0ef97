//! Answers to players' messages, on the game's thread. A reliable answer is never skipped: it waits
//! here while its channel is full, and the player is paused meanwhile.

use std::time::Duration;

use drumfire::{Channel, Error, Event, PlayerId, SendError, Sender, Server};
use drumfire_proto::fairness::FairQueue;

/// For all players together. Past it, the one with the most waiting is closed.
const MAX_WAITING_BYTES: usize = 128 << 20;
/// What a waiting message costs besides its bytes.
const OVERHEAD: usize = 64;
/// At the end, how long replies still wait for room.
const LAST_WAIT: Duration = Duration::from_secs(1);
const TOO_SLOW: u32 = 1;
const TOO_LARGE: u32 = 2;

#[derive(Debug, Default)]
pub struct Replies {
    waiting: FairQueue<PlayerId, (Channel, Box<[u8]>)>,
}

impl Replies {
    pub fn send(&mut self, sender: &mut Sender, player: PlayerId, channel: Channel, data: &[u8]) {
        if channel == Channel::UNRELIABLE || channel == Channel::SEQUENCED {
            let _ = sender.send(player, channel, data);
            return;
        }
        if self.waiting.get(player).is_none() {
            if offer(sender, player, channel, data) {
                return;
            }
            sender.pause(player);
        }
        self.waiting
            .update(player, |queue| queue.push((channel, data.into()), data.len() + OVERHEAD));
        if self.waiting.bytes() > MAX_WAITING_BYTES {
            self.close_slowest(sender);
        }
    }

    /// Takes the events that the game has no use for.
    pub fn notice(&mut self, sender: &mut Sender, event: Event<'_>) {
        match event {
            Event::Writable { player, .. } if self.waiting.get(player).is_some() => {
                self.resume(sender, player)
            }
            Event::Disconnected { player, .. } => self.waiting.remove(player),
            _ => {}
        }
    }

    fn resume(&mut self, sender: &mut Sender, player: PlayerId) {
        let is_empty = self.waiting.update(player, |queue| {
            while queue.pop_if(|(channel, data)| offer(sender, player, *channel, data)).is_some() {}
            queue.is_empty()
        });
        if is_empty {
            self.waiting.remove(player);
            sender.resume(player);
        }
    }

    /// Gives the waiting replies a last chance, and tells the players who will not get theirs.
    pub fn finish(mut self, server: &mut Server) -> Result<(), Error> {
        let deadline = server.time() + LAST_WAIT;
        while let Some(left) =
            deadline.checked_sub(server.time()).filter(|_| !self.waiting.is_empty())
        {
            server.flush();
            server.wait(left)?.iter().for_each(|event| self.notice(server.sender(), event));
        }
        while !self.waiting.is_empty() {
            self.close_slowest(server.sender());
        }
        Ok(())
    }

    fn close_slowest(&mut self, sender: &mut Sender) {
        if let Some(player) = self.waiting.longest() {
            sender.close(player, TOO_SLOW, "too slow to take the replies");
            self.waiting.remove(player);
        }
    }
}

/// Returns false if the message must be offered again.
fn offer(sender: &mut Sender, player: PlayerId, channel: Channel, data: &[u8]) -> bool {
    match sender.send(player, channel, data) {
        Err(SendError::Full) => return false,
        Err(error @ SendError::TooLarge { .. }) => {
            sender.close(player, TOO_LARGE, &format!("cannot reply: {error}"));
        }
        _ => {}
    }
    true
}
