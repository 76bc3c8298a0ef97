//! The announcements that a player has not acknowledged. A datagram that carries any begins with
//! the oldest, so the receiver has them in order by remembering one number.

use std::collections::VecDeque;
use std::sync::Arc;

use super::packet::Packet;
use crate::sent_packets::SentItem;
use crate::time::Time;
use crate::wire::announcement::{Announcement, Topic};
use crate::wire::item::Item;

/// Past this many, the oldest text is given up, so a player who acknowledges nothing costs little.
const MAX_WAITING: usize = 16;

/// What a server tells its players.
#[derive(Clone, Debug)]
pub enum News {
    /// At most 255 bytes, which fit in a datagram of any size limit.
    Text(Arc<str>),
    /// With the time at which the players who remain are closed, if that is known.
    Draining(Option<Time>),
}

/// It takes a pointer's room while nothing waits.
#[derive(Debug, Default)]
pub struct Announcements(Option<Box<Unacknowledged>>);

#[derive(Debug, Default)]
struct Unacknowledged {
    list: VecDeque<(u32, News)>,
    /// The newest number in flight, or zero if the next datagram is to carry the list.
    in_flight: u32,
}

/// Adds to a list of numbered announcements, and keeps it within its bound.
pub fn enqueue<N>(list: &mut VecDeque<(N, News)>, number: N, news: News) {
    if list.len() >= MAX_WAITING {
        let text = list.iter().position(|(_, news)| matches!(news, News::Text(_)));
        list.remove(text.unwrap_or(0));
    }
    list.push_back((number, news));
}

impl Announcements {
    pub fn push(&mut self, number: u32, news: News) {
        let waiting = self.0.get_or_insert_default();
        enqueue(&mut waiting.list, number, news);
        waiting.in_flight = 0;
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.0.as_ref().is_some_and(|waiting| waiting.in_flight == 0)
    }

    /// Writes as many as fit with `spare` bytes left over.
    pub fn write(&mut self, packet: &mut Packet<'_>, spare: usize, now: Time) {
        let Some(waiting) = &mut self.0 else { return };
        let mut newest = None;
        for (number, news) in &waiting.list {
            let topic = match news {
                News::Text(text) => Topic::Text(text.as_bytes()),
                News::Draining(end) => Topic::Draining {
                    millis_left: end.map(|end| (end - now).as_millis().min(u32::MAX.into()) as u32),
                },
            };
            let before = packet.out.len();
            if !packet.try_put(&Item::Announcement(Announcement { number: *number, topic }))
                || packet.room() < spare
            {
                packet.out.truncate(before);
                break;
            }
            newest = Some(*number);
        }
        if let Some(newest) = newest {
            waiting.in_flight = newest;
            packet.add_item(SentItem::Announcements { newest });
        }
    }

    pub fn settle(&mut self, newest: u32, received: bool) {
        let Some(waiting) = &mut self.0 else { return };
        if received {
            waiting.list.retain(|(number, _)| *number > newest);
        }
        if waiting.in_flight <= newest {
            waiting.in_flight = 0;
        }
        self.0.take_if(|waiting| waiting.list.is_empty());
    }
}
