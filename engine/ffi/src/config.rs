//! The settings, channels and keys that a client, a room or a server starts from.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::time::Duration;

use drumfire::settings::{Layers, Settings};
use drumfire::{ChannelSpec, Config, Delivery, Server};

use crate::arguments::{self, array, narrow, new_handle, os_string, parse, required, string};
use crate::status::{DrumfireStatus, Failure, call, free, lock};

/// Settings, channels and keys. Each side ignores what concerns only the other.
pub struct DrumfireConfig(Mutex<Settings>);

/// The ids of channels. The first five are ready-made, each with the delivery mode of its name.
#[repr(u32)]
#[allow(dead_code, reason = "these are names for the header")]
pub enum DrumfireChannel {
    Unreliable = 0,
    Sequenced = 1,
    Reliable = 2,
    Ordered = 3,
    Latest = 4,
    /// The first of the 64 that a game may define.
    Custom = 5,
}

/// What a channel guarantees about its messages.
#[repr(u32)]
pub enum DrumfireDelivery {
    /// Arrives whole or not at all, at most once.
    Unreliable = 0,
    /// Unreliable, and never older than a message already delivered with the same key.
    Sequenced = 1,
    /// Arrives exactly once, in any order.
    Reliable = 2,
    /// Arrives exactly once, in the order sent.
    ReliableOrdered = 3,
    /// The newest message of each key arrives; those that it superseded need not.
    ReliableLatest = 4,
}

/// A copy to start from, with null for the defaults.
pub fn copy(config: Option<&DrumfireConfig>) -> Result<Config, Failure> {
    Ok(copy_settings(config)?.engine)
}

/// The same, with the settings of the process around the engine.
pub fn copy_settings(config: Option<&DrumfireConfig>) -> Result<Settings, Failure> {
    config.map_or_else(|| Ok(Settings::default()), |config| Ok(lock(&config.0)?.clone()))
}

/// Binds a server with these settings and their key files: at an address, or else on "serve.listen".
pub fn bind(settings: &Settings, address: Option<&str>) -> Result<Server, Failure> {
    Ok(match address {
        Some(address) => Server::bind(address, settings.server_config()?)?,
        None => settings.bind()?,
    })
}

/// A change that fails leaves the config as it was.
fn change(
    config: Option<&DrumfireConfig>,
    change: impl FnOnce(Config) -> Result<Config, Failure>,
) -> DrumfireStatus {
    call(|| {
        let mut config = lock(&required("config", config)?.0)?;
        config.engine = change(config.engine.clone())?;
        Ok(())
    })
}

fn delivery_of(number: u32) -> Result<Delivery, Failure> {
    let modes = [
        (DrumfireDelivery::Unreliable, Delivery::Unreliable),
        (DrumfireDelivery::Sequenced, Delivery::Sequenced),
        (DrumfireDelivery::Reliable, Delivery::Reliable),
        (DrumfireDelivery::ReliableOrdered, Delivery::ReliableOrdered),
        (DrumfireDelivery::ReliableLatest, Delivery::ReliableLatest),
    ];
    let found = modes.into_iter().find_map(|(ours, mode)| (ours as u32 == number).then_some(mode));
    found.ok_or_else(|| Failure::argument(format_args!("delivery {number} is out of range")))
}

/// Makes a config with the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_config_new(
    config: Option<&mut MaybeUninit<*mut DrumfireConfig>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("config", config)?;
        *out = Box::into_raw(Box::new(DrumfireConfig(Mutex::default())));
        Ok(())
    })
}

/// Frees a config, which may be null. What was started from it has a copy of its own.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_config_free(config: Option<Box<DrumfireConfig>>) {
    free(config);
}

/// Changes one of the settings in docs/reference/settings.md, such as "connection.timeout" to "5s".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_config_set(
    config: Option<&DrumfireConfig>,
    key: *const c_char,
    value: *const c_char,
) -> DrumfireStatus {
    call(|| {
        let mut settings = lock(&required("config", config)?.0)?;
        // SAFETY: the header's rule for text.
        let (key, value) = unsafe { (string("key", key)?, string("value", value)?) };
        if settings.engine.get(key).is_none() && settings.keys().contains(&key) {
            return Ok(settings.set(key, value, "drumfire_config_set")?);
        }
        Ok(settings.engine.set(key, value)?)
    })
}

/// Reads the layers of docs/reference/settings.md over the config: each "--config FILE" among the arguments,
/// the DRUMFIRE_SECTION__KEY variables, and each "--set KEY=VALUE". It skips other arguments, so
/// pass all of main's. On a failure the config stays as it was. Every way to start a server or a
/// relay uses the key files that these settings name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_config_load(
    config: Option<&DrumfireConfig>,
    arguments: *const *const c_char,
    count: usize,
) -> DrumfireStatus {
    call(|| {
        let mut settings = lock(&required("config", config)?.0)?;
        // SAFETY: the header's rules for data and text.
        let arguments = unsafe {
            let pointers = array("arguments", arguments, count)?.iter();
            pointers
                .map(|argument| os_string("an argument", *argument))
                .collect::<Result<Vec<_>, _>>()?
        };
        *settings = Layers::from_args(arguments)?.0.load(settings.clone())?;
        Ok(())
    })
}

/// Defines a channel from 5 to 68, or redefines a ready-made one. Both ends must agree on each
/// channel's DrumfireDelivery; the rest is the sender's own affair. A higher `priority` (-128 to
/// 127) goes first, and channels of one priority share by `weight` (to 255). `budget` is the bytes
/// that may wait (to 512 MiB), and `expiry_ms` how long an unreliable message may. Zero gives the
/// default for each.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_config_set_channel(
    config: Option<&DrumfireConfig>,
    channel: u32,
    delivery: u32,
    priority: i32,
    weight: u32,
    budget: u32,
    expiry_ms: u32,
) -> DrumfireStatus {
    change(config, |config| {
        let mut spec = ChannelSpec::new(delivery_of(delivery)?)
            .priority(narrow("priority", priority)?)
            .weight(narrow("weight", weight)?);
        match budget {
            0 => {}
            1..=0x2000_0000 => spec = spec.budget(budget as usize),
            _ => return Err(Failure::argument(format_args!("budget {budget} is out of range"))),
        }
        if expiry_ms > 0 {
            spec = spec.expiry(Duration::from_millis(expiry_ms.into()));
        }
        Ok(config.with_channel(arguments::channel(channel)?, spec))
    })
}

/// Gives a client up to 512 bytes to send, encrypted, as it joins: a name, a password. Joining a
/// room sends its own instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_config_set_join_data(
    config: Option<&DrumfireConfig>,
    data: *const u8,
    size: usize,
) -> DrumfireStatus {
    // SAFETY: the header's rule for data.
    change(config, |config| Ok(config.with_join_data(unsafe { array("data", data, size) }?)))
}

/// Has a client join with a ticket: the text "drumfire-ticket-1-..." from the game's backend.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_config_set_pass(
    config: Option<&DrumfireConfig>,
    pass: *const c_char,
) -> DrumfireStatus {
    // SAFETY: the header's rule for text.
    change(config, |config| Ok(config.with_pass(parse(unsafe { string("pass", pass) }?)?)))
}

/// Has a client without a ticket accept only the server with this "drumfire-public-key-1-...".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_config_set_pinned_key(
    config: Option<&DrumfireConfig>,
    key: *const c_char,
) -> DrumfireStatus {
    // SAFETY: the header's rule for text.
    change(config, |config| Ok(config.with_pinned_key(parse(unsafe { string("key", key) }?)?)))
}

/// Gives a server a lasting identity, a "drumfire-server-key-1-...", in place of a new one at each
/// start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_config_set_server_key(
    config: Option<&DrumfireConfig>,
    key: *const c_char,
) -> DrumfireStatus {
    // SAFETY: the header's rule for text.
    change(config, |config| Ok(config.with_server_key(parse(unsafe { string("key", key) }?)?)))
}

/// Adds a "drumfire-ticket-key-1-..." whose tickets a server accepts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_config_add_ticket_key(
    config: Option<&DrumfireConfig>,
    key: *const c_char,
) -> DrumfireStatus {
    // SAFETY: the header's rule for text.
    change(config, |config| Ok(config.with_ticket_key(parse(unsafe { string("key", key) }?)?)))
}

/// Has a server's game decide who gets in, by answering each JOINING event.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_config_enable_vetting(
    config: Option<&DrumfireConfig>,
) -> DrumfireStatus {
    change(config, |config| Ok(config.with_vetting()))
}
