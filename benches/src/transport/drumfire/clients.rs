//! drumfire's players: threadless clients on the load generator's driver, all on one thread.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use drumfire::{Config, Event, ThreadlessClient};
use drumfire_load::Driver;

use crate::clock::{self, Time};
use crate::job::Job;
use crate::transport::{Clients, Invitation, Mode, State};

/// The longest that prompt players leave their sockets and timers alone.
const PROMPT_INTERVAL: Duration = Duration::from_millis(1);

pub struct DrumfireClients {
    server: SocketAddr,
    config: Config,
    driver: Driver,
    states: Vec<State>,
    /// Whether players answer between their ticks, as the network thread of a `Client` would.
    prompt: bool,
}

impl DrumfireClients {
    /// Serves the players who have a datagram waiting or a timer due.
    fn attend(&mut self) {
        self.driver.wait(Instant::now()).expect("the poller takes the driver's own sockets");
        while let Some(player) = self.driver.next_ready() {
            self.driver.transmit(player, Instant::now());
        }
    }
}

impl Clients for DrumfireClients {
    fn new(job: &Job, invitation: Invitation) -> Result<Self> {
        let (server, config) = (invitation.address, super::config(job)?);
        // A socket each, as every other contender's players have.
        let driver = Driver::new(server, &config, usize::MAX)?;
        Ok(Self { server, config, driver, states: Vec::new(), prompt: job.prompt })
    }

    fn add(&mut self) -> Result<()> {
        self.driver.add(ThreadlessClient::new(self.server, &self.config, Instant::now())?)?;
        self.states.push(State::Joining);
        Ok(())
    }

    fn state(&self, player: usize) -> State {
        self.states[player]
    }

    fn poll(&mut self, player: usize, mut receive: impl FnMut(&[u8])) -> Result<()> {
        self.driver.read(player);
        for event in &self.driver.client(player).poll() {
            match event {
                Event::Connected { .. } => self.states[player] = State::Playing,
                Event::Disconnected { .. } => self.states[player] = State::Gone,
                Event::Message { data, .. } => receive(data),
                _ => {}
            }
        }
        Ok(())
    }

    fn send(&mut self, player: usize, mode: Mode, message: &[u8]) -> bool {
        self.driver.client(player).send(super::channel(mode), message).is_ok()
    }

    fn flush(&mut self, player: usize) -> Result<()> {
        self.driver.transmit(player, Instant::now());
        Ok(())
    }

    fn wait(&mut self, deadline: Time) -> Result<()> {
        self.driver.wait(Instant::now() + clock::until(deadline))?;
        // The caller polls and flushes every player next.
        while self.driver.next_ready().is_some() {}
        Ok(())
    }

    fn sleep_until(&mut self, time: Time) {
        while self.prompt {
            self.attend();
            if clock::until(time) <= PROMPT_INTERVAL {
                break;
            }
            std::thread::sleep(PROMPT_INTERVAL);
        }
        clock::sleep_until(time);
    }
}
