//! What happens when a backlog is full: those who filled it wait, unless its member is not worth
//! waiting for and is closed. No reliable message is ever skipped for a member who stays.

use std::sync::Arc;
use std::time::Duration;

use drumfire_core::{Channel, MemoryAccount, PlayerId};
use drumfire_proto::time::Time;

use super::FanOut;
use super::backlog::{self, Backlog, CHANNELS};
use super::receivers::Receivers;
use crate::MemberId;

/// Nobody waits longer for a member who takes nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it is remembered that a sender had to wait, and that their waiting delayed others.
const RECENT: Duration = Duration::from_secs(10);

/// A member as the sender of reliable messages and commands.
#[derive(Debug)]
pub struct Source {
    pub id: MemberId,
    /// What waits of theirs in all backlogs.
    pub usage: Arc<MemoryAccount>,
    /// By [`CHANNELS`]. They are kept apart, since an unreliable message reads none.
    flows: Box<[Flow; 3]>,
}

/// One sender's messages on one channel.
#[derive(Debug, Default)]
struct Flow {
    is_used: bool,
    /// The member whose full backlog the next message must wait for.
    waits_for: Option<MemberId>,
    /// The sender counts as having waited lately until this time.
    has_waited_until: Time,
    /// Until this time their waiting counts as a delay to others: they also send to a member who keeps up.
    delays_others_until: Time,
}

/// What a sender who waits is to their room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Host,
    Guest,
    /// Their connection is over, and the room has yet to be told.
    Gone,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Go,
    Wait,
    /// Close this receiver as too slow.
    Close(PlayerId),
}

impl Source {
    pub fn new(id: MemberId, usage: Arc<MemoryAccount>) -> Source {
        Source { id, usage, flows: Box::default() }
    }

    pub fn must_wait(&self, channel: Channel) -> bool {
        super::is_reliable(channel) && self.flows[backlog::index(channel)].waits_for.is_some()
    }

    pub(super) fn has_used(&self, channel: Channel) -> bool {
        self.flows[backlog::index(channel)].is_used
    }

    /// One who sends little is not slowed for what others have sent.
    fn holds_much(&self, limit: usize, members: usize) -> bool {
        self.usage.get() > limit / 2 / members
    }
}

impl FanOut {
    /// The bytes at which one channel's backlog is full. As the relay's memory fills, the limit falls
    /// to what is still free, so those who hold the most are full first. Each keeps a fair share.
    fn backlog_limit(&self) -> usize {
        let (shared, share) = (&self.shared, self.shared.backlog_memory());
        let fair = share / 2 / shared.usage.members_behind.get().max(1);
        share.saturating_sub(shared.usage.backlogs.get()).max(fair).min(shared.config.backlog)
    }

    /// Follows the sending of a message to `self.direct`, and its queueing for `self.queued`.
    pub(super) fn note_pressure(
        &self,
        source: &mut Source,
        receivers: &Receivers,
        channel: Channel,
    ) {
        let (now, index) = (self.now, backlog::index(channel));
        source.flows[index].is_used = true;
        if self.queued.is_empty() && now >= source.flows[index].has_waited_until {
            return;
        }
        let limit = self.backlog_limit();
        let holds_much = source.holds_much(limit, receivers.len());
        let flow = &mut source.flows[index];
        let backlogs = self.direct.iter().chain(&self.queued).map(|index| {
            let receiver = &receivers[*index];
            (receiver.backlog.as_ref().map_or(0, |backlog| backlog.bytes(channel)), receiver.id)
        });
        if let Some((_, fullest)) = backlogs.clone().max().filter(|(bytes, _)| *bytes > limit)
            && holds_much
        {
            flow.waits_for = Some(fullest);
            flow.has_waited_until = now + RECENT;
            self.shared.counts.sender_waits.add(1);
        }
        let mut others = backlogs.filter(|(_, id)| *id != source.id);
        if now < flow.has_waited_until && others.any(|(bytes, _)| bytes <= limit / 8) {
            flow.delays_others_until = now + RECENT;
        }
    }

    /// Whether a sender's next message on a channel may be passed on.
    pub fn judge_wait(
        &self,
        (source, standing): (&mut Source, Standing),
        receivers: &Receivers,
        channel: Channel,
    ) -> Verdict {
        let limit = match standing {
            // The room waits to hear that they have left, and their messages take memory either way.
            // But without any limit, a sender could fill a backlog by joining again and again.
            Standing::Gone => self.shared.config.backlog * 3 / 2,
            _ => self.backlog_limit(),
        };
        let holds_much = source.holds_much(limit, receivers.len());
        let flow = &mut source.flows[backlog::index(channel)];
        if let Some(receiver) = flow.waits_for.and_then(|id| receivers.find(id))
            && let Some(backlog) = &receiver.backlog
            && backlog.bytes(channel) > limit
            && holds_much
        {
            // A transfer to slow members alone may take as long as it needs. And a guest who has
            // filled a backlog by themselves must not be able to remove its member in that way.
            let may_close = self.now < flow.delays_others_until
                && (standing == Standing::Host || source.usage.get() <= limit / 2);
            return match may_close && backlog.progress.is_far_behind(backlog.bytes(channel)) {
                true => Verdict::Close(receiver.player),
                false => Verdict::Wait,
            };
        }
        flow.waits_for = None;
        Verdict::Go
    }

    /// Whether a member must go though no sender waits for them. Notices cannot be made to wait, and
    /// what senders have left behind takes memory while it does.
    pub(super) fn is_too_slow(&self, backlog: &Backlog, now: Time) -> bool {
        let bytes = CHANNELS.map(|channel| backlog.bytes(channel)).into_iter().max().unwrap_or(0);
        let held = self.shared.usage.backlogs.get() + self.shared.usage.inbound.get();
        let is_short_of_memory = held > self.shared.backlog_memory();
        bytes > self.backlog_limit()
            && (backlog.progress.stalled_for(now) >= STALL_TIMEOUT
                || (is_short_of_memory && backlog.progress.is_far_behind(bytes)))
    }
}
