//! Which network device to serve on, and how many queues it has.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use super::ethtool;
use super::netlink::{Device, Netlink};

/// The device that is named; or else the one with the bound address, with the default route, or
/// with the only addresses.
pub fn choose(kernel: &mut Netlink, name: &str, bound: IpAddr) -> io::Result<Device> {
    let (devices, addresses) = (kernel.devices()?, kernel.addresses()?);
    let usable =
        |index: u32| devices.iter().find(|device| device.index == index && !device.is_loopback);
    let with_address = |wanted: &dyn Fn(IpAddr) -> bool| {
        let matching = addresses.iter().filter(|(ip, _)| wanted(*ip));
        let mut found: Vec<_> = matching.filter_map(|(_, index)| usable(*index)).collect();
        found.dedup_by_key(|device| device.index);
        (found.len() == 1).then(|| found[0])
    };
    let device = match with_address(&|ip| ip == bound) {
        _ if !name.is_empty() => devices.iter().find(|device| device.name == name),
        Some(device) => Some(device),
        None => kernel.default_devices()?.into_iter().find_map(usable).or(with_address(&|_| true)),
    };
    let master = device.and_then(|device| usable(device.master?));
    let problem = match device {
        Some(device) if let Some(master) = master => {
            format!("{} is only a part of {}", device.name, master.name)
        }
        Some(device) if device.mac.is_some() => return Ok(device.clone()),
        Some(device) => format!("XDP needs an Ethernet device, and {} is not one", device.name),
        None if name.is_empty() => "no one device is the obvious choice for XDP".into(),
        None => format!("there is no network device {name:?}"),
    };
    let suits = |device: &&Device| device.mac.is_some() && device.master.is_none();
    let names: Vec<_> = devices.iter().filter(suits).map(|device| &device.name).collect();
    let remedy = format!("set network.device to one of {names:?}, or network.backend to \"auto\"");
    Err(io::Error::new(ErrorKind::InvalidInput, format!("{problem}: {remedy}")))
}

/// The devices that make up a bond, a bridge or one of Azure's accelerated devices.
pub fn parts<'a>(of: &Device, all: &'a [Device]) -> impl Iterator<Item = &'a Device> + Clone {
    all.iter().filter(|device| device.master == Some(of.index))
}

/// How many queues receive and how many send. A driver that does not tell is taken to have one. A frame
/// keeps the number of its queue on the way from a part to the whole.
pub fn queue_counts(device: &Device, all: &[Device]) -> (u32, u32) {
    let own = ethtool::channels(&device.name);
    let of_parts = parts(device, all).map(|part| ethtool::channels(&part.name));
    let of_parts = of_parts.map(|channels| channels.receive + channels.combined).max();
    let receiving = match own.receive + own.combined {
        0 => of_parts.unwrap_or(0).min(device.receive_queues),
        count => count,
    };
    (receiving.max(1), (own.send + own.combined).max(1))
}
