//! What to tell an operator whose device or process cannot have XDP.

use std::io;

use super::ethtool::Channels;
use super::netlink::Device;

const CAPABILITIES: &str = "CAP_NET_ADMIN, CAP_NET_RAW, CAP_BPF, CAP_PERFMON and CAP_IPC_LOCK";
/// Every driver that has XDP takes this MTU. The next limit, gve's, is about 2,000.
const USUAL_MTU: usize = 1500;

pub fn explain(error: io::Error, step: &str, Device { name, .. }: &Device) -> io::Error {
    let remedy = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => format!("give the process {CAPABILITIES}"),
        Some(libc::EBUSY | libc::EEXIST) => format!(
            "a device takes one XDP program, so stop the one that `ip link show {name}` lists, or \
             name another device in network.device"
        ),
        Some(libc::ENOBUFS | libc::ENOMEM) => {
            "its frames are locked in memory, so give the process CAP_IPC_LOCK, raise `ulimit -l`, \
             or lower network.receive_buffer"
                .into()
        }
        _ => "it takes Linux 5.9 or later, built with CONFIG_XDP_SOCKETS".into(),
    };
    let text =
        format!("cannot {step} for {name}: {error}; {remedy}; or set network.backend to \"auto\"");
    io::Error::new(error.kind(), text)
}

/// The usual causes of a driver's refusal that fit this device. ENA and gve want a spare sending queue
/// for each that is in use.
pub fn driver_remedy(Device { name, mtu, .. }: &Device, channels: Channels) -> String {
    let Channels { send, combined, max_send, max_combined, .. } = channels;
    let mut remedies = Vec::new();
    if *mtu > USUAL_MTU {
        remedies.push(format!("lower the MTU of {mtu}: `ip link set {name} mtu {USUAL_MTU}`"));
    }
    if max_combined > 1 && 2 * combined > max_combined {
        let half = max_combined / 2;
        remedies.push(format!("use half of the queues: `ethtool -L {name} combined {half}`"));
    } else if max_send > 1 && 2 * send > max_send {
        let half = max_send / 2;
        remedies.push(format!("use half of the queues: `ethtool -L {name} rx {half} tx {half}`"));
    }
    remedies.push("see `dmesg`, or set network.xdp_mode=generic to accept it".into());
    remedies.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_fits_the_default_queues_and_mtu_of_ena_and_gve() {
        let device = |mtu| Device { name: "ens5".into(), mtu, ..Device::default() };
        let ena = Channels { combined: 8, max_combined: 8, ..Channels::default() };
        let remedy = driver_remedy(&device(9001), ena);
        assert!(remedy.contains("ens5 mtu 1500") && remedy.contains("-L ens5 combined 4"));
        let gve = Channels { receive: 4, send: 4, max_send: 4, ..Channels::default() };
        let remedy = driver_remedy(&device(1460), gve);
        assert!(!remedy.contains("MTU") && remedy.contains("-L ens5 rx 2 tx 2"));
        assert!(!driver_remedy(&device(1500), Channels { combined: 4, ..ena }).contains("ethtool"));
    }
}
