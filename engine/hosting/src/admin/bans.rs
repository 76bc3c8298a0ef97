//! Making and lifting bans, and following their file. That takes the thread `ban-file`.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use drumfire_core::operator::{self, Operator};
use parking_lot::{Mutex, RwLock};

use super::ban_file::{BanFile, Lock, MAX_BANS, News};
use super::ban_list::{Ban, BanList, BanTarget};
use super::error::AdminError;
use crate::files;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);

/// What every `Admin` of one server shares. The server keeps it.
#[derive(Debug, Default)]
pub struct Enforced {
    list: RwLock<BanList>,
    /// The inode of the admin socket that was made last.
    #[cfg(unix)]
    pub socket: Mutex<Option<u64>>,
}

impl operator::Bans for Enforced {
    fn find(&self, account: Option<u64>, address: IpAddr, now: SystemTime) -> Option<String> {
        let now = unix_seconds(now);
        self.list.read().find(account, address, now).map(|ban| ban.sentence(now))
    }
}

/// A server's bans and their file. All copies of one `Admin` share it.
#[derive(Debug)]
pub struct Bans {
    operator: Operator,
    pub enforced: Arc<Enforced>,
    /// Locked while the bans change, so that two changes cannot undo each other.
    file: Mutex<Option<BanFile>>,
}

impl Bans {
    pub fn new(operator: Operator) -> Bans {
        let enforced =
            operator.bans().expect("a server with bans of the game's own can have no Admin");
        Bans { operator, enforced, file: Mutex::default() }
    }

    /// In Unix seconds.
    pub fn now(&self) -> u64 {
        unix_seconds(self.operator.monitor().environment().system_time())
    }

    /// Enforces the file's bans, and follows it until the server stops.
    pub fn open(self: &Arc<Self>, path: PathBuf) -> Result<(), AdminError> {
        let (mut slot, mut file) = (self.file.lock(), BanFile::new(path));
        let _lock = self.read_news(&mut file)?;
        files::remove_leftovers(&file.path);
        let (bans, thread) = (self.clone(), std::thread::Builder::new().name("ban-file".into()));
        thread.spawn(move || bans.follow()).map_err(|cause| failed(&file, cause))?;
        *slot = Some(file);
        Ok(())
    }

    fn follow(&self) {
        let mut last_fault = None;
        while !self.operator.monitor().is_stopped() {
            std::thread::sleep(FOLLOW_INTERVAL);
            let mut file = self.file.lock();
            let Some(file) = file.as_mut().filter(|file| file.has_changed()) else { continue };
            let news = file.lock().and_then(|lock| file.read_news(&lock));
            let fault = self.enforce(file, news).err().map(|error| error.to_string());
            if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
                tracing::error!(?fault, "keeping the old bans");
            }
            last_fault = fault;
        }
    }

    /// Takes up what a person or another server has changed, and leaves the file locked.
    fn read_news(&self, file: &mut BanFile) -> Result<Lock, AdminError> {
        let lock = file.lock().map_err(|cause| failed(file, cause))?;
        let news = file.read_news(&lock);
        self.enforce(file, news).map(|()| lock)
    }

    fn enforce(
        &self,
        file: &mut BanFile,
        news: io::Result<Option<News>>,
    ) -> Result<(), AdminError> {
        let list = news.and_then(|news| news.map(|news| file.parse(news)).transpose());
        if let Some(list) = list.map_err(|cause| failed(file, cause))? {
            tracing::info!(bans = list.len(), "read the ban file");
            // Joins wait for the swap, but not for the old list to be dropped.
            let _old = std::mem::replace(&mut *self.enforced.list.write(), list);
            self.operator.enforce_bans();
        }
        Ok(())
    }

    /// Leaves the target with just this ban, or with none. If the file cannot be written, nothing changes.
    pub fn change(&self, target: BanTarget, ban: Option<Ban>) -> Result<(), AdminError> {
        let mut file = self.file.lock();
        let lock = file.as_mut().map(|file| self.read_news(file)).transpose()?;
        let (list, now) = (&self.enforced.list, self.now());
        let is_banned = list.read().get(target).is_some_and(|ban| ban.end() > now);
        if !is_banned && ban.is_none() {
            return Err(AdminError::NoSuchBan(target));
        }
        if !is_banned && list.read().len() >= MAX_BANS {
            list.write().forget_ended(now);
            if list.read().len() >= MAX_BANS {
                return Err(AdminError::OutOfRange(format!("there are {MAX_BANS} bans already")));
            }
        }
        if let Some((file, lock)) = file.as_mut().zip(lock) {
            let present = || list.read().in_force(now).cloned().collect();
            let written = file.change(&lock, (target, ban.as_ref()), now, present);
            written.map_err(|cause| failed(file, cause))?;
        }
        match ban {
            Some(ban) => list.write().insert(ban),
            None => _ = list.write().remove(target),
        }
        self.operator.enforce_bans();
        Ok(())
    }

    pub fn in_force(&self) -> Vec<Ban> {
        // A change that waited for this long read would make the shards' joins wait too.
        let _no_change = self.file.lock();
        self.enforced.list.read().in_force(self.now()).cloned().collect()
    }
}

/// Finds out whether a server could start with this file.
#[cfg(feature = "hosting")]
pub fn check_file(path: PathBuf) -> Result<(), AdminError> {
    let mut file = BanFile::new(path);
    let read = file.lock().and_then(|lock| file.read_news(&lock));
    let parsed = read.and_then(|news| news.map(|news| file.parse(news)).transpose());
    parsed.map(drop).map_err(|cause| failed(&file, cause))
}

fn failed(file: &BanFile, cause: io::Error) -> AdminError {
    AdminError::BanFile { path: file.path.clone(), cause }
}

fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
