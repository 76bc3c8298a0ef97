//! The game's own data for each player of an inbox, kept in step with its events.

use std::collections::{BTreeMap, btree_map};
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drumfire_proto::{Event, Join, PlayerId};
use parking_lot::Mutex;

use crate::environment::Environment;

/// Data that no inbox has claimed for so long belongs to a player whose new inbox was dropped.
const UNCLAIMED: Duration = Duration::from_secs(600);

/// A `T` for each player, from their `Connected` to their `Disconnected`. Show it every event of one
/// inbox. It reads as a map, in the order of the ids.
///
/// ```no_run
/// use drumfire::{Config, Event, PlayerData, Server};
///
/// let mut server = Server::bind("[::]:7777", Config::default())?;
/// let mut scores = PlayerData::<u32>::new();
/// for event in &server.poll()? {
///     match (event, scores.follow(event)) {
///         (Event::Message { .. }, Some(score)) => *score += 1,
///         (Event::Disconnected { player, .. }, Some(score)) => println!("{player} had {score}"),
///         _ => {}
///     }
/// }
/// # Ok::<(), drumfire::Error>(())
/// ```
#[derive(Debug)]
pub struct PlayerData<T> {
    present: BTreeMap<PlayerId, T>,
    /// That of the player whom the last event took away.
    departed: Option<T>,
    /// Shared with its siblings.
    in_transit: Arc<Mutex<BTreeMap<PlayerId, (T, Instant)>>>,
}

impl<T> PlayerData<T> {
    /// With no players.
    pub fn new() -> PlayerData<T> {
        PlayerData { present: BTreeMap::new(), departed: None, in_transit: Arc::default() }
    }

    /// An empty one for another inbox. A player who is [moved](crate::Sender::move_to) between the
    /// inboxes of siblings takes their data along.
    pub fn sibling(&self) -> PlayerData<T> {
        PlayerData { in_transit: self.in_transit.clone(), ..PlayerData::new() }
    }

    /// [`follow_with`](Self::follow_with), where each player starts with the default.
    pub fn follow(&mut self, event: Event<'_>) -> Option<&mut T>
    where
        T: Default,
    {
        self.follow_with(event, |_| T::default())
    }

    /// Adds or removes the event's player as it says, and returns their data: at `Disconnected`, for
    /// the last time. There is none at `Joining`, nor at a `Left` that hands it to a sibling.
    ///
    /// `new` makes a player's data from their `Join`, or from `None` if they have `Entered` without any.
    pub fn follow_with(
        &mut self,
        event: Event<'_>,
        new: impl FnOnce(Option<&Join>) -> T,
    ) -> Option<&mut T> {
        self.departed = None;
        match event {
            Event::Connected { player, join, .. } => {
                Some(self.present.entry(player).or_insert_with(|| new(Some(join))))
            }
            Event::Entered { player, .. } => {
                let brought = self.in_transit.lock().remove(&player).map(|(data, _)| data);
                let data = || brought.unwrap_or_else(|| new(None));
                Some(self.present.entry(player).or_insert_with(data))
            }
            Event::Left { player, .. } if Arc::strong_count(&self.in_transit) > 1 => {
                let (data, now) = (self.present.remove(&player)?, Environment::current().now());
                let mut in_transit = self.in_transit.lock();
                if in_transit.len().is_power_of_two() {
                    in_transit.retain(|_, (_, since)| now - *since < UNCLAIMED);
                }
                in_transit.insert(player, (data, now));
                None
            }
            Event::Left { player, .. } | Event::Disconnected { player, .. } => {
                self.departed = self.present.remove(&player);
                self.departed.as_mut()
            }
            Event::Message { player, .. }
            | Event::Receipt { player, .. }
            | Event::Idle { player, .. }
            | Event::ReceivingStopped { player, .. }
            | Event::Writable { player, .. } => self.present.get_mut(&player),
            _ => None,
        }
    }

    /// Takes the data of the player whom the last event removed, to keep it.
    pub fn take_departed(&mut self) -> Option<T> {
        self.departed.take()
    }

    /// A player's data, to change.
    pub fn get_mut(&mut self, player: &PlayerId) -> Option<&mut T> {
        self.present.get_mut(player)
    }

    /// Every player's data, to change.
    pub fn iter_mut(&mut self) -> btree_map::IterMut<'_, PlayerId, T> {
        self.present.iter_mut()
    }
}

impl<T> Default for PlayerData<T> {
    fn default() -> PlayerData<T> {
        PlayerData::new()
    }
}

impl<T> Deref for PlayerData<T> {
    type Target = BTreeMap<PlayerId, T>;
    fn deref(&self) -> &BTreeMap<PlayerId, T> {
        &self.present
    }
}
