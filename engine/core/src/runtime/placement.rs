//! Where a player is: a player id and a connection id both name a shard and one of its slots, so
//! finding a player takes no search and no hash.

use drumfire_proto::PlayerId;
use drumfire_proto::config::settings::Settings;
use drumfire_udp::Steering;

const SLOT_BITS: u32 = 22;

pub trait Placement {
    fn shard(self) -> usize;
    fn slot(self) -> usize;
}

impl Placement for PlayerId {
    #[inline]
    fn shard(self) -> usize {
        (self.to_bits() >> SLOT_BITS) as u8 as usize
    }

    #[inline]
    fn slot(self) -> usize {
        self.to_bits() as usize & INDEX as usize
    }
}

/// `generation` starts at 1, so that no player's id is zero.
pub fn player_id(generation: u64, shard: usize, slot: usize) -> PlayerId {
    PlayerId::from_bits((generation << 8 | shard as u64) << SLOT_BITS | slot as u64)
}

/// The low bits of a connection id are `slot × shards + shard`. The rest are random, so that a
/// datagram for the slot's last player rarely costs a decryption.
const INDEX: u32 = (1 << SLOT_BITS) - 1;

/// Has the kernel work out [`shard_of`] for data datagrams, with sockets in the place of shards.
pub const STEERING: Steering = Steering { first_byte_below: 0x10, offset: 1, mask: INDEX };

#[inline]
pub fn shard_of(connection: u32, shards: usize) -> usize {
    ((connection & INDEX) % shards as u32) as usize
}

#[inline]
pub fn slot_of(connection: u32, shards: usize) -> usize {
    ((connection & INDEX) / shards as u32) as usize
}

pub fn connection_id(shard: usize, slot: usize, shards: usize, random: u32) -> u32 {
    random & !INDEX | (slot * shards + shard) as u32
}

/// Room for every player on any one shard, and for those who are half in or being turned away.
pub fn slots_per_shard(settings: &Settings, shards: usize) -> usize {
    (settings.max_players + 2 * settings.pending_handshakes).min((INDEX as usize + 1) / shards)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::UdpSocket;
    use std::time::Duration;

    use drumfire_proto::wire::header::{Header, OVERHEAD};
    use drumfire_udp::{Socket, wait_readable};

    use super::*;

    /// Each datagram comes from a new port, as from a player who keeps moving.
    #[test]
    fn the_kernel_steers_data_to_its_shards_socket_and_spreads_the_rest() {
        let options = crate::plan::socket_options(&crate::Config::default());
        let sockets = Socket::listen("127.0.0.1:0".parse().unwrap(), 3, &options).unwrap();
        Socket::steer(&sockets, STEERING).unwrap();
        let reached = |datagram: &[u8]| {
            let from = UdpSocket::bind("127.0.0.1:0").unwrap();
            from.send_to(datagram, sockets[0].address()).unwrap();
            let has_it = |index: &usize| {
                wait_readable(sockets[*index].udp(), Duration::from_micros(100));
                sockets[*index].udp().recv(&mut [0; 64]).is_ok()
            };
            (0..3).cycle().take(30_000).find(has_it).expect("the datagram was lost")
        };
        let mut spread = [false; 3];
        for slot in 0..60 {
            let (shard, mut datagram) = (slot / 2 % 3, Vec::new());
            let random = (slot as u32).wrapping_mul(0x9e37_79b9);
            Header::begin(&mut datagram, connection_id(shard, slot, 3, random), 7);
            datagram.resize(OVERHEAD, 0);
            datagram[0] = slot as u8 % 0x10;
            assert_eq!(reached(&datagram), shard);
            spread[reached(&[0x81; OVERHEAD])] = true;
        }
        assert_eq!(spread, [true; 3]);
    }
}
