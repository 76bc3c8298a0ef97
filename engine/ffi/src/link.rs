//! The state of a connection's link, as plain data.

use std::mem::MaybeUninit;
use std::time::Duration;

use drumfire::{Client, LinkStats, SendError};

use crate::arguments::required;
use crate::status::Failure;

/// The state of the link to a player or to the server. Times are in microseconds.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DrumfireLink {
    /// The smoothed round-trip time, without the time that either game takes to poll.
    pub rtt_us: u64,
    /// Its mean deviation.
    pub jitter_us: u64,
    /// The time since the server started. On a client it is an estimate, and 0 until there is one.
    pub server_time_us: u64,
    /// The bytes a second that the link is taken to carry.
    pub rate: u64,
    /// How many more bytes of game traffic the tick that was asked about has room for.
    pub sendable: u64,
    /// The share of the last hundred or so datagrams sent that were lost, from 0 to 1.
    pub loss: f32,
}

/// How a connection has adapted to its path.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DrumfirePath {
    /// The most bytes that this end now puts in a datagram.
    pub datagram_size: u32,
    /// The parity sent with the latest fragmented message, as a share of its size.
    pub parity: f32,
    /// The share of the last hundred or so fragmented messages received that needed parity.
    pub repaired: f32,
}

pub fn report(
    stats: Option<LinkStats>,
    server_time: Duration,
    tick_us: u32,
    out: Option<&mut MaybeUninit<DrumfireLink>>,
) -> Result<(), Failure> {
    let (out, stats) = (required("link", out)?, stats.ok_or(SendError::NotConnected)?);
    out.write(DrumfireLink {
        rtt_us: micros(stats.rtt()),
        jitter_us: micros(stats.jitter()),
        server_time_us: micros(server_time),
        rate: stats.rate(),
        sendable: stats.sendable(Duration::from_micros(tick_us.into())) as u64,
        loss: stats.loss(),
    });
    Ok(())
}

pub fn report_client(
    client: &Client,
    tick_us: u32,
    out: Option<&mut MaybeUninit<DrumfireLink>>,
) -> Result<(), Failure> {
    report(client.link(), client.server_time().unwrap_or_default(), tick_us, out)
}

/// Apart from [`DrumfireLink`], whose size callers have compiled in.
pub fn report_silence(
    stats: Option<LinkStats>,
    out: Option<&mut MaybeUninit<u64>>,
) -> Result<(), Failure> {
    let (out, stats) = (required("silence_us", out)?, stats.ok_or(SendError::NotConnected)?);
    out.write(micros(stats.silence()));
    Ok(())
}

pub fn report_path(
    stats: Option<LinkStats>,
    out: Option<&mut MaybeUninit<DrumfirePath>>,
) -> Result<(), Failure> {
    let (out, stats) = (required("path", out)?, stats.ok_or(SendError::NotConnected)?);
    let datagram_size = stats.datagram_size() as u32;
    out.write(DrumfirePath { datagram_size, parity: stats.parity(), repaired: stats.repaired() });
    Ok(())
}

pub fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}
