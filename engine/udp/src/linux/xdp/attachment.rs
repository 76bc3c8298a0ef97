//! The program on its device, which all the stages of one port share.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Once;
use std::{io, iter};

use super::advice::{driver_remedy, explain};
use super::bpf::{self, Mode};
use super::netlink::{Device, Netlink};
use super::program::Program;
use super::{device, ethtool};

/// Dropping it, or the end of the process, takes the program off.
#[derive(Debug)]
pub struct Attachment {
    pub program: Program,
    pub mode: Mode,
    pub address: SocketAddr,
    _link: OwnedFd,
    /// As it was then.
    device: Device,
    has_warned_of_removal: Once,
    has_warned_of_tags: Once,
}

impl Attachment {
    /// Falls back on generic mode if the driver refuses.
    pub fn new(
        kernel: &mut Netlink,
        (device, queues): (&Device, u32),
        address: SocketAddr,
        mut mode: Mode,
    ) -> io::Result<Attachment> {
        let failed = |step| move |error| explain(error, step, device);
        let program = Program::new(queues).map_err(failed("make the XDP program's maps"))?;
        let load = |mode| {
            program.load(device.index, address.port(), mode).map_err(failed("load the XDP program"))
        };
        let code = load(mode)?;
        let mut link = bpf::attach(&code, device.index, mode);
        if let Err(error) = &link
            && mode == Mode::Driver
            && !matches!(error.raw_os_error(), Some(libc::EBUSY | libc::EEXIST))
        {
            let cause = kernel.xdp_refusal(device.index, code.as_raw_fd());
            let cause = cause.unwrap_or_else(|| error.to_string());
            let remedy = driver_remedy(device, ethtool::channels(&device.name));
            tracing::warn!(
                device = device.name,
                cause,
                remedy,
                "the driver refused XDP, so it runs in generic mode, which saves little"
            );
            mode = Mode::Generic;
            link = bpf::attach(&load(mode)?, device.index, mode);
        }
        Ok(Attachment {
            _link: link.map_err(failed("attach XDP"))?,
            program,
            mode,
            address,
            device: device.clone(),
            has_warned_of_removal: Once::new(),
            has_warned_of_tags: Once::new(),
        })
    }

    /// Tells the program which datagrams to take, by the host's present devices and addresses. Returns
    /// the device as it is now, unless it has gone.
    pub fn follow_host(&self, kernel: &mut Netlink) -> Option<Device> {
        let devices = kernel.devices().ok()?;
        let Some(device) = devices.iter().find(|device| device.index == self.device.index) else {
            self.has_warned_of_removal.call_once(|| {
                let text = "the XDP device is gone: ordinary sockets serve until a restart";
                tracing::warn!(device = self.device.name, "{text}");
            });
            return None;
        };
        let sees_tags = self.show_vlan_tags(device, &devices);
        // Any other device may have firewall rules of its own.
        let is_ours = |index| {
            index == device.index
                || devices.iter().any(|other| other.index == index && other.is_loopback)
        };
        let is_global = |ip: &IpAddr| {
            !ip.is_loopback() && !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
        };
        let addresses = kernel.addresses().unwrap_or_default().into_iter();
        let addresses = addresses.filter(|(ip, _)| is_global(ip));
        self.program.set_addresses(
            addresses.map(|(ip, index)| (ip, sees_tags && is_ours(index) && self.is_bound(ip))),
        );
        Some(device.clone())
    }

    fn is_bound(&self, ip: IpAddr) -> bool {
        let bound = self.address.ip().to_canonical();
        if bound.is_unspecified() { bound.is_ipv6() || ip.is_ipv4() } else { ip == bound }
    }

    /// Most cards take a frame's VLAN tag off before XDP sees it, and the program would then take a
    /// VLAN's frames for the device's own. Returns whether it can tell them apart.
    fn show_vlan_tags(&self, device: &Device, all: &[Device]) -> bool {
        if all.iter().all(|other| other.vlan_of != Some(device.index)) {
            return true;
        }
        let parts = device::parts(device, all);
        let own = iter::once(device).filter(|_| parts.clone().next().is_none());
        parts.clone().chain(own).all(|card| {
            let outcome = ethtool::keep_vlan_tags(&card.name);
            match &outcome {
                Ok(true) => tracing::info!(device = card.name, "turned rxvlan off, for XDP"),
                Ok(false) => {}
                Err(error) => self.has_warned_of_tags.call_once(|| {
                    let text = "the card hides VLAN tags from XDP, so ordinary sockets receive";
                    tracing::warn!(device = card.name, %error, "{text}");
                }),
            }
            outcome.is_ok()
        })
    }
}
