//! How servers on one host learn which CPUs another has pinned threads to: each holds an advisory
//! lock on those CPUs' folders in `/sys`. Any user can take one, it writes nothing, and the kernel
//! releases it however the process ends.

use std::fs::File;
use std::io;
use std::path::Path;

use super::machine::cpu_folder;

/// Dropping it releases the CPUs.
#[derive(Debug, Default)]
pub struct CpuLocks {
    folders: Vec<File>,
}

impl CpuLocks {
    /// Fails with `WouldBlock` if another server has the CPU.
    pub(super) fn add(&mut self, root: &Path, cpu: usize) -> io::Result<()> {
        let folder = File::open(cpu_folder(root, cpu))?;
        try_lock(&folder)?;
        self.folders.push(folder);
        Ok(())
    }
}

#[cfg(target_os = "linux")]
fn try_lock(file: &File) -> io::Result<()> {
    Ok(rustix::fs::flock(file, rustix::fs::FlockOperation::NonBlockingLockExclusive)?)
}

#[cfg(not(target_os = "linux"))]
fn try_lock(_: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
