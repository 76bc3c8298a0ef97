//! The work that has had to wait, on a relay worker's thread: senders' inbound messages and
//! receivers' backlogs. The members take turns, a slice of work at a time and only while the shards
//! keep up, so that other rooms never wait behind much of it.

use std::time::Duration;

use drumfire_core::{Channel, PlayerId};
use drumfire_proto::fairness::ByteQueue;
use drumfire_proto::time::Time;

use super::super::delivery::{CHANNELS, Standing, Verdict, is_reliable};
use super::Worker;
use crate::Dismissal;

/// The [`work`](super::super::work::work) of one flush, about a millisecond of a shard's time,
/// and of one flow's turn.
const SLICE_WORK: usize = 8192;
const TURN_WORK: usize = 1024;
/// A slice goes this often even if the shards never catch up.
const SLICE_INTERVAL: Duration = Duration::from_millis(20);
/// How soon the next slice is tried: while there is work, and while it all waits for links.
const BUSY_WAIT: Duration = Duration::from_micros(500);
const BLOCKED_WAIT: Duration = Duration::from_millis(10);
/// A sender with so much inbound is paused even before they have had a turn.
const PAUSE_BYTES: usize = 512 << 10;
/// An unreliable message is dropped once it has waited so long, or has so much behind it.
const UNRELIABLE_EXPIRY: Duration = Duration::from_millis(100);
const UNRELIABLE_BYTES: usize = 1 << 20;

/// A sender has one for each reliable channel, so that a wait on one delays no other, and one for
/// all the rest.
pub type Flow = (PlayerId, Channel);

#[inline]
pub fn flow(player: PlayerId, channel: Channel) -> Flow {
    (player, if is_reliable(channel) { channel } else { Channel::UNRELIABLE })
}

#[derive(Debug)]
pub struct Held {
    pub channel: Channel,
    /// A message or a command, as it came. A copy, since a slice would keep its whole frame alive.
    pub data: Box<[u8]>,
    pub since: Time,
}

impl Worker {
    /// A sender's flows that have had to wait, with their bytes.
    pub(super) fn inbound_of(&self, player: PlayerId) -> impl Iterator<Item = (Flow, usize)> {
        let flows =
            [Channel::UNRELIABLE].into_iter().chain(CHANNELS).map(move |channel| (player, channel));
        flows.filter_map(|flow| Some((flow, self.inbound.get(flow)?.bytes())))
    }

    pub(super) fn discard_inbound(&mut self, player: PlayerId) {
        for (flow, _) in Vec::from_iter(self.inbound_of(player)) {
            self.inbound.update(flow, std::mem::take);
        }
    }

    pub(super) fn holds_messages(&self) -> bool {
        !self.inbound.is_empty() || !self.fan_out.behind.is_empty()
    }

    pub(super) fn until_next_turn(&self, now: Time) -> Option<Duration> {
        let senders = if self.is_blocked { BLOCKED_WAIT } else { BUSY_WAIT };
        let receivers = (self.fan_out.next_drain - now).max(BUSY_WAIT);
        let senders = (!self.inbound.is_empty()).then_some(senders);
        senders.into_iter().chain((!self.fan_out.behind.is_empty()).then_some(receivers)).min()
    }

    /// Gives what waits one slice of work, pauses or resumes senders, and flushes.
    pub(super) fn pass_on_held(&mut self) {
        let now = self.shared.now();
        self.fan_out.now = now;
        self.run_timers();
        if self.holds_messages() {
            let is_last = self.may_finish();
            let is_due = is_last || now >= self.next_slice || !self.fan_out.sender.is_behind();
            if is_due {
                self.next_slice = now + SLICE_INTERVAL;
                self.read_inbound(if is_last { usize::MAX } else { SLICE_WORK });
            }
            self.settle_inbound(is_due);
            if is_last || (is_due && now >= self.fan_out.next_drain) {
                self.drain_backlogs(if is_last { usize::MAX } else { SLICE_WORK });
            }
            self.members_behind.set(self.fan_out.behind.len());
        }
        self.fan_out.sender.flush();
    }

    fn drain_backlogs(&mut self, mut budget: usize) {
        let (now, turn) = (self.fan_out.now, budget / (SLICE_WORK / TURN_WORK));
        self.fan_out.next_drain = now + BLOCKED_WAIT;
        for _ in 0..self.fan_out.behind.len() {
            let Some(player) = self.fan_out.behind.pop_front() else { break };
            let Some(member) = self.members.get(&player) else { continue };
            let room = self.rooms.get_mut(&member.room).expect("a room stays while it has members");
            let receiver = room.receivers.find_mut(member.source.id).expect("they have entered");
            let work = match self.fan_out.drain(receiver, &room.store, turn) {
                Ok(work) => work,
                Err(cause) => {
                    self.dismiss(player, cause);
                    continue;
                }
            };
            self.fan_out.behind.extend(receiver.backlog.is_some().then_some(player));
            budget = budget.saturating_sub(work);
            if work >= turn || budget == 0 {
                self.fan_out.next_drain = now;
            }
            if budget == 0 {
                break;
            }
        }
    }

    fn read_inbound(&mut self, mut budget: usize) {
        let mut idle_turns = 0;
        while budget > 0 && idle_turns < self.inbound.len() {
            let flow = self.inbound.next_turn().expect("there are flows");
            let mut work = 0;
            while work < TURN_WORK
                && let Some(held) = self.next_held(flow)
            {
                work += self.receive_held(flow.0, &held);
            }
            budget = budget.saturating_sub(work);
            idle_turns = if work == 0 { idle_turns + 1 } else { 0 };
        }
        self.is_blocked = budget > 0;
    }

    fn next_held(&mut self, flow @ (player, channel): Flow) -> Option<Held> {
        self.inbound.get(flow).filter(|queue| !queue.is_empty())?;
        let member = self.members.get_mut(&player).filter(|member| member.admission.is_none())?;
        // A relay that ends passes on all that it has confirmed, without waiting.
        if member.source.must_wait(channel) && self.shared.finish_by.get().is_none() {
            let room = &self.rooms[&member.room];
            let standing = match member.ending {
                Some(_) => Standing::Gone,
                None if room.host == member.source.id => Standing::Host,
                None => Standing::Guest,
            };
            match self.fan_out.judge_wait((&mut member.source, standing), &room.receivers, channel)
            {
                Verdict::Go => {}
                Verdict::Wait => return None,
                Verdict::Close(receiver) => {
                    self.dismiss(receiver, Dismissal::TooSlow);
                    return None;
                }
            }
        }
        self.inbound.update(flow, ByteQueue::pop)
    }

    /// Drops what has expired, pauses the channels on which reliable messages still wait after a turn,
    /// and lets go of senders who have nothing left.
    fn settle_inbound(&mut self, had_turn: bool) {
        let now = self.fan_out.now;
        for _ in 0..self.inbound.len() {
            let flow @ (player, channel) = self.inbound.next_turn().expect("there are flows");
            if !is_reliable(channel) {
                let shed = self.inbound.update(flow, |queue| expire(queue, now));
                self.shared.monitor.count_shed(shed);
            } else if self.inbound.get(flow).is_some_and(|queue| !queue.is_empty())
                && (had_turn
                    || self.inbound_of(player).map(|(_, bytes)| bytes).sum::<usize>() > PAUSE_BYTES)
                && self.paused.insert(flow)
            {
                self.fan_out.sender.set_channel_paused(player, channel, true);
            }
        }
        for flow @ (player, channel) in self.inbound.remove_empty() {
            if self.paused.remove(&flow) {
                self.fan_out.sender.set_channel_paused(player, channel, false);
            }
            self.leave_if_done(player);
        }
        self.inbound_memory.set(self.inbound.bytes());
    }
}

/// Drops the oldest unreliable messages as far as needed, and returns how many.
fn expire(queue: &mut ByteQueue<Held>, now: Time) -> u64 {
    let drop_oldest = || {
        let is_over = queue.bytes() > UNRELIABLE_BYTES;
        queue.pop_if(|oldest| is_over || now - oldest.since > UNRELIABLE_EXPIRY)
    };
    std::iter::from_fn(drop_oldest).count() as u64
}
