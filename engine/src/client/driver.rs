//! What drives a client's connection: a network thread, a virtual network, or nothing yet.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::threaded::Threaded;
use super::threadless::ThreadlessClient;
use crate::virtual_time::{self, Endpoint, Scheduler};
use crate::{Config, Error, Reason};

#[derive(Debug)]
pub enum Driver {
    Thread(Threaded),
    Virtual(Virtual),
    /// It has no socket, so it only refuses sends and reports a close.
    Idle(Box<Mutex<ThreadlessClient>>),
}

/// Dropping it closes the connection, and waits for that in virtual time.
#[derive(Debug)]
pub struct Virtual {
    client: Arc<Mutex<ThreadlessClient>>,
    scheduler: Arc<dyn Scheduler>,
    number: usize,
}

impl Driver {
    /// It fails if the settings cannot work.
    pub fn idle(config: &Config) -> Result<Driver, Error> {
        let nowhere = SocketAddr::from(([0; 4], 0));
        let client = ThreadlessClient::new(nowhere, config, virtual_time::now())?;
        Ok(Driver::Idle(Box::new(Mutex::new(client))))
    }

    pub fn on_virtual_time(
        scheduler: Arc<dyn Scheduler>,
        server: SocketAddr,
        config: &Config,
    ) -> Result<Driver, Error> {
        let (now, entropy) = (scheduler.now(), scheduler.entropy());
        let client =
            Arc::new(Mutex::new(ThreadlessClient::with_entropy(server, config, now, entropy)?));
        let endpoint = Arc::downgrade(&client);
        let number = scheduler.attach(endpoint, server);
        Ok(Driver::Virtual(Virtual { client, scheduler, number }))
    }

    pub fn now(&self) -> Instant {
        match self {
            Driver::Virtual(it) => it.scheduler.now(),
            Driver::Thread(_) | Driver::Idle(_) => Instant::now(),
        }
    }

    /// Fails if the network thread has panicked.
    pub fn check(&self) -> Result<(), Error> {
        if let Driver::Thread(it) = self { it.check() } else { Ok(()) }
    }

    /// For what gives the client nothing to send.
    #[inline]
    pub fn with<T>(&self, look: impl FnOnce(&mut ThreadlessClient) -> T) -> T {
        match self {
            Driver::Thread(it) => it.with(look),
            Driver::Virtual(it) => look(&mut it.client.lock()),
            Driver::Idle(client) => look(&mut client.lock()),
        }
    }

    /// Acts, and has whatever comes of it sent.
    pub fn act<T>(&self, act: impl FnOnce(&mut ThreadlessClient, Instant) -> T) -> T {
        match self {
            Driver::Thread(it) => it.act(act),
            Driver::Virtual(it) => it.act(act),
            Driver::Idle(client) => act(&mut client.lock(), Instant::now()),
        }
    }

    pub fn wait_for_events(&self, timeout: Duration) {
        match self {
            Driver::Thread(it) => it.wait_for_events(timeout),
            Driver::Virtual(it) => it.wait_until(timeout, ThreadlessClient::has_events),
            Driver::Idle(client) if client.lock().has_events() => {}
            Driver::Idle(_) => virtual_time::sleep(timeout),
        }
    }
}

impl Virtual {
    fn act<T>(&self, act: impl FnOnce(&mut ThreadlessClient, Instant) -> T) -> T {
        let now = self.scheduler.now();
        let result = act(&mut self.client.lock(), now);
        self.scheduler.wake(self.number);
        result
    }

    /// The thread that waits need not be the one that connected.
    fn wait_until(&self, timeout: Duration, done: fn(&ThreadlessClient) -> bool) {
        if let Some(scheduler) = virtual_time::current() {
            let client = self.client.clone();
            scheduler.wait(timeout, Some(Box::new(move || done(&client.lock()))));
        }
    }
}

impl Drop for Virtual {
    fn drop(&mut self) {
        self.act(|client, now| client.end(Reason::Shutdown, now));
        self.wait_until(Duration::MAX, |client| client.deadline().is_none());
    }
}

impl Endpoint for Mutex<ThreadlessClient> {
    fn receive(&self, datagram: &mut [u8], now: Instant) {
        self.lock().receive(datagram, now);
    }

    fn transmit(&self, now: Instant, send: &mut dyn FnMut(&[u8])) -> Option<Instant> {
        let (mut client, mut datagram) = (self.lock(), Vec::new());
        while client.transmit(now, &mut datagram) {
            send(&datagram);
            datagram.clear();
        }
        client.deadline()
    }
}
