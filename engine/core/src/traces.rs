//! Reads the trace files that a modelled link names, since the protocol crate opens no files.

use std::fs::{self, File};
use std::io;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use drumfire_proto::ConfigError;
use drumfire_proto::config::unusable;
use drumfire_proto::link_model::{PathSpec, Trace, TraceError};
use parking_lot::Mutex;

/// A file's path, length and time of change.
type Version = (String, u64, Option<SystemTime>);

/// The traces in use, so that a load test's thousands of clients share one copy of each.
static IN_USE: Mutex<Vec<(Version, Weak<Trace>)>> = Mutex::new(Vec::new());

pub fn load(spec: PathSpec) -> Result<PathSpec, ConfigError> {
    spec.load(|path| {
        read(path).map_err(|problem| {
            unusable("link.simulate", format!("cannot use the trace {path:?}: {problem}"))
        })
    })
}

fn read(path: &str) -> Result<Arc<Trace>, TraceError> {
    let metadata = fs::metadata(path)?;
    // Opening a pipe could wait for ever.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file").into());
    }
    let version = (path.to_owned(), metadata.len(), metadata.modified().ok());
    let mut in_use = IN_USE.lock();
    in_use.retain(|(_, trace)| trace.strong_count() > 0);
    let known = in_use.iter().find(|(known, _)| *known == version);
    if let Some(trace) = known.and_then(|(_, trace)| trace.upgrade()) {
        return Ok(trace);
    }
    let trace = Arc::new(Trace::read(File::open(path)?)?);
    in_use.push((version, Arc::downgrade(&trace)));
    Ok(trace)
}
