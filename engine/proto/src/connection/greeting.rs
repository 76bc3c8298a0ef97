//! The first exchange behind encryption: the client's join data, the game's vetting, and the
//! server's welcome. Each is the one message of its direction on the greeting channel.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{Connection, Side};
use crate::ack_tracker::Taken;
use crate::channel::Channel;
use crate::context::Context;
use crate::credentials::ticket::Ticket;
use crate::event_batch::{Entry, EventBatch, Notice};
use crate::outgoing::{MessageRef, Outgoing};
use crate::player::{Join, SlotStatus};
use crate::reason::{Reason, Refusal, Violation};
use crate::time::Time;
use crate::wire::bytes::{Reader, sized_len};
use crate::wire::header::Urgency;
use crate::wire::item::Segment;

#[derive(Debug, Default)]
pub struct Greeting {
    ticket: Option<Ticket>,
    slot_status: SlotStatus,
    received: Vec<u8>,
    /// Set while the game is vetting.
    join: Option<Arc<Join>>,
    deadline: Time,
    receipts: EventBatch,
}

impl Greeting {
    pub fn new(ticket: Option<Ticket>, deadline: Time) -> Greeting {
        Greeting { ticket, deadline, ..Greeting::default() }
    }

    pub fn postpone(&mut self, delay: Duration) {
        self.deadline += delay;
    }

    /// Why to end the connection, if the greeting has taken too long.
    pub fn overdue(&self, now: Time) -> Option<Reason> {
        let reason =
            || if self.join.is_some() { Reason::Refused(Refusal::Busy) } else { Reason::Stalled };
        (now >= self.deadline).then(reason)
    }
}

impl Connection {
    /// Sends this side's greeting.
    pub fn greet(&mut self, data: &Bytes, cx: &mut Context<'_>) {
        let (channel, range) = (Channel::GREETING, 0..data.len());
        self.outgoing.push(
            &MessageRef { channel, key: 0, receipt: None, buffer: data, range, packed: 0 },
            cx,
        );
        // An early RTT sample makes every timer right from the start.
        self.ping = Urgency::Prompt;
    }

    /// For a server, before the greeting is read.
    pub fn set_slot_status(&mut self, slot_status: SlotStatus) {
        self.greeting.iter_mut().for_each(|greeting| greeting.slot_status = slot_status.clone());
    }

    /// Whether the game has been told of the join, and may still answer.
    pub fn is_being_vetted(&self) -> bool {
        !self.is_closing() && self.greeting.as_ref().is_some_and(|greeting| greeting.join.is_some())
    }

    /// Why the server takes no newcomer in place of a player who is being vetted.
    pub fn refusal(&self) -> Option<Refusal> {
        self.greeting.as_ref()?.slot_status.refusal
    }

    /// Lets in a player whom the game has vetted. Does nothing for any other.
    pub fn accept(&mut self, cx: &mut Context<'_>) {
        let join = self.greeting.as_ref().and_then(|greeting| greeting.join.clone());
        if let Some(join) = join.filter(|_| !self.is_closing()) {
            self.welcome(join, cx);
        }
    }

    fn welcome(&mut self, join: Arc<Join>, cx: &mut Context<'_>) {
        cx.events.notice(self.player, Notice::Connected(join));
        for entry in self.greeting.take().into_iter().flat_map(|it| it.receipts.entries) {
            if let Entry::Notice(player, receipt) = entry {
                cx.events.notice(player, receipt);
            }
        }
        if self.side == Side::Server {
            self.greet(&Bytes::new(), cx);
        }
    }

    /// For whatever may give up a message: the game hears of no receipt until it has let the player in.
    #[inline]
    pub(super) fn with_outgoing(
        &mut self,
        cx: &mut Context<'_>,
        act: impl FnOnce(&mut Outgoing, &mut Context<'_>),
    ) {
        let events =
            self.greeting.as_mut().map_or(&mut *cx.events, |greeting| &mut greeting.receipts);
        act(&mut self.outgoing, &mut Context { events, thread: cx.thread, ..*cx });
    }

    /// Whether the game's data may be taken in. Data from the server that overtakes its welcome
    /// stands for the welcome.
    #[inline]
    pub(super) fn expects_data(&mut self, cx: &mut Context<'_>) -> bool {
        if self.greeting.is_some() && self.side == Side::Client && !self.is_closing() {
            let (address, slot_status) = (self.path.route.address(), SlotStatus::default());
            let join = Join { address, data: Vec::new(), ticket: None, slot_status };
            self.welcome(Arc::new(join), cx);
        }
        self.greeting.is_none() && self.listens
    }

    pub(super) fn take_greeting(
        &mut self,
        segment: Segment<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Taken, Violation> {
        if self.side == Side::Client {
            self.expects_data(cx);
        }
        let closing = self.is_closing();
        let Some(greeting) =
            self.greeting.as_mut().filter(|greeting| greeting.join.is_none() && !closing)
        else {
            return Ok(Taken::All);
        };
        if segment.offset != greeting.received.len() as u64 {
            let early = segment.offset > greeting.received.len() as u64;
            return Ok(if early { Taken::Refused } else { Taken::All });
        }
        greeting.received.extend_from_slice(segment.data);
        if greeting.received.len() > sized_len(Join::MAX_DATA) {
            return Err(Violation);
        }
        if let Some(data) = Reader(&greeting.received).sized() {
            let (address, ticket) = (self.path.route.address(), greeting.ticket.take());
            let slot_status = greeting.slot_status.clone();
            let join = Arc::new(Join { address, data: data.to_vec(), ticket, slot_status });
            if cx.protocol.vet_joins {
                cx.events.notice(self.player, Notice::Joining(join.clone()));
                greeting.join = Some(join);
            } else {
                self.welcome(join, cx);
            }
        }
        Ok(Taken::All)
    }
}
