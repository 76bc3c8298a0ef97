//! Ending the player whose [tunnel](crate::runtime::tunnels) has closed. Runs on the shard's thread.

use drumfire_proto::player::Route;

use super::Shard;
use crate::runtime::placement::slot_of;

impl Shard {
    /// The receive stage passes on a bare connection id only to say this.
    #[cold]
    pub(super) fn take_closed_tunnel(&mut self, connection: [u8; 4], route: Route) {
        let connection = u32::from_be_bytes(connection);
        let player = self.slots.at(slot_of(connection, self.context.shared.shards.len()));
        let Some(player) = player.filter(|it| it.connection.route() == route) else { return };
        self.context.call(player, |connection, cx| connection.lose_path(cx));
        self.context.mark_ready(player);
    }
}
