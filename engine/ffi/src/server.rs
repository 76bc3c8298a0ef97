//! A server with one inbox and one send handle.

use std::collections::HashMap;
use std::ffi::c_char;
use std::mem::MaybeUninit;

use drumfire::{KeptSlot, Message, PlayerId, Sender, Server};

use crate::arguments::{Loan, array, message, new_handle, put, required, string};
use crate::config::{self, DrumfireConfig};
use crate::events::{DrumfireEvent, Events};
use crate::hosting::Hosting;
use crate::link::{DrumfireLink, DrumfirePath, micros, report, report_path, report_silence};
use crate::status::{DrumfireStatus, Failure, Outcome, call, free};
use crate::text::c_text;
use crate::turns::Turns;

/// A game server and its threads.
pub struct DrumfireServer(Turns<State>);

/// Where a server listens, and how clients know it.
#[repr(C)]
pub struct DrumfireServerInfo {
    /// The port, also when it was left to the system.
    pub port: u32,
    /// The "drumfire-public-key-1-..." that clients can pin.
    pub public_key: [c_char; 96],
}

pub struct State {
    pub events: Events,
    refused: Vec<u64>,
    /// By the id of the player whom each was kept for.
    pub slots: HashMap<u64, KeptSlot>,
    pub server: Server,
    /// After the server, so that a fleet hears of the end once the players are gone.
    pub hosting: Hosting,
}

pub fn with<T: Outcome>(
    server: Option<&DrumfireServer>,
    act: impl FnOnce(&mut State) -> T,
) -> DrumfireStatus {
    call(|| act(&mut *required("server", server)?.0.take()?).into_result())
}

/// Ends a player's connection in one of the ways that tell them a code and a text.
///
/// # Safety
/// The header's rule for text.
pub unsafe fn end_player(
    server: Option<&DrumfireServer>,
    player: u64,
    code: u32,
    text: *const c_char,
    end: fn(&mut Sender, PlayerId, u32, &str),
) -> DrumfireStatus {
    with(server, |state| {
        // SAFETY: the caller vouches for it.
        let text = unsafe { string("text", text) }?;
        end(state.server.sender(), PlayerId::from_bits(player), code, text);
        Ok(())
    })
}

impl DrumfireServerInfo {
    pub fn of(server: &Server) -> DrumfireServerInfo {
        let (port, public_key) = (server.local_addr().port().into(), c_text(server.public_key()));
        DrumfireServerInfo { port, public_key }
    }
}

impl State {
    fn send_many(
        &mut self,
        players: Vec<PlayerId>,
        message: Message<'_>,
        loan: Option<Loan<'_, u64>>,
    ) -> Result<(), Failure> {
        let refused = self.server.sender().send_many(players, message)?;
        self.refused = refused.into_iter().map(PlayerId::to_bits).collect();
        if let Some(loan) = loan {
            loan.lend(&self.refused);
        }
        Ok(())
    }
}

/// A caller who does not care who was refused passes null for both.
fn refusals<'a>(
    refused: Option<&'a mut MaybeUninit<*const u64>>,
    count: Option<&'a mut MaybeUninit<usize>>,
) -> Result<Option<Loan<'a, u64>>, Failure> {
    if refused.is_none() && count.is_none() {
        return Ok(None);
    }
    Loan::new("refused", refused, count).map(Some)
}

/// Binds "IP:PORT" and starts the threads. "[::]:PORT" takes IPv4 and IPv6 players alike. `config`
/// may be null for the defaults. On any failure, `*server` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_server_bind(
    address: *const c_char,
    config: Option<&DrumfireConfig>,
    server: Option<&mut MaybeUninit<*mut DrumfireServer>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("server", server)?;
        // SAFETY: the header's rule for text.
        let address = unsafe { string("address", address) }?;
        let settings = config::copy_settings(config)?;
        *out = handle(config::bind(&settings, Some(address))?, Hosting::default());
        Ok(())
    })
}

fn handle(server: Server, hosting: Hosting) -> *mut DrumfireServer {
    let (events, refused, slots) = Default::default();
    let inbox = server.inbox_id();
    let state = State { events, refused, slots, server, hosting };
    Box::into_raw(Box::new(DrumfireServer(Turns::new(state, inbox))))
}

/// Starts a server as `drumfire serve` does: on "serve.listen", with the keys from "serve.key_file"
/// and "tickets.key_files", and with the `services`, which are DrumfireService values ORed together.
/// Ask drumfire_server_is_over on each tick. `config` may be null for the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_host(
    config: Option<&DrumfireConfig>,
    services: u32,
    server: Option<&mut MaybeUninit<*mut DrumfireServer>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("server", server)?;
        let mut settings = config::copy_settings(config)?;
        let mut hosting = Hosting::new(&mut settings, services)?;
        let mut server = config::bind(&settings, None)?;
        hosting.start(&mut server, None)?;
        *out = handle(server, hosting);
        Ok(())
    })
}

/// Acts on signals and on the fleet, and says whether it is time to free a hosted server: a drain has
/// begun, and its last player has left and no slot is kept, or "serve.drain_deadline" has passed. The first call tells
/// the fleet that players can join.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_is_over(
    server: Option<&DrumfireServer>,
    over: Option<&mut MaybeUninit<bool>>,
) -> DrumfireStatus {
    with(server, |State { server, hosting, .. }| {
        required("over", over)?.write(hosting.is_over(server)?);
        Ok(())
    })
}

/// The port of /metrics, /healthz and /readyz, or 0 if they are not served.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_metrics_port(
    server: Option<&DrumfireServer>,
    port: Option<&mut MaybeUninit<u32>>,
) -> DrumfireStatus {
    with(server, |state| put("port", port, state.hosting.metrics_port().into()))
}

/// The microseconds since the server started, by which clients estimate its time and its tick.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_time(
    server: Option<&DrumfireServer>,
    time_us: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    with(server, |state| put("time_us", time_us, micros(state.server.time())))
}

/// Frees a server, which may be null. This closes every player, blocks while their reliable data
/// keeps arriving (see "connection.close_deadline"), and stops the threads.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_free(server: Option<Box<DrumfireServer>>) {
    free(server);
}

/// The server's port and public key.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_info(
    server: Option<&DrumfireServer>,
    info: Option<&mut MaybeUninit<DrumfireServerInfo>>,
) -> DrumfireStatus {
    with(server, |State { server, .. }| put("info", info, DrumfireServerInfo::of(server)))
}

/// Lends all that has happened since the last poll, sorted, until the next poll or the free. If
/// nothing has, it first waits for up to `timeout_ms`, or until another thread calls the server;
/// a server with a tick passes 0.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_poll(
    server: Option<&DrumfireServer>,
    timeout_ms: u32,
    events: Option<&mut MaybeUninit<*const DrumfireEvent>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> DrumfireStatus {
    call(|| {
        let loan = Loan::new("events", events, count)?;
        let State { events, server, .. } = &mut *required("server", server)?.0.take_to_wait()?;
        loan.lend(events.replace(timeout_ms, |timeout| server.wait(timeout))?);
        Ok(())
    })
}

/// Copies and queues a message for one player, until the flush. `key` and `receipt` are as in
/// drumfire_client_send.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_server_send(
    server: Option<&DrumfireServer>,
    player: u64,
    channel: u32,
    key: u32,
    receipt: u64,
    data: *const u8,
    size: usize,
) -> DrumfireStatus {
    with(server, |State { server, .. }| {
        // SAFETY: the header's rule for data.
        let message = message(channel, key, receipt, unsafe { array("data", data, size) }?)?;
        Ok(server.sender().send_message(PlayerId::from_bits(player), message)?)
    })
}

/// Queues one copy of a message for many players, and skips those who are gone. One who cannot take
/// it does not fail the call: `refused` lends their ids until the next send to many, broadcast or
/// free has returned. `refused` and `refused_count` may both be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_server_send_many(
    server: Option<&DrumfireServer>,
    players: *const u64,
    player_count: usize,
    channel: u32,
    key: u32,
    receipt: u64,
    data: *const u8,
    size: usize,
    refused: Option<&mut MaybeUninit<*const u64>>,
    refused_count: Option<&mut MaybeUninit<usize>>,
) -> DrumfireStatus {
    with(server, |state| {
        let loan = refusals(refused, refused_count)?;
        // SAFETY: the header's rule for data. The players are copied at once, since they may be the
        // very list of refusals that this call replaces.
        let (players, data) = unsafe {
            (array("players", players, player_count)?.iter().copied(), array("data", data, size)?)
        };
        let players = players.map(PlayerId::from_bits).collect();
        state.send_many(players, message(channel, key, receipt, data)?, loan)
    })
}

/// drumfire_server_send_many, to all who were connected as of the last poll.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_server_broadcast(
    server: Option<&DrumfireServer>,
    channel: u32,
    key: u32,
    receipt: u64,
    data: *const u8,
    size: usize,
    refused: Option<&mut MaybeUninit<*const u64>>,
    refused_count: Option<&mut MaybeUninit<usize>>,
) -> DrumfireStatus {
    with(server, |state| {
        let loan = refusals(refused, refused_count)?;
        // SAFETY: the header's rule for data.
        let message = message(channel, key, receipt, unsafe { array("data", data, size) }?)?;
        state.send_many(state.server.players().collect(), message, loan)
    })
}

/// Sends what has been queued, with every accept, reject and close. Call it once a tick.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_flush(server: Option<&DrumfireServer>) -> DrumfireStatus {
    with(server, |state| state.server.flush())
}

/// Lets in a player who is JOINING. It does nothing for any other.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_accept(
    server: Option<&DrumfireServer>,
    player: u64,
) -> DrumfireStatus {
    with(server, |state| state.server.sender().accept(PlayerId::from_bits(player)))
}

/// Names a player's account for bans, listings and the log, for a game that checks accounts by itself.
/// Call it before drumfire_server_accept. If the account is banned, they are turned down or closed.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_set_account(
    server: Option<&DrumfireServer>,
    player: u64,
    account: u64,
) -> DrumfireStatus {
    with(server, |state| state.server.sender().set_account(PlayerId::from_bits(player), account))
}

/// Turns down a player who is JOINING. They are told the code and the first 255 bytes of the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_server_reject(
    server: Option<&DrumfireServer>,
    player: u64,
    code: u32,
    text: *const c_char,
) -> DrumfireStatus {
    // SAFETY: the header's rule for text.
    unsafe { end_player(server, player, code, text, Sender::reject) }
}

/// Closes a player's connection, once the reliable data sent to them has arrived. They are told the
/// code and the first 255 bytes of the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_server_close(
    server: Option<&DrumfireServer>,
    player: u64,
    code: u32,
    text: *const c_char,
) -> DrumfireStatus {
    // SAFETY: the header's rule for text.
    unsafe { end_player(server, player, code, text, Sender::close) }
}

/// Refuses all further joins. Those who are playing go on, and get a DRAINING event.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_drain(server: Option<&DrumfireServer>) -> DrumfireStatus {
    with(server, |state| state.server.drain())
}

/// The state of the link to a player. `tick_us` is the tick that `sendable` is for.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_link(
    server: Option<&DrumfireServer>,
    player: u64,
    tick_us: u32,
    link: Option<&mut MaybeUninit<DrumfireLink>>,
) -> DrumfireStatus {
    with(server, |State { server, .. }| {
        report(server.sender().link(PlayerId::from_bits(player)), server.time(), tick_us, link)
    })
}

/// The microseconds since a player was last heard, as drumfire_client_silence gives them.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_silence(
    server: Option<&DrumfireServer>,
    player: u64,
    silence_us: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    with(server, |State { server, .. }| {
        report_silence(server.sender().link(PlayerId::from_bits(player)), silence_us)
    })
}

/// The datagram size and the parity on the path to a player.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_path(
    server: Option<&DrumfireServer>,
    player: u64,
    path: Option<&mut MaybeUninit<DrumfirePath>>,
) -> DrumfireStatus {
    with(server, |State { server, .. }| {
        report_path(server.sender().link(PlayerId::from_bits(player)), path)
    })
}

/// One of the server's counters or gauges by its name, such as "players" or "resends".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_server_stat(
    server: Option<&DrumfireServer>,
    name: *const c_char,
    value: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    with(server, |state| {
        // SAFETY: the header's rule for text.
        let name = unsafe { string("name", name) }?;
        let unknown = || Failure::argument(format_args!("there is no stat {name:?}"));
        required("value", value)?
            .write(state.server.monitor().stats().get(name).ok_or_else(unknown)?);
        Ok(())
    })
}
