//! Runs a connection from the browser's event loop, as a native client's network thread does: on
//! each datagram and timer, whether or not the game polls.

use std::cell::{OnceCell, RefCell, RefMut};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use drumfire_proto::config::settings::Settings;
use drumfire_proto::config::unusable;
use drumfire_proto::entropy::Entropy;
use drumfire_proto::session::Session;
use drumfire_proto::time::{Instant, Time};
use drumfire_proto::{ConfigError, Frame, Reason};

use crate::config::Config;
use crate::link::{Gateway, Link, Wake};

/// While the link is full, data waits in the connection, where it can expire or be superseded. After
/// this long the connection's timers must run all the same, and what they send is lost.
const MAX_HOLD: Duration = Duration::from_millis(200);
/// A browser does not say when it has room again.
const LOOK_AGAIN: Duration = Duration::from_millis(1);

/// The game's share of a [`Driver`]. The link has the other, until the connection is over.
pub struct Handle(Rc<OnceCell<RefCell<Driver>>>);

pub struct Driver {
    pub session: Session,
    pub link: Link,
    pub on_events: Option<Rc<dyn Fn()>>,
    origin: Instant,
    /// Until the link first opens.
    config: Option<Config>,
    /// Until the connection is over.
    wake: Option<Wake>,
    full_since: Option<Time>,
    datagram: Vec<u8>,
}

impl Handle {
    pub fn start(gateway: Gateway, config: Config) -> Result<Handle, ConfigError> {
        let session = new_session(&config)?;
        let handle = Handle(Rc::default());
        let shared = handle.0.clone();
        let wake = Wake::new(move |datagram| Handle(shared.clone()).wake(datagram));
        let link = gateway.dial(&wake)?;
        handle.0.get_or_init(|| {
            RefCell::new(Driver {
                session,
                link,
                on_events: None,
                origin: Instant::now(),
                config: Some(config),
                wake: Some(wake),
                full_since: None,
                datagram: Vec::new(),
            })
        });
        handle.drive(|_, _| ());
        Ok(handle)
    }

    pub fn borrow(&self) -> RefMut<'_, Driver> {
        self.0.get().expect("the link wakes nobody before `start` has returned").borrow_mut()
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut Session) -> T) -> T {
        change(&mut self.borrow().session)
    }

    pub fn look<T>(&self, look: impl FnOnce(&Session, Time) -> T) -> T {
        let driver = self.borrow();
        look(&driver.session, driver.now())
    }

    pub fn act<T>(&self, act: impl FnOnce(&mut Session, Time) -> T) -> T {
        self.drive(|driver, now| act(&mut driver.session, now))
    }

    /// The link stops by itself, once the session is over.
    pub fn stop_dialing(&self) {}

    /// Acts, and sends whatever comes of it.
    pub fn drive<T>(&self, act: impl FnOnce(&mut Driver, Time) -> T) -> T {
        let mut driver = self.borrow();
        let now = driver.now();
        let result = act(&mut driver, now);
        // The game is told of events, and the link closed, only from the event loop.
        let delay = driver.transmit(now).filter(|_| !driver.session.has_events());
        driver.wake_in(delay.unwrap_or_default());
        result
    }

    fn wake(&self, datagram: Option<Vec<u8>>) {
        let on_events = self.borrow().step(datagram);
        // Called outside the borrow, since it may poll and send.
        if let Some(on_events) = on_events {
            on_events();
        }
    }
}

impl Driver {
    pub fn now(&self) -> Time {
        Time::ZERO + self.origin.elapsed()
    }

    pub fn poll(&mut self) -> Frame {
        self.session.poll(self.origin)
    }

    /// Returns whom to tell, if events wait.
    fn step(&mut self, datagram: Option<Vec<u8>>) -> Option<Rc<dyn Fn()>> {
        match datagram {
            Some(mut datagram) => self.session.receive(&mut datagram, self.now()),
            None => self.follow_link(),
        }
        self.session.is_suspended = self.link.is_hidden();
        let now = self.now();
        let delay = self.transmit(now);
        // A game that waits for events must poll now and then, or the server takes it for idle.
        let should_poll = self.session.has_events() || self.session.is_poll_due(now);
        let on_events = self.on_events.clone().filter(|_| should_poll);
        match delay {
            Some(delay) => self.wake_in(delay),
            None => {
                self.link.close();
                self.wake = None;
                self.on_events = None;
                self.config = None;
            }
        }
        on_events
    }

    fn follow_link(&mut self) {
        let now = self.now();
        if self.link.is_unloading() {
            // Not a close by the game: a room holds the slot of a member whose page is reloaded.
            self.session.connection.abort(Reason::TimedOut, now);
            self.transmit(now);
            // No answer can come. A page that Back or Forward restores must find the connection over.
            self.session.connection.lose_tunnel(now);
        } else if self.link.is_lost() {
            self.session.connection.lose_tunnel(now);
        } else if let Some(limit) = self.link.max_datagram()
            && let Some(config) = self.config.take()
            && self.session.connection.recipient().is_some()
        {
            self.begin_handshake(config, limit);
        }
    }

    /// The handshake so far has only timed the dial. The real one has its own time, and datagrams of
    /// a size that the link takes.
    fn begin_handshake(&mut self, mut config: Config, limit: usize) {
        if limit < Settings::of(&config).base_datagram() {
            // A link too narrow for any handshake stays silent, and is replaced.
            let _ = config.set("network.max_datagram", limit);
        }
        self.session = new_session(&config).expect("`start` has checked these settings");
        self.origin = Instant::now();
    }

    /// Returns how soon to do so again; `None` once all is over.
    fn transmit(&mut self, now: Time) -> Option<Duration> {
        loop {
            self.full_since = self.link.is_full().then(|| self.full_since.unwrap_or(now));
            if self.full_since.is_some_and(|since| now - since < MAX_HOLD) {
                return Some(LOOK_AGAIN);
            }
            self.datagram.clear();
            if !self.session.transmit(now, &mut self.datagram) {
                return Some(self.session.deadline()? - now);
            }
            self.link.send(&self.datagram);
        }
    }

    fn wake_in(&self, delay: Duration) {
        if self.wake.is_some() {
            self.link.wake_in(delay.as_secs_f64() * 1000.0);
        }
    }
}

fn new_session(config: &Config) -> Result<Session, ConfigError> {
    let nowhere = SocketAddr::from(([0; 4], 0));
    Session::new(nowhere, config, Entropy::System, |spec| {
        spec.load(|_| Err(unusable("link.simulate", "cannot read a trace in a browser")))
    })
}
