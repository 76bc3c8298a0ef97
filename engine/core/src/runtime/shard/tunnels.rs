//! Ending the player whose [tunnel](crate::runtime::tunnels) has closed. Runs on the shard's thread.

use drumfire_proto::player::Route;

use super::Shard;
use crate::runtime::tunnels::Closed;

impl Shard {
    #[cold]
    pub(super) fn take_closed_tunnel(&mut self, closed: Closed, route: Route) {
        let player = self.slots.at(self.context.slot_of(closed.connection));
        let Some(player) = player.filter(|player| player.connection.route() == route) else {
            return;
        };
        self.context.call(player, |connection, cx| connection.lose_path(closed.by_peer, cx));
        self.context.mark_ready(player);
    }
}
