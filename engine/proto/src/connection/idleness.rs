//! Whether a client's game still polls. Its connection lives on a thread of its own, so only the
//! client can tell the server that nobody is playing.

use super::{Connection, Side};
use crate::ack_tracker::Taken;
use crate::context::Context;
use crate::event_batch::{Entry, Notice};
use crate::outgoing::packet::Packet;
use crate::sent_packets::SentItem;
use crate::wire::item::Item;

#[derive(Debug, Default)]
pub struct Idleness {
    /// How often the game has stopped or resumed, so it is idle while this is odd.
    changes: u32,
    /// For a client: whether the server may not know of the last change.
    unacknowledged: bool,
}

impl Idleness {
    fn is_idle(&self) -> bool {
        self.changes % 2 == 1
    }

    /// It rides in whatever the client sends, which is at least a keepalive each second.
    #[inline]
    pub fn write(&self, packet: &mut Packet<'_>) {
        if self.unacknowledged && packet.try_put(&Item::Idleness(self.changes)) {
            packet.add_item(SentItem::Idleness(self.changes));
        }
    }

    pub fn acknowledged(&mut self, changes: u32) {
        self.unacknowledged &= changes != self.changes;
    }
}

impl Connection {
    /// For a client.
    pub(crate) fn set_idle(&mut self, idle: bool) {
        if idle != self.idleness.is_idle() && self.is_welcomed() {
            self.idleness.changes += 1;
            self.idleness.unacknowledged = true;
        }
    }

    /// Each change takes from the player's share of the frame, as an unreliable message does.
    #[cold]
    pub(super) fn take_idleness(&mut self, changes: u32, cx: &mut Context<'_>) -> Taken {
        if self.side == Side::Client || !self.expects_data(cx) || changes <= self.idleness.changes {
            return Taken::All;
        }
        if cx.inbox_is_full() || cx.thread.memory.unreliable_quota == 0 {
            return Taken::Refused;
        }
        let quota = &mut cx.thread.memory.unreliable_quota;
        *quota = quota.saturating_sub(size_of::<Entry>());
        let was_idle = self.idleness.is_idle();
        self.idleness.changes = changes;
        if self.idleness.is_idle() != was_idle {
            cx.events.notice(self.player, Notice::Idle(!was_idle));
        }
        Taken::All
    }
}
