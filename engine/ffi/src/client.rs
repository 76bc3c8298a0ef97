//! A connection to a server.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use drumfire::{Client, SendError};

use crate::arguments::{Loan, array, message, new_handle, required, string};
use crate::config::{self, DrumfireConfig};
use crate::events::{DrumfireEvent, Events};
use crate::link::{DrumfireLink, DrumfirePath, report_client, report_path, report_silence};
use crate::reason::{DrumfireReason, explain};
use crate::status::{DrumfireStatus, Outcome, call, free, lock};

/// A connection to a server. It has a network thread of its own, so a game that is busy loading a
/// level is not timed out.
pub struct DrumfireClient(Mutex<State>);

struct State {
    events: Events,
    client: Client,
}

pub fn with<T: Outcome>(
    client: Option<&DrumfireClient>,
    act: impl FnOnce(&mut Client) -> T,
) -> DrumfireStatus {
    call(|| act(&mut lock(&required("client", client)?.0)?.client).into_result())
}

/// Connects to "HOST:PORT", and blocks until the server has let the player in or the attempt has
/// failed: for the name lookup, the handshake ("connection.connect_timeout") and any vetting.
/// `config` may be null for the defaults. `why_not` may be null, and is filled in when the status is
/// CANNOT_CONNECT. On any failure, `*client` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_client_connect(
    address: *const c_char,
    config: Option<&DrumfireConfig>,
    client: Option<&mut MaybeUninit<*mut DrumfireClient>>,
    why_not: Option<&mut MaybeUninit<DrumfireReason>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("client", client)?;
        // SAFETY: the header's rule for text.
        let address = unsafe { string("address", address) }?;
        let client = Client::connect(address, config::copy(config)?)
            .map_err(|error| explain(error, why_not))?;
        *out = handle(client);
        Ok(())
    })
}

fn handle(client: Client) -> *mut DrumfireClient {
    Box::into_raw(Box::new(DrumfireClient(Mutex::new(State { events: Events::default(), client }))))
}

/// Like drumfire_client_connect, but returns at once, even before a name has been looked up. The
/// first event is CONNECTED, or DISCONNECTED with the reason why not. To cancel, close or free it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_client_begin_connect(
    address: *const c_char,
    config: Option<&DrumfireConfig>,
    client: Option<&mut MaybeUninit<*mut DrumfireClient>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("client", client)?;
        // SAFETY: the header's rule for text.
        let address = unsafe { string("address", address) }?;
        *out = handle(Client::begin_connect(address, config::copy(config)?)?);
        Ok(())
    })
}

/// Frees a client, which may be null. If it is still connected, this closes it and blocks while its
/// reliable data keeps arriving: see "connection.close_deadline".
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_free(client: Option<Box<DrumfireClient>>) {
    free(client);
}

/// Lends all that has happened since the last poll, sorted, until the next poll or the free. If
/// nothing has, it first waits for up to `timeout_ms`; a game loop passes 0.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_poll(
    client: Option<&DrumfireClient>,
    timeout_ms: u32,
    events: Option<&mut MaybeUninit<*const DrumfireEvent>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> DrumfireStatus {
    call(|| {
        let loan = Loan::new("events", events, count)?;
        let State { events, client } = &mut *lock(&required("client", client)?.0)?;
        loan.lend(events.replace(timeout_ms, |timeout| client.wait(timeout))?);
        Ok(())
    })
}

/// Copies and queues a message, until the flush. On a sequenced or reliable-latest channel it
/// supersedes only messages with the same `key`. A `receipt` other than 0 asks for a RECEIPT event
/// with that number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_client_send(
    client: Option<&DrumfireClient>,
    channel: u32,
    key: u32,
    receipt: u64,
    data: *const u8,
    size: usize,
) -> DrumfireStatus {
    with(client, |client| {
        // SAFETY: the header's rule for data.
        let data = unsafe { array("data", data, size) }?;
        Ok(client.send_message(message(channel, key, receipt, data)?)?)
    })
}

/// Sends what has been queued. Call it once a tick.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_flush(client: Option<&DrumfireClient>) -> DrumfireStatus {
    with(client, Client::flush)
}

/// Flushes and begins to close, without waiting; DISCONNECTED follows once the reliable data has
/// arrived. The server is told the code and the first 255 bytes of the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_client_close(
    client: Option<&DrumfireClient>,
    code: u32,
    text: *const c_char,
) -> DrumfireStatus {
    with(client, |client| {
        // SAFETY: the header's rule for text.
        client.close(code, unsafe { string("text", text) }?);
        Ok(())
    })
}

/// Like drumfire_client_close, but at once: what is still queued is dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_client_abort(
    client: Option<&DrumfireClient>,
    code: u32,
    text: *const c_char,
) -> DrumfireStatus {
    with(client, |client| {
        // SAFETY: the header's rule for text.
        client.abort(code, unsafe { string("text", text) }?);
        Ok(())
    })
}

/// Estimates, while connected, the tick that the server is in and the first that will see a message
/// flushed now. Tick n begins when drumfire_server_time is n / `rate` seconds.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_ticks(
    client: Option<&DrumfireClient>,
    rate: u32,
    server_tick: Option<&mut MaybeUninit<f64>>,
    arrival_tick: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    with(client, |client| {
        let server_tick = required("server_tick", server_tick)?;
        let arrival_tick = required("arrival_tick", arrival_tick)?;
        let ticks = client.server_tick(rate).zip(client.arrival_tick(rate));
        let (now, arrival) = ticks.ok_or(SendError::NotConnected)?;
        server_tick.write(now);
        arrival_tick.write(arrival);
        Ok(())
    })
}

/// The state of the link, while connected. `tick_us` is the tick that `sendable` is for.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_link(
    client: Option<&DrumfireClient>,
    tick_us: u32,
    link: Option<&mut MaybeUninit<DrumfireLink>>,
) -> DrumfireStatus {
    with(client, |client| report_client(client, tick_us, link))
}

/// The microseconds since the server was last heard, while connected. An idle server is heard every
/// second or two. The figures of the link stand still while this grows.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_silence(
    client: Option<&DrumfireClient>,
    silence_us: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    with(client, |client| report_silence(client.link(), silence_us))
}

/// The datagram size and the parity on the path to the server.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_path(
    client: Option<&DrumfireClient>,
    path: Option<&mut MaybeUninit<DrumfirePath>>,
) -> DrumfireStatus {
    with(client, |client| report_path(client.link(), path))
}
