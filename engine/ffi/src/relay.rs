//! The relay, in the game's own process. It has no threads of its own, so that the game's hooks run
//! only inside its own calls.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use drumfire::rooms::{Command, Key, Origin, Relay, RelayHooks, Scope};
use drumfire::{Channel, Join, Server};

use crate::arguments::{new_handle, put, required, string};
use crate::config::{self, DrumfireConfig};
use crate::events::start;
use crate::hosting::Hosting;
use crate::room_commands::DrumfireScope;
use crate::server::DrumfireServerInfo;
use crate::status::{DrumfireStatus, Failure, call, free};
use crate::text::c_text;
use crate::turns::Turns;

/// A server that runs game `rooms`, as `drumfire serve` does.
pub struct DrumfireRelay(Turns<State>);

/// What a relay's hook is asked about. It lasts for the call.
#[repr(C)]
pub struct DrumfireVetting {
    pub kind: DrumfireVettingKind,
    /// The sender; 0 for a join.
    pub member: u32,
    /// A message's channel, or a write's DrumfireScope.
    pub channel: u32,
    pub key: u32,
    /// The account that the player's ticket vouches for, if `has_account`.
    pub account: u64,
    pub data: *const u8,
    pub size: usize,
    /// Empty for the lobby.
    pub room: [c_char; 64],
    pub name: [c_char; 64],
    pub has_account: bool,
    /// Whether a write is of the room's or the host's state, and not the member's own.
    pub for_room: bool,
}

/// What a hook is asked about. Allow kinds that you do not know.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum DrumfireVettingKind {
    /// A join, with the profile in `data`. A refusal is DRUMFIRE_DISMISSAL_REFUSED.
    Join = 1,
    /// A message: `channel`, `key`, `data`. A refused one is dropped.
    Message = 2,
    /// A write of the property `name`, with `data` empty for a removal. A refusal is
    /// DRUMFIRE_DENIAL_FORBIDDEN.
    Property = 3,
    /// The same, of the retained message `key`.
    Retained = 4,
}

/// Returns whether to allow it. It must not call the relay, throw, or jump out.
pub type DrumfireHook =
    Option<extern "C" fn(context: *mut c_void, vetting: *const DrumfireVetting) -> bool>;

struct State {
    relay: Option<Relay>,
    server: Server,
    /// After the server, so that a fleet hears of the end once the players are gone.
    hosting: Hosting,
}

impl Drop for State {
    fn drop(&mut self) {
        // A relay that has failed has nothing left to pass on.
        self.relay.take().map(|relay| relay.finish(&mut self.server));
    }
}

struct Hooks {
    hook: extern "C" fn(*mut c_void, *const DrumfireVetting) -> bool,
    /// The game's pointer, which only the game reads.
    context: usize,
}

impl Hooks {
    fn ask(&self, vetting: &DrumfireVetting) -> bool {
        (self.hook)(std::ptr::with_exposed_provenance_mut(self.context), vetting)
    }
}

impl DrumfireVetting {
    fn new(
        kind: DrumfireVettingKind,
        room: &str,
        account: Option<u64>,
        data: &[u8],
    ) -> DrumfireVetting {
        DrumfireVetting {
            kind,
            member: 0,
            channel: 0,
            key: 0,
            account: account.unwrap_or(0),
            data: start(data),
            size: data.len(),
            room: c_text(room),
            name: [0; 64],
            has_account: account.is_some(),
            for_room: false,
        }
    }

    fn sent(kind: DrumfireVettingKind, from: Origin<'_>, data: &[u8]) -> DrumfireVetting {
        let member = from.member.id().to_bits();
        DrumfireVetting {
            member,
            ..DrumfireVetting::new(kind, from.room, from.member.account(), data)
        }
    }
}

impl RelayHooks for Hooks {
    fn vet_join(&self, join: &Join, room: Option<&str>, profile: &[u8]) -> Result<(), String> {
        let (kind, account) =
            (DrumfireVettingKind::Join, join.ticket().map(|ticket| ticket.account()));
        let allowed = self.ask(&DrumfireVetting::new(kind, room.unwrap_or(""), account, profile));
        allowed.then_some(()).ok_or_else(|| "the game refused the join".into())
    }

    fn vet_message(&self, from: Origin<'_>, channel: Channel, key: u16, data: &[u8]) -> bool {
        let sent = DrumfireVetting::sent(DrumfireVettingKind::Message, from, data);
        self.ask(&DrumfireVetting { channel: channel.id().into(), key: key.into(), ..sent })
    }

    fn vet_command(&self, from: Origin<'_>, command: &Command) -> bool {
        let Command::Write { scope, key, value, .. } = command else { return true };
        let data = value.as_deref().unwrap_or_default();
        let mut vetting = DrumfireVetting::sent(DrumfireVettingKind::Property, from, data);
        vetting.for_room = *scope != Scope::Me;
        vetting.channel = match scope {
            Scope::Me => DrumfireScope::Me,
            Scope::Host => DrumfireScope::Host,
            _ => DrumfireScope::Room,
        } as u32;
        match key {
            Key::Property(name) => vetting.name = c_text(name),
            Key::Retained(key) => {
                vetting.kind = DrumfireVettingKind::Retained;
                vetting.key = *key;
            }
        }
        self.ask(&vetting)
    }
}

fn with(
    relay: Option<&DrumfireRelay>,
    act: impl FnOnce(&mut State) -> Result<(), Failure>,
) -> DrumfireStatus {
    call(|| act(&mut *required("relay", relay)?.0.take()?))
}

/// Without `services`, it is not hosted.
fn launch(
    config: Option<&DrumfireConfig>,
    (address, services): (Option<&str>, Option<u32>),
    hook: DrumfireHook,
    context: *mut c_void,
) -> Result<*mut DrumfireRelay, Failure> {
    let mut settings = config::copy_settings(config)?;
    let mut hosting =
        services.map(|flags| Hosting::new(&mut settings, flags)).transpose()?.unwrap_or_default();
    let (mut rooms, context) = (settings.program.relay_config(), context.expose_provenance());
    rooms.workers = 0;
    rooms.hooks = hook.map(|hook| Arc::new(Hooks { hook, context }) as _);
    settings.engine = rooms.apply(settings.engine);
    let mut server = config::bind(&settings, address)?;
    let relay = Relay::start(&mut server, rooms)?;
    hosting.start(&mut server, Some(relay.handle()))?;
    let (inbox, state) = (server.inbox_id(), State { relay: Some(relay), server, hosting });
    Ok(Box::into_raw(Box::new(DrumfireRelay(Turns::new(state, inbox)))))
}

/// Binds as drumfire_server_bind does. The "rooms" settings apply, but for workers and gather.
/// `hook`, which may be null, is called with `context` inside drumfire_relay_step and
/// drumfire_relay_free, on their thread, and at no other time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_relay_bind(
    address: *const c_char,
    config: Option<&DrumfireConfig>,
    hook: DrumfireHook,
    context: *mut c_void,
    relay: Option<&mut MaybeUninit<*mut DrumfireRelay>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("relay", relay)?;
        // SAFETY: the header's rule for text.
        let address = unsafe { string("address", address) }?;
        *out = launch(config, (Some(address), None), hook, context)?;
        Ok(())
    })
}

/// Starts a relay as drumfire_server_host starts a server. Its metrics and its admin socket also
/// show the rooms. `hook` is as for drumfire_relay_bind. Ask drumfire_relay_is_over after each step.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_relay_host(
    config: Option<&DrumfireConfig>,
    services: u32,
    hook: DrumfireHook,
    context: *mut c_void,
    relay: Option<&mut MaybeUninit<*mut DrumfireRelay>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("relay", relay)?;
        *out = launch(config, (None, Some(services)), hook, context)?;
        Ok(())
    })
}

/// As drumfire_server_is_over. A drain also waits for the slots that rooms hold.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_relay_is_over(
    relay: Option<&DrumfireRelay>,
    over: Option<&mut MaybeUninit<bool>>,
) -> DrumfireStatus {
    with(relay, |State { server, hosting, .. }| {
        required("over", over)?.write(hosting.is_over(server)?);
        Ok(())
    })
}

/// As drumfire_server_metrics_port.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_relay_metrics_port(
    relay: Option<&DrumfireRelay>,
    port: Option<&mut MaybeUninit<u32>>,
) -> DrumfireStatus {
    with(relay, |state| put("port", port, state.hosting.metrics_port().into()))
}

/// Frees a relay, which may be null. It passes on what it holds, and then blocks as
/// drumfire_server_free does.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_relay_free(relay: Option<Box<DrumfireRelay>>) {
    free(relay);
}

/// Does the relay's work, after waiting up to `timeout_ms` for any. Call it once a tick with 0, or
/// in a loop on a thread of its own.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_relay_step(
    relay: Option<&DrumfireRelay>,
    timeout_ms: u32,
) -> DrumfireStatus {
    call(|| {
        let State { relay, server, .. } = &mut *required("relay", relay)?.0.take_to_wait()?;
        let relay = relay.as_mut().expect("only the free takes it");
        Ok(relay.step(server, Duration::from_millis(timeout_ms.into()))?)
    })
}

/// The relay's port and public key.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_relay_info(
    relay: Option<&DrumfireRelay>,
    info: Option<&mut MaybeUninit<DrumfireServerInfo>>,
) -> DrumfireStatus {
    with(relay, |State { server, .. }| put("info", info, DrumfireServerInfo::of(server)))
}

/// Sends the first 255 bytes of the text to every member, as ANNOUNCEMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_relay_announce(
    relay: Option<&DrumfireRelay>,
    text: *const c_char,
) -> DrumfireStatus {
    with(relay, |State { server, .. }| {
        // SAFETY: the header's rule for text.
        server.announce(unsafe { string("text", text) }?);
        Ok(())
    })
}
