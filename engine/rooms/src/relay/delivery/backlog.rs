//! All that waits for one member, and the order in which it may go. Only a member whose link is
//! full, or who has just joined, has a backlog.

use std::collections::VecDeque;
use std::sync::Arc;

use drumfire_core::{Channel, Message};
use drumfire_proto::time::Time;

use super::super::store::{Name, Record, Snapshot, Store};
use super::item::{Item, Kind};
use super::progress::Progress;
use super::queue::ChannelBacklog;
use crate::MemberId;

/// In the order of service.
pub const CHANNELS: [Channel; 3] = [Channel::ORDERED, Channel::RELIABLE, Channel::LATEST];

/// Other traffic may share a newcomer's link once no more of their state than this is on its way.
const NEARLY_LOADED: usize = 8 << 10;

/// The tag of the receipt which shows that a newcomer has the whole state. Fences have higher ones.
pub const STATE_RECEIPT: u64 = 0;

#[derive(Debug, Default)]
pub struct Backlog {
    /// Until the member has been sent the room's state, nothing else goes.
    loading: Option<Loading>,
    /// By [`CHANNELS`].
    queues: [ChannelBacklog; 3],
    /// The members whose `Joined` is still queued, by rising id.
    unannounced: VecDeque<MemberId>,
    /// The fences that have no receipt yet.
    fences: Vec<u64>,
    pub progress: Progress,
}

#[derive(Debug)]
struct Loading {
    /// The welcome, and then the entries of the snapshot that have left the store since.
    queue: ChannelBacklog,
    snapshot: Snapshot,
    /// How many of the welcome and the entries have yet to be sent.
    unsent: usize,
}

impl Backlog {
    pub fn new(now: Time) -> Backlog {
        Backlog { progress: Progress::new(now), ..Backlog::default() }
    }

    pub fn load(&mut self, welcome: Arc<Item>, store: &Store, now: Time) {
        let mut queue = ChannelBacklog::default();
        queue.push(welcome, now);
        self.loading = Some(Loading { queue, snapshot: store.snapshot(), unsent: 1 + store.len() });
    }

    /// Whether the member has yet to be sent this entry as part of the state that they joined.
    pub fn lacks(&self, name: &Name, record: &Record) -> bool {
        self.loading.as_ref().is_some_and(|loading| loading.snapshot.has_unread(name, record))
    }

    /// Keeps an entry that the member [`lacks`](Self::lacks), and that the store has given up.
    pub fn keep(&mut self, entry: Arc<Item>, now: Time) {
        self.loading.iter_mut().for_each(|loading| loading.queue.push(entry.clone(), now));
    }

    pub fn push(&mut self, item: Arc<Item>, now: Time) {
        if let Kind::Joined(member) = item.kind {
            self.unannounced.push_back(member);
        }
        self.queues[index(item.channel)].push(item, now);
    }

    /// The position after a sender's last message on a channel, or 0 if none waits.
    pub fn end_of(&self, sender: MemberId, channel: Channel) -> usize {
        self.queues[index(channel)].end_of(sender)
    }

    pub fn insert_fence(&mut self, position: usize, fence: Arc<Item>) {
        let Kind::Fence(tag) = fence.kind else { unreachable!("only a fence jumps the queue") };
        self.fences.push(tag);
        self.queues[index(fence.channel)].insert(position, fence);
    }

    pub fn pass_fence(&mut self, tag: u64) {
        self.fences.retain(|fence| *fence != tag);
    }

    /// Whether the member has been told of this sender. Until then their messages would only pile up
    /// in the client, and take the link from the notices that they wait for.
    pub fn knows(&self, sender: MemberId) -> bool {
        self.loading.is_none() && is_announced(&self.unannounced, sender)
    }

    pub fn bytes(&self, channel: Channel) -> usize {
        let loading = self.loading.as_ref().filter(|_| channel == Channel::ORDERED);
        self.queues[index(channel)].bytes() + loading.map_or(0, |loading| loading.queue.bytes())
    }

    pub fn holds_data(&self) -> bool {
        self.loading.is_some() || self.queues.iter().any(|queue| !queue.is_empty())
    }

    pub fn is_needed(&self) -> bool {
        self.holds_data() || !self.fences.is_empty()
    }

    pub fn take_superseded(&mut self) -> u64 {
        self.queues.iter_mut().map(|queue| std::mem::take(&mut queue.superseded)).sum()
    }

    /// Offers each channel's next messages, until `send` declines one or none may go yet. The engine
    /// still holds `in_flight` bytes of what it was offered before.
    pub fn drain(
        &mut self,
        store: &Store,
        (in_flight, now): (usize, Time),
        mut send: impl FnMut(Message<'_>) -> bool,
    ) {
        if let Some(Loading { queue, snapshot, unsent }) = &mut self.loading {
            let mut send = |message: Message<'_>| {
                let is_sent =
                    send(if *unsent == 1 { message.receipt(STATE_RECEIPT) } else { message });
                if is_sent {
                    *unsent -= 1;
                }
                is_sent
            };
            queue.pop_while(now, |item| send(item.message()));
            let send_entry = |notice: &_| send(Message::shared(Channel::ORDERED, notice));
            if !queue.is_empty() || !store.read(snapshot, send_entry) || in_flight > NEARLY_LOADED {
                return;
            }
            self.loading = None;
        }
        let Backlog { queues, unannounced, fences, .. } = self;
        for queue in queues {
            queue.pop_while(now, |item| {
                let may_go = match item.kind {
                    Kind::Message { from } => is_announced(unannounced, from),
                    Kind::Departure { fence } => fences.iter().all(|tag| *tag > fence),
                    _ => true,
                };
                let is_sent = may_go && send(item.message());
                if is_sent && matches!(item.kind, Kind::Joined(_)) {
                    unannounced.pop_front();
                }
                is_sent
            });
        }
    }
}

fn is_announced(unannounced: &VecDeque<MemberId>, member: MemberId) -> bool {
    unannounced.front().is_none_or(|first| member < *first)
}

pub fn index(channel: Channel) -> usize {
    CHANNELS.iter().position(|own| *own == channel).expect("only reliable messages are queued")
}
