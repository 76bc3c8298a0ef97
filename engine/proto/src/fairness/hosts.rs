//! Who counts as one host, and how much each holds.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

/// How many of something each [`host`] holds. One that holds none takes no memory.
#[derive(Debug, Default)]
pub struct HostCounts(BTreeMap<IpAddr, usize>);

impl HostCounts {
    pub fn get(&self, address: IpAddr) -> usize {
        self.0.get(&host(address)).copied().unwrap_or(0)
    }

    pub fn add(&mut self, address: IpAddr) {
        *self.0.entry(host(address)).or_default() += 1;
    }

    pub fn remove(&mut self, address: IpAddr) {
        if let Some(held @ 2..) = self.0.remove(&host(address)) {
            self.0.insert(host(address), held - 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// One IPv6 host commonly has every address of a /64.
pub fn host(address: IpAddr) -> IpAddr {
    network(address, 64)
}

/// An IPv4 address however it is written, or the first `prefix` bits of an IPv6 address.
pub fn network(address: IpAddr, prefix: u32) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() & !(u128::MAX >> prefix)).into(),
        v4 => v4,
    }
}
