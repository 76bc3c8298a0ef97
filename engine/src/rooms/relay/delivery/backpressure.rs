//! What happens when a backlog is full: those who filled it wait, unless its member is not worth
//! waiting for and is closed. No reliable message is ever skipped for a member who stays.

use std::sync::Arc;
use std::time::Duration;

use drumfire_proto::time::Time;

use super::FanOut;
use super::backlog::{Backlog, CHANNELS};
use super::receivers::Receivers;
use crate::rooms::MemberId;
use crate::runtime::usage::Usage;
use crate::{Channel, PlayerId};

/// Nobody waits longer for a member who takes nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it is remembered that a sender had to wait, and that their waiting delayed others.
const RECENT: Duration = Duration::from_secs(10);

/// A member as the sender of reliable messages and commands.
#[derive(Debug)]
pub struct Source {
    pub id: MemberId,
    /// What waits of theirs in all backlogs.
    pub usage: Arc<Usage>,
    /// By [`CHANNELS`]: whether they have sent a message on it.
    pub has_used: [bool; 3],
    /// The full backlog that their next reliable message must wait for.
    waits_for: Option<(MemberId, Channel)>,
    /// Until when it is remembered that they had to wait.
    has_waited_until: Time,
    /// Until when it is remembered that they sent to a member who keeps up, while waiting for another.
    delays_others_until: Time,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Go,
    Wait,
    /// Close this receiver as too slow.
    Close(PlayerId),
}

impl Source {
    pub fn new(id: MemberId, usage: Arc<Usage>) -> Source {
        let (has_used, waits_for, has_waited_until, delays_others_until) = Default::default();
        Source { id, usage, has_used, waits_for, has_waited_until, delays_others_until }
    }

    pub fn must_wait(&self) -> bool {
        self.waits_for.is_some()
    }

    /// One who sends little is not slowed for what others have sent. Together, all such senders add
    /// at most half to a full backlog.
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
        now: Time,
    ) {
        if self.queued.is_empty() && now >= source.has_waited_until {
            return;
        }
        let limit = self.backlog_limit();
        let backlogs = self.direct.iter().chain(&self.queued).map(|index| {
            let receiver = &receivers[*index];
            (receiver.backlog.as_ref().map_or(0, |backlog| backlog.bytes(channel)), receiver.id)
        });
        if let Some((_, fullest)) = backlogs.clone().max().filter(|(bytes, _)| *bytes > limit)
            && source.holds_much(limit, receivers.len())
        {
            source.waits_for = Some((fullest, channel));
            source.has_waited_until = now + RECENT;
            self.shared.counts.sender_waits.add(1);
        }
        let mut others = backlogs.filter(|(_, id)| *id != source.id);
        if now < source.has_waited_until && others.any(|(bytes, _)| bytes <= limit / 8) {
            source.delays_others_until = now + RECENT;
        }
    }

    /// Whether a sender's next reliable message may be passed on.
    pub fn judge_wait(&self, source: &mut Source, receivers: &Receivers, now: Time) -> Verdict {
        let Some((id, channel)) = source.waits_for else { return Verdict::Go };
        let limit = self.backlog_limit();
        if let Some(receiver) = receivers.find(id)
            && let Some(backlog) = &receiver.backlog
            && backlog.bytes(channel) > limit
            && source.holds_much(limit, receivers.len())
        {
            // A transfer to slow members alone may take as long as it needs.
            let delays_others = now < source.delays_others_until;
            return match delays_others && backlog.progress.is_far_behind(backlog.bytes(channel)) {
                true => Verdict::Close(receiver.player),
                false => Verdict::Wait,
            };
        }
        source.waits_for = None;
        Verdict::Go
    }

    /// Whether a member must go though no sender waits for them. Those who have left cannot be made
    /// to wait, and neither can notices.
    pub(super) fn is_too_slow(&self, backlog: &Backlog, now: Time) -> bool {
        let bytes = CHANNELS.map(|channel| backlog.bytes(channel)).into_iter().max().unwrap_or(0);
        let is_short_of_memory = self.shared.usage.backlogs.get() > self.shared.backlog_memory();
        bytes > self.backlog_limit()
            && (backlog.progress.stalled_for(now) >= STALL_TIMEOUT
                || (is_short_of_memory && backlog.progress.is_far_behind(bytes)))
    }
}
