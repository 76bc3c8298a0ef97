//! The host's settings that bear on a UDP server, and advice on them. Nothing here writes.

use std::path::{Path, PathBuf};

use drumfire::Config;
use drumfire::plan::{Machine, Plan, socket_options};

/// Room for the inputs of 4,096 players who send at once. Linux's default is 1,000.
const BACKLOG: usize = 4096;

/// What Linux says of itself. Whatever it does not say is left out, and draws no advice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// `net.core.rmem_max`.
    pub receive_limit: Option<usize>,
    /// `net.core.wmem_max`.
    pub send_limit: Option<usize>,
    backlog: Option<usize>,
    /// Of the first allowed CPU that is not on `performance`.
    slow_governor: Option<String>,
    tracks_connections: bool,
    cards: Vec<Card>,
}

/// A network interface with a device behind it.
#[derive(Clone, Debug, PartialEq)]
struct Card {
    name: String,
    receive_queues: usize,
    /// Whether RPS spreads any of its queues.
    steered: bool,
    node: Option<usize>,
}

impl Host {
    /// Reads `proc` and `sys` under `root`.
    pub fn read(root: &Path, machine: &Machine) -> Host {
        let sysctl = |name: &str| number(&root.join("proc/sys/net").join(name));
        let governor = |cpu| {
            text(&root.join(format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor")))
        };
        let interfaces = entries(&root.join("sys/class/net"));
        Host {
            receive_limit: sysctl("core/rmem_max"),
            send_limit: sysctl("core/wmem_max"),
            backlog: sysctl("core/netdev_max_backlog"),
            slow_governor: (machine.cpus().into_iter().filter_map(governor))
                .find(|governor| governor != "performance"),
            tracks_connections: sysctl("netfilter/nf_conntrack_count")
                .is_some_and(|count| count > 0),
            cards: interfaces.iter().filter_map(|folder| Card::read(folder)).collect(),
        }
    }

    /// What to change, and why, for a server with these settings and this plan.
    pub fn advice(&self, config: &Config, machine: &Machine, plan: &Plan) -> Vec<String> {
        let (asked, mut advice) = (socket_options(config), Vec::new());
        let limits = [
            ("rmem_max", self.receive_limit, asked.receive_buffer, "Receive buffers are cut short"),
            ("wmem_max", self.send_limit, asked.send_buffer, "Send buffers are cut short"),
            ("netdev_max_backlog", self.backlog, BACKLOG, "The kernel's input queue is short"),
        ];
        for (name, limit, wanted, problem) in limits {
            advice.extend(limit.filter(|limit| *limit < wanted).map(|limit| {
                format!(
                    "{problem} ({limit}), so bursts may be dropped: \
                     sysctl -w net.core.{name}={wanted}"
                )
            }));
        }
        advice.extend(machine.quota.map(|cpus| {
            format!(
                "A CPU quota of {cpus} stops every thread once it is spent, and rules out \
                 spinning and automatic pinning: give the server whole cores (a cpuset) instead."
            )
        }));
        advice.extend(self.slow_governor.as_ref().map(|governor| {
            format!(
                "The CPU governor is {governor:?}, which may slow the clock between ticks: \
                 cpupower frequency-set -g performance"
            )
        }));
        if self.tracks_connections {
            advice.push(
                "Connection tracking costs a look-up for each datagram and an entry for each \
                 player: exempt the game's port (notrack), unless NAT needs it."
                    .into(),
            );
        }
        advice.extend(self.cards.iter().flat_map(|card| card.advice(machine, plan)));
        advice
    }
}

impl Card {
    fn read(folder: &Path) -> Option<Card> {
        let is_up = text(&folder.join("operstate")).is_some_and(|state| state != "down");
        if !is_up || !folder.join("device").exists() {
            return None;
        }
        let mut queues = entries(&folder.join("queues"));
        queues.retain(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("rx-"))
        });
        let mut masks = queues.iter().filter_map(|queue| text(&queue.join("rps_cpus")));
        Some(Card {
            name: folder.file_name()?.to_string_lossy().escape_debug().to_string(),
            receive_queues: queues.len(),
            steered: masks.any(|mask| mask.contains(|digit| digit != '0' && digit != ',')),
            // -1, which is no usize, where the machine has one node.
            node: number(&folder.join("device/numa_node")),
        })
    }

    fn advice(&self, machine: &Machine, plan: &Plan) -> Vec<String> {
        let (Card { name, receive_queues, .. }, mut advice) = (self, Vec::new());
        if (1..plan.receivers).contains(receive_queues) && !self.steered {
            advice.push(format!(
                "{name} has fewer receive queues ({receive_queues}) than the plan has receivers \
                 ({0}): ethtool -L {name} combined {0}, or turn on RPS.",
                plan.receivers
            ));
        }
        let is_used = |cpus: &[usize]| {
            plan.threads.iter().any(|thread| thread.cpu.is_some_and(|cpu| cpus.contains(&cpu)))
        };
        let nodes = |used: bool| {
            let cores = machine.cores.iter().filter(move |core| is_used(&core.cpus) == used);
            cores.map(|core| core.node).collect::<Vec<_>>()
        };
        let (used, free) = (nodes(true), nodes(false));
        let far = |node: &usize| !used.is_empty() && !used.contains(node) && free.contains(node);
        advice.extend(self.node.filter(far).map(|node| {
            format!(
                "{name} is on NUMA node {node} and no pinned thread is, which loopback trials \
                 cannot feel: name that node's cores in the affinity settings."
            )
        }));
        advice
    }
}

fn text(path: &Path) -> Option<String> {
    std::fs::read_to_string(path).ok().map(|text| text.trim().into())
}

fn number(path: &Path) -> Option<usize> {
    text(path)?.parse().ok()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
