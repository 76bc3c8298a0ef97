//! The plan of a server's threads: how many stages of each kind, which threads run them, and on
//! which cores. [`Server::bind`](crate::Server::bind) makes one by itself; tools can ask what it would be.
//!
//! ```
//! use drumfire::Config;
//! use drumfire::plan::{Machine, Plan};
//!
//! for thread in Plan::new(&Config::default(), &Machine::detect())?.threads {
//!     println!("{} on CPU {:?}", thread.name, thread.cpu);
//! }
//! # Ok::<(), drumfire::ConfigError>(())
//! ```

mod cpu_locks;
mod machine;

use std::io::ErrorKind;
use std::path::Path;

use drumfire_proto::config::unusable;
use drumfire_udp::SocketOptions;

pub use self::cpu_locks::CpuLocks;
pub use self::machine::{Core, Machine};
use crate::config::{Backend, Layout, RuntimeSettings};
use crate::{Config, ConfigError};

/// The cores to plan for where they are shared and no quota says how many are ours.
const SHARED_BUDGET: usize = 4;

/// A stage, by kind and number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Reads a socket.
    Receive(usize),
    /// Runs the protocol for some of the players.
    Shard(usize),
    /// Writes to a socket.
    Send(usize),
    /// Runs congestion control.
    Control,
}

impl Role {
    /// The stage's name in metrics, and after `df-` its thread's.
    pub fn name(self) -> String {
        match self {
            Role::Receive(n) => format!("recv-{n}"),
            Role::Shard(n) => format!("shard-{n}"),
            Role::Send(n) => format!("send-{n}"),
            Role::Control => "control".into(),
        }
    }
}

/// A server's stages and threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// How many receive stages there are.
    pub receivers: usize,
    /// How many shards there are.
    pub shards: usize,
    /// How many send stages there are.
    pub senders: usize,
    /// Whether idle threads spin.
    pub spin: bool,
    /// Every thread, the controller's last.
    pub threads: Vec<ThreadPlan>,
}

/// One of a server's threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadPlan {
    /// As the system shows it.
    pub name: String,
    /// In the order that a datagram meets them.
    pub roles: Vec<Role>,
    /// The CPU that it is pinned to.
    pub cpu: Option<usize>,
}

impl ThreadPlan {
    /// Whether datagrams pass through it, as they do through all but the controller's.
    pub fn is_hot(&self) -> bool {
        self.roles != [Role::Control]
    }
}

impl Plan {
    /// The plan of a server that finds no other on its CPUs.
    pub fn new(config: &Config, machine: &Machine) -> Result<Plan, ConfigError> {
        let shared = RuntimeSettings::of(config).shared_cores.unwrap_or(machine.shared);
        Plan::arrange(config, machine, shared)
    }

    /// The plan of a server that is starting, and the locks, under `root`, that keep other servers
    /// from pinning to its CPUs. It pins automatically only where it can lock.
    pub fn claim(
        config: &Config,
        machine: &Machine,
        root: &Path,
    ) -> Result<(Plan, CpuLocks), ConfigError> {
        let (mut plan, mut locks) = (Plan::new(config, machine)?, CpuLocks::default());
        let mut cpus: Vec<_> = plan.threads.iter().filter_map(|thread| thread.cpu).collect();
        // Plans of any size share the last CPU, so of servers that start together one gets them all.
        cpus.sort_unstable_by(|a, b| b.cmp(a));
        if check_named_cores(RuntimeSettings::of(config), machine)? {
            // Named cores are used whoever else has them.
            cpus.into_iter().for_each(|cpu| _ = locks.add(root, cpu));
            return Ok((plan, locks));
        }
        match cpus.into_iter().try_for_each(|cpu| locks.add(root, cpu)) {
            Ok(()) => return Ok((plan, locks)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                tracing::info!("another server is pinned to these cores; planning to share them");
                plan = Plan::arrange(config, machine, true)?;
            }
            Err(_) => plan.threads.iter_mut().for_each(|thread| thread.cpu = None),
        }
        Ok((plan, CpuLocks::default()))
    }

    fn arrange(config: &Config, machine: &Machine, shared: bool) -> Result<Plan, ConfigError> {
        let settings = RuntimeSettings::of(config);
        let named = check_named_cores(settings, machine)?;
        let budget = match machine.quota {
            None if shared => machine.budget().min(SHARED_BUDGET),
            _ => machine.budget(),
        };
        let [mut receivers, shards, senders] = stage_counts(settings, budget);
        if !socket_options(config).is_batched() {
            // Without SO_REUSEPORT there is one socket.
            receivers = 1;
        }
        let mut threads = Vec::new();
        let mut add = |namesake: Role, roles, cores: &[usize], n: usize| {
            let cpu = cores.iter().cycle().nth(n).copied();
            threads.push(ThreadPlan { name: format!("df-{}", namesake.name()), roles, cpu });
        };
        let kinds = [
            (Role::Receive as fn(usize) -> Role, receivers, &settings.receiver_cores),
            (Role::Shard, shards, &settings.shard_cores),
            (Role::Send, senders, &settings.sender_cores),
        ];
        match settings.layout {
            Layout::Dedicated => kinds.iter().for_each(|(role, count, cores)| {
                (0..*count).for_each(|n| add(role(n), vec![role(n)], cores, n));
            }),
            Layout::Compact => (0..receivers.max(shards).max(senders)).for_each(|n| {
                let roles =
                    kinds.iter().filter(|(_, count, _)| n < *count).map(|(role, ..)| role(n));
                add(Role::Shard(n), roles.collect(), &settings.shard_cores, n);
            }),
        }
        add(Role::Control, vec![Role::Control], &settings.controller_cores, 0);

        let hot = threads.len() - 1;
        if settings.auto_affinity && !named && !shared && hot < budget && machine.quota.is_none() {
            // From the far end and node by node: the first cores take interrupts, and run the game.
            let mut cores: Vec<_> = machine.cores.iter().collect();
            cores.sort_by_key(|core| (core.node, core.cpus[0]));
            let last = &cores[cores.len() - hot..];
            threads.iter_mut().zip(last).for_each(|(thread, core)| thread.cpu = Some(core.cpus[0]));
        }
        let spin = settings.spin && machine.quota.is_none();
        Ok(Plan { receivers, shards, senders, spin, threads })
    }

    /// Whether receive stages and shards pair up, one count being a multiple of the other. The kernel
    /// then steers each player's datagrams to the socket that goes with their shard.
    pub fn is_steered(&self) -> bool {
        let (few, many) = (self.receivers.min(self.shards), self.receivers.max(self.shards));
        few > 1 && many % few == 0
    }

    pub(crate) fn thread_of(&self, role: Role) -> usize {
        self.threads
            .iter()
            .position(|thread| thread.roles.contains(&role))
            .expect("every stage has a thread")
    }

    /// The send stages that serve a shard. Each player keeps to one, so their datagrams stay in order.
    pub fn senders_of(&self, shard: usize) -> Vec<usize> {
        match self.senders > self.shards {
            true => (shard..self.senders).step_by(self.shards).collect(),
            false => vec![shard % self.senders],
        }
    }
}

/// The options that a server or client with these settings gives its sockets.
pub fn socket_options(config: &Config) -> SocketOptions {
    let RuntimeSettings { backend, offload, receive_buffer, send_buffer, .. } =
        *RuntimeSettings::of(config);
    let backend = match backend {
        // XDP works beside these sockets, and only for a server.
        Backend::Auto | Backend::Xdp => drumfire_udp::Backend::Auto,
        Backend::Portable => drumfire_udp::Backend::Portable,
    };
    SocketOptions { backend, offload, receive_buffer, send_buffer }
}

/// The engine takes half of the cores. Sending costs about as much as the other two stages together.
fn stage_counts(settings: &RuntimeSettings, budget: usize) -> [usize; 3] {
    let (share, asked) =
        ((budget / 2).clamp(1, 64), [settings.receivers, settings.shards, settings.senders]);
    let defaults = match settings.layout {
        Layout::Dedicated => [share / 5, share / 3, share / 2],
        Layout::Compact => [asked.into_iter().flatten().max().unwrap_or(share); 3],
    };
    [0, 1, 2].map(|kind| asked[kind].unwrap_or(defaults[kind].max(1)))
}

/// Returns whether any core is named.
fn check_named_cores(settings: &RuntimeSettings, machine: &Machine) -> Result<bool, ConfigError> {
    let allowed = machine.cpus();
    let lists = [
        ("affinity.receivers", &settings.receiver_cores),
        ("affinity.shards", &settings.shard_cores),
        ("affinity.senders", &settings.sender_cores),
        ("affinity.controller", &settings.controller_cores),
    ];
    for (key, cores) in lists {
        if let Some(core) = cores.iter().find(|core| !allowed.contains(core)) {
            let problem = format!("CPU {core} is not among those allowed, {allowed:?}");
            return Err(unusable(key, problem));
        }
    }
    Ok(lists.iter().any(|(_, cores)| !cores.is_empty()))
}
