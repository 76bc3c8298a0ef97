//! Finding the address at which a server answers: on the game's thread, or on `df-connect`.

use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::paths::Addresses;
use super::threaded::Threaded;
use super::threadless::ThreadlessClient;
use crate::address::resolve;
use crate::{Config, Error};

const THREAD: &str = "df-connect";
/// How long one of a name's addresses may stay silent before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// How long a drop waits for a cancelled thread. Only a name server keeps it for longer.
const CANCEL_WAIT: Duration = Duration::from_millis(10);

/// A dial in the background. Dropping it cancels it.
#[derive(Debug)]
pub struct Dialing {
    outcome: Receiver<Result<Threaded, Error>>,
    cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Dialing {
    pub fn start(
        server: impl ToSocketAddrs + Send + 'static,
        config: Config,
    ) -> io::Result<Dialing> {
        let ((done, outcome), cancelled) = (bounded(1), Arc::<AtomicBool>::default());
        let flag = cancelled.clone();
        let thread = std::thread::Builder::new().name(THREAD.into());
        let thread = thread.spawn(move || _ = done.send(dial(server, &config, &flag)))?;
        Ok(Dialing { outcome, cancelled, thread: Some(thread) })
    }

    /// The outcome, if there is one within the timeout.
    pub fn wait(&mut self, timeout: Duration) -> Option<Result<Threaded, Error>> {
        let outcome = match self.outcome.recv_timeout(timeout) {
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::Thread { thread: THREAD.into(), message: "it panicked".into() })
            }
            Ok(outcome) => outcome,
        };
        self.thread.take().map(JoinHandle::join);
        Some(outcome)
    }
}

/// A C program may unload the library next, so the thread should be gone. But a name look-up cannot
/// be stopped, and a game must not wait for one: that thread is left to end by itself.
impl Drop for Dialing {
    fn drop(&mut self) {
        self.cancelled.store(true, Relaxed);
        if self.thread.is_some() {
            self.wait(CANCEL_WAIT);
        }
    }
}

/// Returns once one address has answered, or is the only one left.
pub fn dial(
    server: impl ToSocketAddrs,
    config: &Config,
    cancelled: &AtomicBool,
) -> Result<Threaded, Error> {
    first_to_answer(&Addresses::new(resolve(server)?), config, cancelled)
}

/// Says hello to the addresses one after another, leaving the earlier ones time to answer too.
fn first_to_answer(
    addresses: &Addresses,
    config: &Config,
    cancelled: &AtomicBool,
) -> Result<Threaded, Error> {
    let (mut untried, mut trying, mut failure) =
        (addresses.candidates.iter().copied(), Vec::<Threaded>::new(), None);
    let mut next_start = Instant::now();
    while !cancelled.load(Relaxed) {
        if let Some(address) = (Instant::now() >= next_start).then(|| untried.next()).flatten() {
            match Threaded::start(address, addresses, config) {
                Ok(client) => {
                    trying.push(client);
                    next_start = Instant::now() + HEAD_START;
                }
                Err(error) => failure = Some(error),
            }
        }
        let is_unheard = |client: &mut ThreadlessClient| client.session.connection.is_unheard();
        let unheard = trying.iter().position(|attempt| attempt.with(is_unheard));
        if let Some(index) = unheard.filter(|_| trying.len() + untried.len() > 1) {
            trying.remove(index);
            next_start = Instant::now();
        }
        let is_answered = |client: &mut ThreadlessClient| client.session.connection.is_answered();
        let chosen = trying.iter().position(|attempt| attempt.with(is_answered));
        match (chosen, untried.len(), trying.len()) {
            (Some(index), ..) => return Ok(trying.swap_remove(index)),
            (None, 0, 1) => return Ok(trying.swap_remove(0)),
            (None, 0, 0) => return Err(failure.unwrap_or(Error::Stopped)),
            _ => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    Err(Error::Stopped)
}

#[cfg(test)]
mod tests {
    use std::net::{SocketAddr, UdpSocket};

    use super::*;

    /// A name whose look-up lasts until it is given its address.
    struct SlowName(Receiver<SocketAddr>);

    impl ToSocketAddrs for SlowName {
        type Iter = std::option::IntoIter<SocketAddr>;
        fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
            Ok(self.0.recv().ok().into_iter())
        }
    }

    #[test]
    fn a_cancel_does_not_wait_for_a_name_server_and_nothing_is_sent_after_it() {
        let (answer, name) = bounded(0);
        let mut dialing = Dialing::start(SlowName(name), Config::default()).unwrap();
        assert!(dialing.wait(Duration::from_millis(5)).is_none());
        let outcome = dialing.outcome.clone();
        drop(dialing);
        let server = UdpSocket::bind("127.0.0.1:0").unwrap();
        answer.send(server.local_addr().unwrap()).unwrap();
        assert!(matches!(outcome.recv(), Ok(Err(Error::Stopped))));
        server.set_nonblocking(true).unwrap();
        assert!(server.recv(&mut [0; 1500]).is_err());
    }
}
