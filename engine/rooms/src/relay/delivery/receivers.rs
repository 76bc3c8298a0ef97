//! A room's connected members, and which of them a message is for.

use std::ops::{Deref, DerefMut};

use drumfire_core::PlayerId;
use drumfire_proto::rooms::format::Audience;

use super::backlog::Backlog;
use crate::{MemberId, To};

/// By rising id: all that passing on a message reads.
#[derive(Debug, Default)]
pub struct Receivers(Vec<Receiver>);

#[derive(Debug)]
pub struct Receiver {
    pub id: MemberId,
    pub player: PlayerId,
    /// Whether their game has stopped polling.
    pub is_idle: bool,
    pub lacks: Lacking,
    pub backlog: Option<Box<Backlog>>,
    /// A bit for each group that they subscribe to. It is kept apart, so that two receivers fit in a
    /// cache line.
    groups: Option<Box<[u64; 4]>>,
}

/// How much of the state that a member joined has yet to reach them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lacking {
    Nothing,
    /// No more than a first round trip carries.
    Little,
    Much,
}

#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    pub from: MemberId,
    /// The host is named by their id.
    pub to: Audience<'a>,
}

impl Selection<'_> {
    pub fn all_but(from: MemberId) -> Selection<'static> {
        Selection { from, to: Audience::To(To::Others) }
    }

    pub fn only(member: MemberId) -> Selection<'static> {
        Selection { from: member, to: Audience::To(To::Member(member)) }
    }

    fn includes(&self, receiver: &Receiver) -> bool {
        match self.to {
            Audience::To(To::Others) => receiver.id != self.from,
            Audience::To(To::Group(group)) => {
                let word = receiver.groups.as_ref().map_or(0, |bits| bits[usize::from(group / 64)]);
                receiver.id != self.from && word >> (group % 64) & 1 == 1
            }
            Audience::To(to) => to == To::Member(receiver.id),
            Audience::List(ids) => ids.contains(receiver.id),
        }
    }
}

impl Receivers {
    pub fn insert(&mut self, id: MemberId, player: PlayerId, is_idle: bool, lacks: Lacking) {
        let index = self.partition_point(|receiver| receiver.id < id);
        let receiver = Receiver { id, player, is_idle, lacks, backlog: None, groups: None };
        self.0.insert(index, receiver);
    }

    pub fn remove(&mut self, id: MemberId) {
        self.0.retain(|receiver| receiver.id != id);
    }

    fn position(&self, id: MemberId) -> Option<usize> {
        self.binary_search_by_key(&id, |receiver| receiver.id).ok()
    }

    /// `None` for a member who is away or gone.
    pub fn find(&self, id: MemberId) -> Option<&Receiver> {
        self.position(id).map(|index| &self.0[index])
    }

    pub fn find_mut(&mut self, id: MemberId) -> Option<&mut Receiver> {
        self.position(id).map(|index| &mut self.0[index])
    }

    pub fn subscribe(&mut self, id: MemberId, group: u8, subscribes: bool) {
        let Some(receiver) = self.find_mut(id) else { return };
        let groups = receiver.groups.get_or_insert_default();
        let (word, bit) = (&mut groups[usize::from(group / 64)], group % 64);
        *word = *word & !(1 << bit) | u64::from(subscribes) << bit;
    }

    /// The indices of those who are meant.
    #[inline]
    pub fn select(&self, selection: Selection<'_>) -> impl Iterator<Item = usize> {
        let candidates = match selection.to {
            Audience::To(To::Member(id)) => self.position(id).map_or(0..0, |at| at..at + 1),
            _ => 0..self.len(),
        };
        candidates.filter(move |index| selection.includes(&self[*index]))
    }

    /// How many deliveries that costs. Picking some members out of all costs a little too.
    pub fn cost(&self, selection: Selection<'_>) -> usize {
        match selection.to {
            Audience::To(To::Others) => self.len(),
            Audience::To(To::Member(_)) => 1,
            _ => 1 + self.select(selection).count() + self.len() / 16,
        }
    }
}

impl Deref for Receivers {
    type Target = [Receiver];

    fn deref(&self) -> &[Receiver] {
        &self.0
    }
}

impl DerefMut for Receivers {
    fn deref_mut(&mut self) -> &mut [Receiver] {
        &mut self.0
    }
}
