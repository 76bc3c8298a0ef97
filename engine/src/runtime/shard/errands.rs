//! What a shard does for the game: carries out its orders, and takes back the mail it has read.

use std::sync::Arc;

use super::seats::Player;
use super::{Desk, INTAKE, Shard};
use crate::protocol::connection::Connection;
use crate::protocol::mail::{Mail, Membership, Notice};
use crate::protocol::player::PlayerId;
use crate::protocol::reason::Reason;
use crate::runtime::orders::{Order, Orders};
use crate::runtime::post::Post;

impl Shard {
    pub(super) fn take_orders(&mut self) {
        for _ in 0..INTAKE {
            let Some(mut orders) = self.desk.port().orders.take() else { return };
            for (index, (id, order)) in orders.list.iter().enumerate() {
                let ahead = |turns: usize| Some(orders.list.get(index + turns)?.0.seat());
                self.seats.look_ahead(index == 0, ahead, Connection::prefetch_lanes);
                match self.seats.find(*id) {
                    Some(player) => self.desk.carry_out(player, order, &orders),
                    None => self.desk.turn_down(*id, order, &orders),
                }
            }
            orders.clear();
            self.spent_orders.push(orders);
        }
    }

    /// All that has been flushed so far, which must go before an inbox's end takes effect.
    pub(super) fn take_all_orders(&mut self) {
        (0..self.desk.port().orders.depth().div_ceil(INTAKE)).for_each(|_| self.take_orders());
    }

    /// Lets the events in a dropped inbox follow the players who were moved out of it.
    fn forward(&mut self, unread: &Mail) {
        self.take_all_orders();
        for entry in &unread.entries {
            let Some(player) = self.seats.find(entry.player()) else { continue };
            match &mut player.limbo {
                Some(limbo) => limbo.earlier.adopt(unread, entry),
                None => self.desk.desert(player),
            }
        }
        for id in &unread.disordered {
            if let Some(limbo) = self.seats.find(*id).and_then(|it| it.limbo.as_mut()) {
                limbo.earlier.disordered.push(*id);
            }
        }
    }

    pub(super) fn collect_mail(&mut self) {
        for round in 0..self.desk.rounds.count() {
            while let Some(mut mail) = self.desk.rounds.collect(round) {
                if mail.unread {
                    self.forward(&mail);
                }
                for credit in &mail.credits {
                    let Some(player) = self.seats.find(credit.player) else { continue };
                    if player.connection.polled(credit.channel, credit.bytes, &self.desk.hub.rules)
                    {
                        self.desk.stir(player);
                    }
                }
                for (id, _) in
                    mail.membership.iter().filter(|(_, change)| *change == Membership::MovedOn)
                {
                    self.seats.find(*id).into_iter().for_each(|player| self.desk.arrive(player));
                }
                mail.drain_large().for_each(|message| self.desk.commons.spools.keep(message));
                self.desk.rounds.recycle(mail);
            }
        }
    }
}

impl Desk {
    #[inline]
    fn carry_out(&mut self, player: &mut Player, order: &Order, orders: &Orders) {
        match order {
            Order::Send(letter) => {
                self.call(player, |connection, cx| connection.send(&orders.parcel(letter), cx))
            }
            Order::Watch(channel, toll) => {
                player.watches.retain(|(watched, _)| watched != channel);
                player.watches.push((*channel, *toll));
            }
            Order::Accept => self.call(player, |connection, cx| connection.accept(cx)),
            Order::Close(reason) => {
                self.call(player, |connection, cx| connection.close((**reason).clone(), cx))
            }
            Order::Move(post) => self.depart(player, post),
        }
        self.stir(player);
    }

    /// The player left while the order was on its way.
    fn turn_down(&mut self, id: PlayerId, order: &Order, orders: &Orders) {
        match order {
            Order::Send(letter) => {
                self.commons.refunds.push(orders.parcel(letter).refund(&self.hub.rules));
                self.settle_refunds(id.seat());
            }
            Order::Watch(channel, _) => self.port().roster.card(id.seat()).unwatch(*channel),
            Order::Accept | Order::Close(_) | Order::Move(_) => {}
        }
    }

    /// Begins a move. The new inbox hears nothing until the old one has read `Left`, so that the
    /// player's events are handled in order even though two threads handle them.
    fn depart(&mut self, player: &mut Player, post: &Arc<Post>) {
        let (id, to) = (player.connection.player(), self.rounds.to(post));
        if to == player.round || player.connection.is_finished() {
            return;
        }
        if player.connection.is_welcomed() && player.limbo.is_none() {
            self.rounds.get(player.round).mail.notice(id, Notice::Left);
            player.limbo.insert(Box::default()).earlier.notice(id, Notice::Entered);
        }
        self.rounds.get(player.round).members -= 1;
        self.rounds.get(to).members += 1;
        player.round = to;
        self.strays |= post.is_retired();
    }

    /// Closes a player whose events no inbox will read.
    pub(super) fn desert(&mut self, player: &mut Player) {
        self.call(player, |connection, cx| connection.close(Reason::Shutdown, cx));
        player.connection.stop_listening();
        self.stir(player);
    }

    fn arrive(&mut self, player: &mut Player) {
        if let Some(limbo) = player.limbo.take() {
            let round = self.rounds.get(player.round);
            [limbo.earlier, limbo.later].into_iter().for_each(|mail| round.append(mail));
            self.stir(player);
        }
    }

    /// Tells the game of the watched channels that have room again. Returns whether any waits only
    /// for the server's memory, whose freeing will not stir this player.
    pub(super) fn announce_room(&mut self, player: &mut Player) -> bool {
        let (id, mut starved) = (player.connection.player(), false);
        let card = self.hub.shards[self.index].roster.card(id.seat());
        let limbo = player.limbo.as_mut().map(|limbo| &mut limbo.later);
        let mail = limbo.unwrap_or(&mut self.rounds.get(player.round).mail);
        player.watches.retain(|(channel, toll)| {
            let queued = card.queued(*channel);
            let own_room = toll.has_room(queued) && player.connection.is_welcomed();
            let room =
                own_room && self.hub.send_memory.has_room(toll.reliable, 0, queued, toll.cost);
            starved |= own_room && !room;
            if room {
                card.unwatch(*channel);
                mail.notice(id, Notice::Writable(*channel));
            }
            !room
        });
        starved
    }
}
