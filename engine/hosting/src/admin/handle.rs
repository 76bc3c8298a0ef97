//! The operator's handle on a server. Its calls run on the caller's thread and may wait for the
//! shards or the disk; nothing waits for them.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drumfire_core::operator::{Operator, Snapshot};
use drumfire_core::{InboxId, PlayerId, Reason, Sender, Server};
use drumfire_proto::reason::clip;

use super::bans::Bans;
use super::error::AdminError;
use super::listing::{PlayerInfo, RoomInfo, Rooms, Top};
use crate::admin::ban_list::{Ban, BanTarget};

/// With the words before it, a reason must fit in a close.
const MAX_REASON: usize = 200;

/// Watches and steers a server from any thread. It does not keep the server running.
#[derive(Clone)]
pub struct Admin {
    pub(super) operator: Operator,
    sender: Sender,
    inbox: InboxId,
    rooms: Option<Arc<dyn Rooms>>,
    pub(super) bans: Arc<Bans>,
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").finish_non_exhaustive()
    }
}

impl Admin {
    /// A handle that knows no rooms, and whose bans end with the server.
    ///
    /// # Panics
    /// If the game has given the server [bans](Operator::bans) of its own.
    pub fn new(server: &mut Server) -> Admin {
        let (operator, inbox) = (server.operator(), server.inbox_id());
        let bans = Arc::new(Bans::new(operator.clone()));
        Admin { operator, sender: server.sender().clone(), inbox, rooms: None, bans }
    }

    /// Names each player's room in listings and in the log.
    pub fn with_rooms(mut self, rooms: impl Rooms) -> Admin {
        self.rooms = Some(Arc::new(rooms));
        self
    }

    /// Enforces the bans in this file, follows what others change in it, and keeps every change there.
    /// The file need not exist yet, but its folder must.
    pub fn with_ban_file(self, path: impl Into<PathBuf>) -> Result<Admin, AdminError> {
        self.bans.open(path.into()).map(|()| self)
    }

    /// Everyone who is playing or being vetted, longest there first.
    pub fn players(&self) -> Result<Vec<PlayerInfo>, AdminError> {
        Ok(self.listing(self.snapshots()?))
    }

    fn listing(&self, mut snapshots: Vec<Snapshot>) -> Vec<PlayerInfo> {
        snapshots.sort_unstable_by_key(|joined| (std::cmp::Reverse(joined.age), joined.player));
        let info = |joined: &Snapshot| PlayerInfo {
            room: self.room_of(joined.player),
            ..PlayerInfo::of(joined)
        };
        snapshots.iter().map(info).collect()
    }

    /// The game's rooms, by name.
    pub fn rooms(&self) -> Vec<RoomInfo> {
        let mut rooms = self.rooms.as_ref().map(|rooms| rooms.rooms()).unwrap_or_default();
        rooms.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        rooms
    }

    pub(super) fn room_of(&self, player: PlayerId) -> Option<String> {
        self.rooms.as_ref()?.room_of(player)
    }

    pub(super) fn has_rooms(&self) -> bool {
        self.rooms.is_some()
    }

    /// Watches for `interval`, from 0.1 to 10 s, and names up to `rows` players in each ranking.
    pub fn top(&self, interval: Duration, rows: usize) -> Result<Top, AdminError> {
        if !(Duration::from_millis(100)..=Duration::from_secs(10)).contains(&interval) {
            return Err(AdminError::OutOfRange("the interval must be from 100ms to 10s".into()));
        }
        let (began, before) = (Instant::now(), self.snapshots()?);
        std::thread::sleep(interval.saturating_sub(began.elapsed()));
        let (interval, after) = (began.elapsed(), self.snapshots()?);
        let (mut top, monitor) =
            (Top::between(&before, &after, interval, rows), self.operator.monitor());
        top.draining = monitor.is_draining();
        top.overloaded = monitor.is_overloaded();
        for row in top.worst_links.iter_mut().chain(&mut top.heaviest_senders) {
            row.player.room = self.room_of(PlayerId::from_bits(row.player.id));
        }
        Ok(top)
    }

    fn snapshots(&self) -> Result<Vec<Snapshot>, AdminError> {
        self.operator.players().ok_or(AdminError::NoAnswer)
    }

    /// Closes a player at once with [`Reason::KICKED`], and tells them the reason, of up to 200
    /// bytes. They may join again.
    pub fn kick(&self, player: PlayerId, reason: &str) -> Result<(), AdminError> {
        check_reason(reason)?;
        self.operator.monitor().silence(player).ok_or(AdminError::NoSuchPlayer(player))?;
        let text = if reason.is_empty() { "kicked".into() } else { format!("kicked: {reason}") };
        let mut sender = self.sender.clone();
        sender.abort(player, Reason::KICKED, &text);
        sender.flush();
        tracing::info!(%player, ?reason, "kicked");
        Ok(())
    }

    /// What to ban to be rid of a player: their account, or their address if they have none. It fails
    /// if that address has other players too.
    pub fn target_of(&self, player: PlayerId) -> Result<BanTarget, AdminError> {
        let all = self.snapshots()?;
        let found = all.iter().find(|snapshot| snapshot.player == player);
        let Snapshot { account, address, .. } = found.ok_or(AdminError::NoSuchPlayer(player))?;
        let network = address.ip().into();
        let is_there =
            |other: &&Snapshot| BanTarget::Address(network).covers(None, other.address.ip());
        match (account, all.iter().filter(is_there).count() - 1) {
            (Some(account), _) => Ok(BanTarget::Account(*account)),
            (None, 0) => Ok(BanTarget::Address(network)),
            (None, others) => Err(AdminError::SharedAddress { player, network, others }),
        }
    }

    /// The players whom a ban on this target would close.
    pub fn players_of(&self, target: BanTarget) -> Result<Vec<PlayerInfo>, AdminError> {
        let mut players = self.snapshots()?;
        players.retain(|player| target.covers(player.account, player.address.ip()));
        Ok(self.listing(players))
    }

    /// Closes the target's players and turns down their joins, with [`Reason::BANNED`] and the reason,
    /// of up to 200 bytes. It replaces an earlier ban on the same target. If it cannot be written to
    /// the ban file, nobody is banned.
    pub fn ban(
        &self,
        target: BanTarget,
        duration: Option<Duration>,
        reason: &str,
    ) -> Result<Ban, AdminError> {
        check_reason(reason)?;
        let seconds = |time: Duration| time.as_secs_f64().ceil() as u64;
        let expires = duration.map(|time| self.bans.now().saturating_add(seconds(time)));
        let ban = Ban { target, reason: reason.into(), expires };
        self.bans.change(target, Some(ban.clone()))?;
        tracing::info!(whom = %target, ?reason, expires, "banned");
        Ok(ban)
    }

    /// Lifts the ban with exactly this target.
    pub fn unban(&self, target: BanTarget) -> Result<(), AdminError> {
        self.bans.change(target, None)?;
        tracing::info!(whom = %target, "unbanned");
        Ok(())
    }

    /// The bans that are in force.
    pub fn bans(&self) -> Vec<Ban> {
        self.bans.in_force()
    }

    /// Like [`Server::announce`], but refuses a text that is empty or would be cut.
    pub fn announce(&self, text: &str) -> Result<(), AdminError> {
        if text.is_empty() || clip(text) != text {
            return Err(AdminError::OutOfRange("an announcement must be 1 to 255 bytes".into()));
        }
        self.operator.announce(text);
        tracing::info!(?text, "announced");
        Ok(())
    }

    /// Like [`Server::drain`]. It also ends the server's [`wait`](Server::wait), so that the game's
    /// loop can see [`Monitor::is_draining`](drumfire_core::Monitor::is_draining).
    pub fn drain(&self) {
        self.operator.drain();
        self.inbox.wake();
    }
}

fn check_reason(reason: &str) -> Result<(), AdminError> {
    match reason.len() {
        ..=MAX_REASON => Ok(()),
        _ => Err(AdminError::OutOfRange(format!("a reason must be at most {MAX_REASON} bytes"))),
    }
}
