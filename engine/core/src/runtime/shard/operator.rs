//! What a shard does for the server's operator: enforces bans, passes on announcements, lists its
//! players, and reports who came and went. Runs on the shard's thread.

use std::sync::Arc;

use drumfire_proto::context::Ending;
use drumfire_proto::outgoing::announcements::News;
use drumfire_proto::reason::Reason;

use super::slots::Player;
use super::{Shard, ShardContext};
use crate::runtime::operator::{ListingRequest, Record, RecordQueue, Snapshot};
use crate::runtime::placement::Placement;
use crate::runtime::shared::Flags;

/// The slots that one request for a listing covers.
const LISTING_SLOTS: usize = 512;

/// A shard's copy of the operator's standing orders.
#[derive(Debug, Default)]
pub struct OperatorView {
    changes: usize,
    last_news: u64,
    ban_changes: u64,
    pub records: Option<Arc<RecordQueue>>,
    /// The news of the drain, once the shard has told its players.
    pub drain_warning: Option<News>,
}

impl OperatorView {
    pub fn is_behind(&self, flags: &Flags) -> bool {
        self.changes != flags.operator.changes()
    }
}

impl Shard {
    #[inline]
    pub(super) fn follow_operator(&mut self) {
        let changes = self.context.shared.flags.operator.changes();
        if self.context.operator.changes != changes {
            self.context.operator.changes = changes;
            self.take_orders();
        }
    }

    #[cold]
    fn take_orders(&mut self) {
        let ShardContext { shared, operator: view, index, .. } = &mut self.context;
        let mut orders = shared.flags.operator.orders.lock();
        let news: Vec<_> =
            orders.news.iter().filter(|(number, _)| *number > view.last_news).cloned().collect();
        let listings: Vec<_> =
            orders.listings.extract_if(.., |request| request.shard == *index).collect();
        let bans_have_changed = view.ban_changes != orders.ban_changes;
        view.ban_changes = orders.ban_changes;
        view.records = orders.records.clone();
        drop(orders);

        if bans_have_changed {
            self.slots.players().for_each(|player| self.context.close_if_banned(player));
        }
        if let Some((last, _)) = news.last() {
            self.context.operator.last_news = *last;
            if let Some((_, warning)) =
                news.iter().find(|(_, news)| matches!(news, News::Draining(_)))
            {
                self.context.operator.drain_warning = Some(warning.clone());
            }
            for player in self.slots.players() {
                if news.iter().all(|(_, news)| player.connection.announce(news.clone())) {
                    self.context.mark_ready(player);
                }
            }
        }
        listings.into_iter().for_each(|request| self.list(request));
    }

    fn list(&mut self, request: ListingRequest) {
        let end = request.first_slot + LISTING_SLOTS;
        let players = (request.first_slot..end).filter_map(|slot| self.slots.peek(slot));
        let present = players.filter(|player| player.counted && !player.connection.is_closing());
        let snapshots = present.map(|player| self.context.snapshot(player)).collect();
        // Whoever asked may have given up.
        let _ = request.reply.try_send((snapshots, self.slots.get(end).map(|_| end)));
    }
}

impl ShardContext {
    pub(super) fn close_if_banned(&mut self, player: &mut Player) {
        let (id, address) = (player.connection.player(), player.connection.route().remote.ip());
        let Some(text) = self.shared.ban_on(player.identity.account(), address) else { return };
        let reason = match player.connection.is_welcomed() {
            true => Reason::Closed { code: Reason::BANNED, text },
            false => Reason::Rejected { code: Reason::BANNED, text },
        };
        self.port().player_table.entry(id.slot()).vacate(id);
        self.call(player, |connection, cx| connection.abort(reason, cx));
        self.mark_ready(player);
    }

    /// Follows whatever may have let the player in.
    #[inline]
    pub(super) fn record_join(&self, player: &mut Player) {
        if !player.identity.join_recorded && player.connection.is_welcomed() {
            player.identity.join_recorded = true;
            if let Some(records) = &self.operator.records {
                records.push(Record::Joined(self.snapshot(player)));
            }
        }
    }

    /// The player's connection has just finished.
    pub(super) fn record_end(&mut self, player: &mut Player) {
        self.record_join(player);
        let Some(Ending { reason, has_quit }) = self.thread.last_ending.take() else { return };
        let Some(to) = &self.operator.records else { return };
        to.push(match player.connection.is_welcomed() {
            true => Record::Left(self.snapshot(player), (!has_quit).then_some(reason)),
            false => Record::TurnedDown(self.snapshot(player), reason),
        });
    }

    fn snapshot(&self, player: &Player) -> Snapshot {
        let connection = &player.connection;
        Snapshot {
            player: connection.player(),
            account: player.identity.account(),
            address: connection.route().address(),
            age: player.identity.age(self.now),
            link: connection.path_stats().with_silence(self.now - connection.last_heard()),
            bytes_received: connection.traffic().received,
            bytes_sent: connection.traffic().sent,
            queued: self.reliable_bytes(player),
        }
    }
}
