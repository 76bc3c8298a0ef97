//! A client without I/O, as a game polls it: frames, estimates of the server's ticks, and the link
//! of `link.simulate`. The native clients and the browser's each put a clock and I/O around it.

mod calls;
mod connection;
mod room;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use self::connection::ClientConnection;
pub use self::room::{NO_WELCOME, RoomSession};
use crate::config::ConfigOf;
use crate::config::section::Section;
use crate::connection::Handling;
use crate::counters::Counter;
use crate::entropy::Entropy;
use crate::frame::{FrameBuffers, FrameOwner};
use crate::link_model::{Link, PathSpec};
use crate::reason::clip;
use crate::time::{Instant, Time, period};
use crate::{ConfigError, Frame, LinkStats, Reason};

/// Allows for the time from a server's socket to its inbox, where datagrams gather under load.
const HANDLING: Duration = Duration::from_millis(2);
/// A game that has not polled for so long is idle. Loading a level is mostly quicker.
const IDLE_AFTER: Duration = Duration::from_secs(30);
/// A game that waits for events is made to poll this often, so that it does not look idle.
pub const POLL_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Session {
    pub connection: ClientConnection,
    /// With `link.simulate`: the uplink and the downlink.
    links: Option<Box<[Link<()>; 2]>>,
    spare: Arc<Spare>,
    /// Set while the game cannot be played, as in a hidden tab. Its polls then show nothing.
    pub is_suspended: bool,
    /// A poll is not given the time, so the next `transmit` notes it.
    has_polled: bool,
    last_poll: Time,
}

/// The buffers of the last frame that was dropped.
#[derive(Debug, Default)]
struct Spare(Mutex<FrameBuffers>);

impl FrameOwner for Spare {
    fn take_back(&self, mut buffers: FrameBuffers) {
        buffers.batches.iter_mut().for_each(|events| events.recycle());
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = buffers;
    }
}

impl Session {
    /// Begins the handshake, at [`Time::ZERO`]. `load_traces` reads the files that `link.simulate` names.
    pub fn new(
        server: SocketAddr,
        config: &ConfigOf<impl Section>,
        mut entropy: Entropy,
        load_traces: impl FnOnce(PathSpec) -> Result<PathSpec, ConfigError>,
    ) -> Result<Session, ConfigError> {
        let link = config.settings.link.clone().map(load_traces).transpose()?;
        let links = link
            .map(|path| Box::new([path.up, path.down].map(|spec| Link::new(spec, entropy.u64()))));
        let connection = ClientConnection::new(server, config, entropy)?;
        Ok(Session {
            connection,
            links,
            spare: Arc::default(),
            is_suspended: false,
            has_polled: false,
            last_poll: Time::ZERO,
        })
    }

    #[inline]
    pub fn receive(&mut self, datagram: &mut [u8], arrived: Time) {
        match self.links.as_deref_mut() {
            Some([_, down]) => down.send(arrived, datagram, ()),
            None => self.connection.receive(datagram, arrived),
        }
    }

    /// Runs the timers and appends the next datagram to `out`. Returns whether there was one.
    #[inline]
    pub fn transmit(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        if std::mem::take(&mut self.has_polled) && !self.is_suspended {
            self.last_poll = now;
        }
        self.connection.set_idle(now - self.last_poll >= IDLE_AFTER);
        let Some([up, down]) = self.links.as_deref_mut() else {
            return self.connection.transmit(now, out);
        };
        while let Some((arrived, mut datagram, ())) = down.receive(now) {
            self.connection.receive(&mut datagram, arrived);
        }
        let start = out.len();
        while self.connection.transmit(now, out) {
            up.send(now, &out[start..], ());
            out.truncate(start);
        }
        up.receive(now).map(|(_, datagram, ())| out.extend(datagram)).is_some()
    }

    /// For the datagram that [`transmit`](Self::transmit) has just written.
    #[inline]
    pub fn handling(&self) -> Handling {
        match self.links {
            // A modelled link lets go of it long after it was written.
            Some(_) => Handling { may_segment: false, may_fragment: true },
            None => self.connection.handling(),
        }
    }

    /// When [`transmit`](Self::transmit) must next be called; `None` once all is over.
    #[inline]
    pub fn deadline(&self) -> Option<Time> {
        let links = self.links.iter().flat_map(|links| links.iter().map(Link::next_arrival));
        Some(links.fold(self.connection.deadline(), Time::min))
            .filter(|deadline| *deadline != Time::NEVER)
    }

    /// All that has happened since the last poll, sorted. `origin` is the instant of [`Time::ZERO`].
    pub fn poll(&mut self, origin: Instant) -> Frame {
        self.has_polled = true;
        let mut buffers =
            std::mem::take(&mut *self.spare.0.lock().unwrap_or_else(PoisonError::into_inner));
        buffers.batches.resize_with(1, Box::default);
        if self.has_events() {
            std::mem::swap(&mut buffers.batches[0], &mut self.connection.events);
            buffers.batches[0].seal();
            self.connection.polled(&buffers.batches[0]);
        }
        let outcome = buffers.sorter.sort(&buffers.batches);
        self.connection.thread.counters[Counter::Saved] += outcome.saved;
        self.connection.thread.counters[Counter::Stale] += outcome.stale;
        buffers.into_frame(origin, self.spare.clone())
    }

    #[inline]
    pub fn has_events(&self) -> bool {
        !self.connection.events.entries.is_empty()
    }

    /// Whether a game that waits for events should be made to poll.
    pub fn is_poll_due(&self, now: Time) -> bool {
        now - self.last_poll >= POLL_INTERVAL && !self.has_polled && !self.is_suspended
    }

    /// For the game's own reason. With `flushes`, its reliable data arrives first.
    pub fn close(&mut self, code: u32, text: &str, flushes: bool, now: Time) {
        let reason = Reason::Closed { code, text: clip(text) };
        match flushes {
            true => self.connection.close(reason, now),
            false => self.connection.abort(reason, now),
        }
    }

    pub fn link(&self, now: Time) -> Option<LinkStats> {
        let connection = self.connection.connected()?;
        Some(connection.path_stats().with_silence(now - connection.last_heard()))
    }

    pub fn server_tick(&self, rate: u32, now: Time) -> Option<f64> {
        Some(self.connection.server_time(now)?.div_duration_f64(period(rate)))
    }

    pub fn arrival_tick(&self, rate: u32, now: Time) -> Option<u64> {
        let arrival = self.connection.connected()?.arrival_time(now)? + HANDLING;
        Some(arrival.div_duration_f64(period(rate)).ceil() as u64)
    }

    pub fn counter(&self, name: &str) -> Option<u64> {
        let counter = Counter::ALL.iter().find(|counter| counter.name() == name)?;
        Some(self.connection.thread.counters[*counter])
    }
}
