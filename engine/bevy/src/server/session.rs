//! What the server keeps for one client: the messages that wait in each direction, and how far the
//! client is on its way out.

use std::collections::VecDeque;
use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::prelude::ServerMessages;
use bytes::Bytes;
use drumfire::{Frame, PlayerId, Reason, Sender};

use crate::channels::{Received, Routes};
use crate::code::Close;
use crate::limits::{Limits, MESSAGE_OVERHEAD};
use crate::meter::Meter;
use crate::outbox::Outbox;

/// Replicon holds events back until its next tick, so a close waits for that. A game that ticks by
/// hand may have none soon.
pub const MAX_TICK_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Session {
    player: PlayerId,
    pub entity: Entity,
    pub meter: Meter,
    phase: Phase,
    outbox: Outbox,
    /// Reliable messages that replicon has not had yet, and their bytes.
    inbox: VecDeque<(usize, Bytes)>,
    inbox_bytes: usize,
    unreliable_this_frame: usize,
    paused: bool,
}

/// Each `Duration` is the time spent in the phase.
#[derive(Debug)]
enum Phase {
    Open,
    /// The game has asked for a close, and replicon's next tick is awaited.
    Dismissed(Close, Duration),
    /// The entity is gone, and the backlog is going to the engine.
    Flushing(Close, Duration),
    /// The connection is over. The entity stays until replicon has read its last messages.
    Ended(Reason),
    Finished,
}

impl Session {
    pub fn new(player: PlayerId, entity: Entity) -> Session {
        Session {
            player,
            entity,
            meter: Meter::default(),
            phase: Phase::Open,
            outbox: Outbox::default(),
            inbox: VecDeque::new(),
            inbox_bytes: 0,
            unreliable_this_frame: 0,
            paused: false,
        }
    }

    /// The bytes that wait, in both directions.
    pub fn backlog(&self) -> usize {
        self.outbox.backlog() + self.inbox_bytes
    }

    pub fn has_unsent(&self) -> bool {
        self.outbox.backlog() > 0
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Finished)
    }

    /// Returns whether the message was dropped as one too many.
    pub fn receive(
        &mut self,
        message: Received,
        frame: &Frame,
        to: &mut ServerMessages,
        limits: &Limits,
    ) -> bool {
        let Phase::Open = self.phase else { return false };
        self.meter.received += message.data.len();
        if message.reliable {
            self.inbox_bytes += message.data.len() + MESSAGE_OVERHEAD;
            self.inbox.push_back((message.id, message.keep(frame)));
        } else if self.unreliable_this_frame < limits.messages_per_frame {
            self.unreliable_this_frame += 1;
            to.insert_received(self.entity, message.id, message.keep(frame));
        } else {
            return true;
        }
        false
    }

    /// Gives replicon a frame's share of the reliable messages, and pauses a client who has more.
    pub fn hand_over(&mut self, sender: &mut Sender, to: &mut ServerMessages, limits: &Limits) {
        for (id, data) in self.inbox.drain(..limits.messages_per_frame.min(self.inbox.len())) {
            self.inbox_bytes -= data.len() + MESSAGE_OVERHEAD;
            to.insert_received(self.entity, id, data);
        }
        self.unreliable_this_frame = 0;
        match (self.paused, self.inbox.is_empty()) {
            (false, false) => sender.pause(self.player),
            (true, true) => {
                sender.resume(self.player);
                self.inbox.shrink_to_fit();
            }
            _ => return,
        }
        self.paused = !self.paused;
    }

    /// Gives the engine what it now has room for.
    pub fn begin_sending(&mut self, sender: &mut Sender) {
        if let Err(close) = self.outbox.begin_frame(&mut (&mut *sender, self.player)) {
            self.abort(sender, &close);
        }
    }

    pub fn send(&mut self, sender: &mut Sender, routes: &Routes, id: usize, data: Bytes) {
        let (Phase::Open | Phase::Dismissed(..)) = self.phase else { return };
        self.meter.sent += data.len();
        if let Err(close) = self.outbox.send(&mut (&mut *sender, self.player), routes, id, data) {
            self.abort(sender, &close);
        }
    }

    /// Begins a close that delivers what the game has sent. The client is heard no more.
    pub fn dismiss(&mut self, close: Close) {
        if let Phase::Open = self.phase {
            self.phase = Phase::Dismissed(close, Duration::ZERO);
        }
        self.inbox = VecDeque::new();
        self.inbox_bytes = 0;
    }

    /// Closes at once, and lets go of all that waits.
    pub fn abort(&mut self, sender: &mut Sender, close: &Close) {
        if let Phase::Open | Phase::Dismissed(..) | Phase::Flushing(..) = self.phase {
            log::warn!("dropping player {}: {}", self.player, close.reason());
            sender.abort(self.player, close.code, &close.text);
        }
        self.inbox = VecDeque::new();
        self.inbox_bytes = 0;
        self.end(close.reason());
    }

    /// The connection is over. A reason that the game gave earlier stands.
    pub fn end(&mut self, reason: Reason) {
        self.outbox = Outbox::default();
        self.phase = match &self.phase {
            Phase::Open => Phase::Ended(reason),
            Phase::Dismissed(close, _) => Phase::Ended(close.reason()),
            Phase::Flushing(..) => Phase::Finished,
            Phase::Ended(_) | Phase::Finished => return,
        };
    }

    /// Before a frame's poll: returns why the client left, if their entity is to go now.
    pub fn take_ending(&mut self) -> Option<Reason> {
        let Phase::Ended(reason) = &self.phase else { return None };
        let reason = self.inbox.is_empty().then(|| reason.clone())?;
        self.phase = Phase::Finished;
        Some(reason)
    }

    /// After a frame's sends: moves a close on, and returns its reason if the entity is to go now.
    pub fn advance_close(
        &mut self,
        sender: &mut Sender,
        ticked: bool,
        delta: Duration,
        limits: &Limits,
    ) -> Option<Reason> {
        let mut left = None;
        if let Phase::Dismissed(close, waited) = &mut self.phase {
            *waited += delta;
            if ticked || *waited > MAX_TICK_WAIT {
                left = Some(close.reason());
                self.phase = Phase::Flushing(close.clone(), Duration::ZERO);
            }
        }
        if let Phase::Flushing(close, waited) = &mut self.phase {
            *waited += delta;
            if self.outbox.backlog() == 0 {
                sender.close(self.player, close.code, &close.text);
                self.phase = Phase::Finished;
            } else if *waited > limits.linger {
                let close = close.clone();
                self.abort(sender, &close);
            }
        }
        left
    }
}
