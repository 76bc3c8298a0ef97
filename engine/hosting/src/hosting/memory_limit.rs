//! Fits the engine's memory limits into the cgroup's. Past its own limits the engine slows those
//! who cause it; past the cgroup's, the kernel ends everybody's game.

use crate::settings::syntax::{Size, Syntax};
use crate::settings::{Settings, SettingsError};

/// Each limit, and the part of the cgroup's that it may have. The rest is for connections, socket
/// buffers and the game.
const SHARES: [(&str, u64); 3] =
    [("limits.memory", 2), ("limits.inbox_memory", 32), ("limits.fragment_memory", 32)];
const BYTES: Size = Size(0, u64::MAX);

/// Lowers the limits that nobody set.
pub fn fit(settings: &mut Settings, cgroup: Option<u64>) -> Result<(), SettingsError> {
    let Some(cgroup) = cgroup else { return Ok(()) };
    for (key, divisor) in SHARES {
        let limit = settings.engine.get(key).and_then(|text| BYTES.parse(&text));
        let limit = limit.expect("a setting reads back") as u64;
        let share_mib = ((cgroup / divisor) >> 20).max(1);
        if settings.origin(key).is_none() && limit > share_mib << 20 {
            settings.set(key, &format!("{share_mib}MiB"), "the cgroup's memory limit")?;
            tracing::info!("{key} is {share_mib}MiB, to fit the cgroup's memory limit");
        } else if limit > cgroup {
            tracing::warn!("{key} is more than the cgroup's memory limit of {cgroup} bytes");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_shrink_to_fit_unless_they_were_set_and_never_grow() {
        let limits = |cgroup, memory: Option<&str>| {
            let mut settings = Settings::default();
            memory.iter().for_each(|size| settings.set("limits.memory", size, "--set").unwrap());
            fit(&mut settings, cgroup).unwrap();
            settings.server_config().unwrap();
            SHARES.map(|(key, _)| settings.engine.get(key).unwrap())
        };
        assert_eq!(limits(Some(256 << 20), None), ["128MiB", "8MiB", "8MiB"]);
        assert_eq!(limits(Some(256 << 20), Some("200MiB")), ["200MiB", "8MiB", "8MiB"]);
        assert_eq!(limits(Some(64 << 30), None), limits(None, None));
    }
}
