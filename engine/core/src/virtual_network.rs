//! What a server binds to and a client connects through, in place of sockets, inside a `testing::World`.
#![cfg_attr(not(feature = "testing"), allow(dead_code, reason = "only a world calls some of it"))]

use std::cell::RefCell;
use std::fmt::Debug;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::runtime::builder::ServerParts;
use crate::{Config, Error};

pub trait VirtualNetwork: Debug + Send + Sync {
    /// Starts a server whose stages the network steps, and returns its address.
    fn listen(&self, at: SocketAddr, config: &Config) -> Result<(ServerParts, SocketAddr), Error>;

    /// Carries a client's datagrams from now on, and returns its number.
    fn attach(&self, client: Weak<dyn SharedEndpoint>, server: SocketAddr) -> usize;

    /// The game has acted on this client, which may now have something to send.
    fn wake(&self, client: usize);
}

/// A client, as a simulated network sees it.
pub trait Endpoint {
    fn receive(&mut self, datagram: &mut [u8], now: Instant);

    /// Passes on all that is due, and returns when there will be more.
    fn transmit(&mut self, now: Instant, send: &mut dyn FnMut(&[u8])) -> Option<Instant>;
}

/// One that the game's threads use too.
pub trait SharedEndpoint: Send + Sync {
    fn with(&self, act: &mut dyn FnMut(&mut dyn Endpoint));
}

impl Endpoint for Weak<dyn SharedEndpoint> {
    fn receive(&mut self, datagram: &mut [u8], now: Instant) {
        self.upgrade().inspect(|shared| shared.with(&mut |client| client.receive(datagram, now)));
    }

    fn transmit(&mut self, now: Instant, send: &mut dyn FnMut(&[u8])) -> Option<Instant> {
        let mut deadline = None;
        self.upgrade()?.with(&mut |client| deadline = client.transmit(now, send));
        deadline
    }
}

thread_local! {
    static CURRENT: ManuallyDrop<RefCell<Option<Arc<dyn VirtualNetwork>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// This thread's, if it is in a world. Only `bind` and `connect` ask.
pub fn current() -> Option<Arc<dyn VirtualNetwork>> {
    CURRENT.with(|current| current.borrow().clone())
}

pub fn set_current(network: Option<Arc<dyn VirtualNetwork>>) {
    CURRENT.with(|current| current.replace(network));
}
