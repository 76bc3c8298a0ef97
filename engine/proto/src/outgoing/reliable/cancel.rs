//! Giving up what a stream has not sent.

use super::{Run, SendStream};
use crate::context::Context;
use crate::outgoing::{INLINE_LIMIT, cost};

impl SendStream {
    /// Drops every message of which nothing has been cut. If the peer can abandon one that is half
    /// sent, the rest of that goes too.
    pub fn cancel(&mut self, peer_abandons: bool, cx: &mut Context<'_>) {
        while self.unstage(cx) {}
        let first = self.uncut.front();
        let is_half_sent = matches!(first, Some(Run::Large { rest, len }) if rest.len() < *len);
        let abandons = matches!(first, Some(Run::Abandon)) || (is_half_sent && peer_abandons);
        let kept = usize::from(is_half_sent && !abandons);
        for run in self.uncut.drain(kept..) {
            let (bytes, shared) = match &run {
                Run::Packed(bytes) => (*bytes, false),
                Run::Large { rest, len } if rest.len() == *len => {
                    (cost(true, *len), *len > INLINE_LIMIT)
                }
                Run::Large { rest, len } => (rest.len(), *len > INLINE_LIMIT),
                Run::Abandon => {
                    self.end -= 1;
                    continue;
                }
            };
            cx.refund(self.owner.channel, bytes, shared);
            self.end -= bytes as u64;
        }
        self.packed.truncate(self.packed_cut);
        let sent = self.receipts.partition_point(|(end, _)| *end <= self.end);
        for (_, tag) in self.receipts.drain(sent..) {
            cx.events.receipt(self.owner.player, Some(tag), false);
        }
        if abandons {
            self.uncut.push_back(Run::Abandon);
            self.end += 1;
        }
    }

    /// Drops everything, with its refunds and its unconfirmed receipts.
    pub fn discard(mut self, cx: &mut Context<'_>) {
        while self.unstage(cx) {}
        for (_, tag) in self.receipts.drain(..) {
            cx.events.receipt(self.owner.player, Some(tag), false);
        }
        self.cancel(true, cx);
        while !self.segments.is_empty() {
            self.pop_segment(cx);
        }
    }
}
