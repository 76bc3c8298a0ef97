//! The settings, counts and directory that all of the relay's threads share.

use std::sync::{Arc, OnceLock};

use drumfire_core::{Limits, MemoryAccount, Monitor};
use drumfire_proto::time::Time;
use parking_lot::Mutex;

use super::config::RelayConfig;
use super::counts::Counts;
use super::directory::Directory;
use super::mailbox::Mailbox;
use super::store::SMALL;

#[derive(Debug)]
pub struct Shared {
    pub config: RelayConfig,
    pub monitor: Monitor,
    pub limits: Limits,
    pub usage: RelayUsage,
    pub counts: Counts,
    /// Set when the relay ends: the time after which no message waits for a slow member.
    pub finish_by: OnceLock<Time>,
    /// One for each worker.
    pub mailboxes: Arc<[Mailbox]>,
    /// No message takes this lock, and no hook runs under it.
    pub directory: Mutex<Directory>,
}

/// The bytes count toward `limits.memory` as received data, so the engine takes less as they grow.
#[derive(Debug)]
pub struct RelayUsage {
    pub state: Arc<MemoryAccount>,
    pub backlogs: Arc<MemoryAccount>,
    pub inbound: Arc<MemoryAccount>,
    /// How many members have a backlog.
    pub members_behind: Arc<MemoryAccount>,
}

impl Shared {
    pub fn new(config: RelayConfig, monitor: Monitor, mailboxes: Arc<[Mailbox]>) -> Shared {
        let [state, backlogs, inbound] = [(); 3].map(|()| monitor.memory_account());
        let directory = Directory::new(&config, monitor.clone(), mailboxes.clone(), state.clone());
        let usage = RelayUsage { state, backlogs, inbound, members_behind: Arc::default() };
        let (counts, finish_by, directory) = (Counts::default(), OnceLock::new(), directory.into());
        Shared {
            config,
            limits: monitor.limits(),
            monitor,
            usage,
            counts,
            finish_by,
            mailboxes,
            directory,
        }
    }

    pub fn now(&self) -> Time {
        Time::ZERO + self.monitor.time()
    }

    /// The part of `limits.memory` for all members' backlogs.
    pub fn backlog_memory(&self) -> usize {
        self.limits.memory / 8
    }

    /// Whether a room's state may grow to this weight. All rooms share a part of `limits.memory`, for
    /// which vacant ones give way. Beyond it, a room still has a fair share.
    pub fn make_room_for_state(&self, weight: usize) -> bool {
        let memory = self.limits.memory;
        while self.usage.state.get() >= memory / 4 {
            let mut directory = self.directory.lock();
            let fair_share = SMALL.max(memory / 32 / directory.len().max(1));
            if weight <= fair_share {
                return true;
            } else if !directory.evict_for_state(fair_share) {
                return false;
            }
        }
        true
    }
}
