//! The file in which bans outlast the process. People and other servers may change it too.
//!
//! A file that is mounted by itself cannot be replaced, so it is rewritten in place. Other servers
//! that share a file read all of it after each change.

pub mod format;
mod layout;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use self::format::{Contents, Entry};
use self::layout::{Layout, Patch, spaces_for};
use crate::admin::ban_list::{Ban, BanList, BanTarget};
use crate::files::{self, Access, Text};

pub const MAX_BANS: usize = 100_000;
/// Room for the most bans, each with the longest reason, all of it escaped.
const MAX_BYTES: usize = 160 << 20;
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(2);
/// No file system's times are coarser.
const COARSEST_TIME: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct BanFile {
    pub path: PathBuf,
    /// The file as it was last read or written.
    known: Option<Stamp>,
    layout: Option<Layout>,
}

/// What changes when a file does: its time, its length, and if it is replaced its time of birth.
type Stamp = (SystemTime, u64, Option<SystemTime>);

/// The file as somebody else has left it.
#[derive(Debug)]
pub struct News(Stamp, Text);

/// Keeps other servers from the file, until it is dropped.
#[derive(Debug)]
pub struct Lock {
    _files: Vec<File>,
}

impl BanFile {
    pub fn new(path: PathBuf) -> BanFile {
        BanFile { path, known: None, layout: None }
    }

    /// `None` if there is no file yet. Its folder must be there.
    fn stamp(&self) -> io::Result<Option<Stamp>> {
        match fs::metadata(&self.path) {
            // A mount holds on to a file that has been replaced outside, and a ban written there is lost.
            #[cfg(unix)]
            Ok(file) if std::os::unix::fs::MetadataExt::nlink(&file) == 0 => Err(io::Error::other(
                "it was replaced outside its mount; restart the container, and mount its folder instead",
            )),
            Ok(file) if file.is_file() => {
                Ok(Some((file.modified()?, file.len(), file.created().ok())))
            }
            Ok(_) => Err(io::Error::other("it is not a plain file")),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::metadata(files::folder_of(&self.path)).map(|_| None)
            }
            Err(error) => Err(error),
        }
    }

    pub fn has_changed(&self) -> bool {
        self.stamp().map_or(true, |stamp| stamp.is_some() && stamp != self.known)
    }

    /// The file, if it is there and somebody else has changed it.
    pub fn read_news(&mut self, _: &Lock) -> io::Result<Option<News>> {
        let Some(stamp) = self.stamp()?.filter(|stamp| Some(*stamp) != self.known) else {
            return Ok(None);
        };
        self.known = Some(stamp);
        self.layout = None;
        let text = self.read().inspect_err(|_| self.known = None)?;
        Ok(text.map(|text| News(stamp, text)))
    }

    /// The slow part of reading, which needs no lock.
    pub fn parse(&mut self, News(stamp, text): News) -> io::Result<BanList> {
        self.known = None;
        let contents = Contents::parse(&text)?;
        self.layout = text.is_verbatim.then(|| Layout::of(&text.text, &contents)).flatten();
        self.known = Some(stamp);
        Ok(contents.list())
    }

    /// An empty file counts as none, so that a save that has failed or is under way lifts no ban.
    fn read(&self) -> io::Result<Option<Text>> {
        let text = files::read_text(&File::open(&self.path)?, MAX_BYTES)?;
        Ok(Some(text).filter(|text| !text.text.trim().is_empty()))
    }

    /// Leaves the target with just this ban, or with none. Call [`read_news`](Self::read_news) first.
    /// If the file has gone, it begins with the bans that `present` gives.
    pub fn change(
        &mut self,
        _: &Lock,
        (target, ban): (BanTarget, Option<&Ban>),
        unix_seconds: u64,
        present: impl FnOnce() -> Vec<Ban>,
    ) -> io::Result<()> {
        // After a failure, the file is read afresh.
        let (before, layout) = (self.stamp()?, self.layout.take());
        self.known = None;
        let mut layout = layout.filter(|_| before.is_some());
        let patches = layout.as_mut().and_then(|layout| layout.change(target, ban));
        // A file that may be replaced need not be writable.
        if patches.is_none_or(|patches| self.patch(&patches).is_err()) {
            let mut contents = match before.map(|_| self.read()).transpose()?.flatten() {
                Some(text) => Contents::parse(&text)?,
                None => Contents::from_iter(present().iter().map(Entry::from)),
            };
            contents.change(target, ban, unix_seconds);
            let text = contents.to_text(spaces_for);
            files::remove_leftovers(&self.path);
            files::replace(&self.path, text.as_bytes(), Access::Owner)?;
            layout = Layout::of(&text, &contents);
        }
        self.known = self.stamp_after(before);
        self.layout = layout;
        Ok(())
    }

    fn patch(&self, patches: &[Patch]) -> io::Result<()> {
        let mut file = File::options().write(true).open(&self.path)?;
        patches.iter().try_for_each(|(offset, text)| {
            file.seek(SeekFrom::Start(*offset as u64))?;
            file.write_all(text.as_bytes())?;
            file.sync_data()
        })
    }

    /// Makes sure that the stamp has changed, since other servers watch it. A file's time is coarse, so
    /// this rewrites the first byte until the time moves on.
    fn stamp_after(&self, before: Option<Stamp>) -> Option<Stamp> {
        let began = Instant::now();
        loop {
            let stamp = self.stamp().ok().flatten();
            if stamp != before || began.elapsed() > COARSEST_TIME {
                return stamp;
            }
            std::thread::sleep(RETRY);
            let mut file = File::options().read(true).write(true).open(&self.path).ok()?;
            let mut first = [0];
            file.read_exact(&mut first)
                .and(file.rewind())
                .and_then(|()| file.write_all(&first))
                .ok()?;
        }
    }

    /// Locks the folder, since the file is replaced or may not exist; and the file, since it may be
    /// mounted by itself into other folders. Not every file system has locks.
    pub fn lock(&self) -> io::Result<Lock> {
        let target = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let (began, mut locked) = (Instant::now(), Vec::new());
        for path in [files::folder_of(&target), &target] {
            // Opening a pipe would block.
            let Some(file) =
                (path.is_dir() || path.is_file()).then(|| File::open(path).ok()).flatten()
            else {
                continue;
            };
            while !try_lock(&file) {
                if began.elapsed() > LOCK_TIMEOUT {
                    return Err(io::Error::other("another process keeps it locked"));
                }
                std::thread::sleep(RETRY);
            }
            locked.push(file);
        }
        Ok(Lock { _files: locked })
    }
}

/// False only while another process has the lock.
#[cfg(target_os = "linux")]
fn try_lock(file: &File) -> bool {
    use rustix::fs::{FlockOperation, flock};
    flock(file, FlockOperation::NonBlockingLockExclusive) != Err(rustix::io::Errno::WOULDBLOCK)
}

#[cfg(not(target_os = "linux"))]
fn try_lock(_: &File) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn ban(account: u64, reason: String) -> Ban {
        Ban { target: BanTarget::Account(account), reason, expires: None }
    }

    #[test]
    fn a_large_file_is_whole_after_each_change_and_is_seldom_written_whole() {
        let folder = tempfile::tempdir().unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut bans: BTreeMap<_, _> = (0..1500).map(|n| (n, ban(n, "é,]".repeat(45)))).collect();
        let [mut file, mut other] = [(); 2].map(|()| BanFile::new(folder.path().join("bans")));
        let (lock, mut rewrites) = (file.lock().unwrap(), 0);
        for _ in 0..200 {
            let account = rng.u64(..2500);
            let new = rng.bool().then(|| ban(account, "\n".repeat(rng.usize(..200))));
            if new.is_none() && !bans.contains_key(&account) {
                continue;
            }
            let (change, before) = ((BanTarget::Account(account), new.as_ref()), file.known);
            assert!(file.read_news(&lock).unwrap().is_none());
            file.change(&lock, change, 0, || bans.values().cloned().collect()).unwrap();
            if before.map(|it| it.1) != file.known.map(|it| it.1) {
                rewrites += 1;
            }
            bans.remove(&account);
            bans.extend(new.map(|new| (account, new)));
            let news = other.read_news(&lock).unwrap().unwrap();
            assert!(other.parse(news).unwrap().in_force(0).eq(bans.values()));
        }
        assert!((2..15).contains(&rewrites), "{rewrites}");
    }
}
