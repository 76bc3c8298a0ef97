//! What drives a client's session: a network thread, or a virtual network.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use drumfire_proto::session::Session;
use drumfire_proto::time::Time;
use parking_lot::Mutex;

use super::dialing::{Dialing, dial};
use super::threaded::Threaded;
use super::threadless::ThreadlessClient;
use crate::address::resolve;
use crate::environment::Environment;
use crate::runtime::clock::Clock;
use crate::virtual_network::{self, Endpoint, SharedEndpoint, VirtualNetwork};
use crate::{Config, Error, Frame, Reason};

#[derive(Debug)]
pub struct Driver {
    transport: Transport,
    /// While there is one, there is no transport yet.
    dialing: Option<Dialing>,
    environment: Environment,
}

#[derive(Debug)]
enum Transport {
    Thread(Threaded),
    Virtual(Arc<Mutex<ThreadlessClient>>, Arc<dyn VirtualNetwork>, usize),
    /// This session only refuses sends, and reports a close.
    None(Box<Mutex<ThreadlessClient>>),
}

impl Driver {
    /// Returns once one of the server's addresses has answered, or none has.
    pub fn connect(
        server: impl ToSocketAddrs,
        config: &Config,
    ) -> Result<(Driver, SocketAddr), Error> {
        let environment = Environment::current();
        let (transport, address) = if let Some(network) = virtual_network::current() {
            let address = resolve(server)?[0];
            let clock = Clock::start(environment.clone());
            let client = Arc::new(Mutex::new(ThreadlessClient::on_clock(clock, address, config)?));
            let endpoint = Arc::downgrade(&client);
            let number = network.attach(endpoint, address);
            (Transport::Virtual(client, network, number), address)
        } else {
            let threaded = dial(server, config, &AtomicBool::new(false))?;
            let address = threaded.server();
            (Transport::Thread(threaded), address)
        };
        Ok((Driver { transport, dialing: None, environment }, address))
    }

    pub fn begin_connect(server: String, config: Config) -> Result<Driver, Error> {
        let (environment, nowhere) = (Environment::current(), SocketAddr::from(([0; 4], 0)));
        let idle = ThreadlessClient::new(nowhere, &config, environment.now())?;
        let transport = Transport::None(Box::new(Mutex::new(idle)));
        let mut driver = Driver { transport, dialing: None, environment };
        if !driver.environment.is_virtual() {
            driver.dialing = Some(Dialing::start(server, config)?);
            return Ok(driver);
        }
        match Driver::connect(server, &config) {
            Ok((connected, _)) => Ok(connected),
            Err(error) => driver.fail_dial(error).map(|()| driver),
        }
    }

    /// Takes over the dial's connection, if that is ready within the timeout.
    fn finish_dial(&mut self, timeout: Duration) -> Result<(), Error> {
        let Some(outcome) = self.dialing.as_mut().and_then(|dialing| dialing.wait(timeout)) else {
            return Ok(());
        };
        self.dialing = None;
        match outcome {
            Ok(threaded) => self.transport = Transport::Thread(threaded),
            Err(error) => self.fail_dial(error)?,
        }
        Ok(())
    }

    fn fail_dial(&self, error: Error) -> Result<(), Error> {
        tracing::debug!("cannot connect: {error}");
        let reason =
            if let Error::Resolve(_) = error { Reason::Unresolved } else { Reason::Unreachable };
        self.act(|session, now| session.connection.close(reason, now));
        if let Error::Thread { .. } = error { Err(error) } else { Ok(()) }
    }

    /// A connection that the dial has already made is kept, so that its server hears why it ends.
    pub fn stop_dialing(&mut self) {
        let outcome = self.dialing.take().and_then(|mut dialing| dialing.wait(Duration::ZERO));
        if let Some(Ok(threaded)) = outcome {
            self.transport = Transport::Thread(threaded);
        }
    }

    /// Fails if the network thread has panicked.
    pub fn poll(&mut self) -> Result<Frame, Error> {
        self.finish_dial(Duration::ZERO)?;
        if let Transport::Thread(threaded) = &self.transport {
            threaded.check()?;
        }
        Ok(self.drive(|client, _| client.poll()))
    }

    #[inline]
    pub fn with<T>(&self, look: impl FnOnce(&mut Session) -> T) -> T {
        self.lend(|client| look(&mut client.session))
    }

    pub fn look<T>(&self, look: impl FnOnce(&Session, Time) -> T) -> T {
        self.lend(|client| look(&client.session, client.time(self.environment.now())))
    }

    pub fn act<T>(&self, act: impl FnOnce(&mut Session, Time) -> T) -> T {
        self.drive(|client, now| {
            let now = client.time(now);
            act(&mut client.session, now)
        })
    }

    #[inline]
    fn lend<T>(&self, look: impl FnOnce(&mut ThreadlessClient) -> T) -> T {
        match &self.transport {
            Transport::Thread(threaded) => threaded.with(look),
            Transport::Virtual(client, ..) => look(&mut client.lock()),
            Transport::None(client) => look(&mut client.lock()),
        }
    }

    /// Acts, and has whatever comes of it sent.
    fn drive<T>(&self, act: impl FnOnce(&mut ThreadlessClient, Instant) -> T) -> T {
        if let Transport::Thread(threaded) = &self.transport {
            return threaded.act(act);
        }
        let result = self.lend(|client| act(client, self.environment.now()));
        if let Transport::Virtual(_, network, number) = &self.transport {
            network.wake(*number);
        }
        result
    }

    pub fn wait_for_events(&mut self, mut timeout: Duration) -> Result<(), Error> {
        if self.dialing.is_some() {
            let began = self.environment.now();
            self.finish_dial(timeout)?;
            timeout = timeout.saturating_sub(self.environment.now() - began);
        }
        match &self.transport {
            Transport::Thread(threaded) => threaded.wait_for_events(timeout),
            Transport::Virtual(client, ..) => {
                let client = client.clone();
                self.environment.wait_until(timeout, move || client.lock().has_events());
            }
            Transport::None(client) if client.lock().has_events() => {}
            Transport::None(_) => self.environment.sleep(timeout),
        }
        Ok(())
    }
}

/// A network thread closes its connection, and waits for that, when it is dropped itself.
impl Drop for Driver {
    fn drop(&mut self) {
        if let Transport::Virtual(client, ..) = &self.transport {
            self.drive(|client, now| client.end(Reason::Shutdown, now));
            let client = client.clone();
            self.environment.wait_until(Duration::MAX, move || client.lock().deadline().is_none());
        }
    }
}

impl SharedEndpoint for Mutex<ThreadlessClient> {
    fn with(&self, act: &mut dyn FnMut(&mut dyn Endpoint)) {
        act(&mut *self.lock());
    }
}

impl Endpoint for ThreadlessClient {
    fn receive(&mut self, datagram: &mut [u8], now: Instant) {
        self.receive(datagram, now);
    }

    fn transmit(&mut self, now: Instant, send: &mut dyn FnMut(&[u8])) -> Option<Instant> {
        let mut datagram = Vec::new();
        while self.transmit(now, &mut datagram) {
            send(&datagram);
            datagram.clear();
        }
        self.deadline()
    }
}
