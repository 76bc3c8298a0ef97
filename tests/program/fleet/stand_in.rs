//! An HTTP agent on loopback that a test can take away and bring back on the same port.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;
use socket2::{Domain, Socket, Type};

/// What a real agent does with a request.
pub trait Rules: Send + 'static {
    /// The status and the body.
    fn answer(&mut self, method: &str, path: &str, body: &Value) -> (u16, String);

    /// Sees a request come in, and says how long the agent works on it before it takes effect.
    fn begin(&mut self, _body: &Value) -> Duration {
        Duration::ZERO
    }

    /// Loses what the real agent keeps only in memory.
    fn restart(&mut self);
}

pub struct StandIn<R> {
    rules: Arc<Mutex<R>>,
    /// Bound and never listening: it keeps the port ours, and refuses callers while we are away.
    reservation: Socket,
    running: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
}

impl<R: Rules> StandIn<R> {
    /// An agent that has not started yet.
    pub fn away(rules: R) -> Self {
        let reservation = bound("127.0.0.1:0".parse().unwrap());
        Self { rules: Arc::new(Mutex::new(rules)), reservation, running: None }
    }

    pub fn running(rules: R) -> Self {
        let mut agent = Self::away(rules);
        agent.start();
        agent
    }

    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().unwrap().as_socket().unwrap()
    }

    /// While this is held the agent takes requests and answers none, like one that hangs.
    pub fn get(&self) -> MutexGuard<'_, R> {
        self.rules.lock().unwrap()
    }

    pub fn start(&mut self) {
        let socket = bound(self.address());
        socket.listen(16).unwrap();
        socket.set_nonblocking(true).unwrap();
        let listener = TcpListener::from(socket);
        let stop = Arc::new(AtomicBool::new(false));
        let (rules, stopped) = (Arc::clone(&self.rules), Arc::clone(&stop));
        let thread = thread::spawn(move || {
            let rules = &*rules;
            // Like Go's server, it handles each connection on its own.
            thread::scope(|scope| {
                while !stopped.load(Ordering::Relaxed) {
                    match listener.accept() {
                        // A caller that gave up waiting is no fault of the test's.
                        Ok((stream, _)) => drop(scope.spawn(move || drop(serve(&stream, rules)))),
                        Err(_) => thread::sleep(Duration::from_millis(10)),
                    }
                }
            });
        });
        self.running = Some((stop, thread));
    }

    pub fn crash(&mut self) {
        self.halt();
        self.get().restart();
    }
}

impl<R> StandIn<R> {
    fn halt(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            stop.store(true, Ordering::Relaxed);
            assert!(thread.join().is_ok() || thread::panicking(), "the stand-in panicked");
        }
    }
}

impl<R> Drop for StandIn<R> {
    fn drop(&mut self) {
        self.halt();
    }
}

fn bound(address: SocketAddr) -> Socket {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_port(true).unwrap();
    socket.bind(&address.into()).unwrap();
    socket
}

fn serve(mut stream: &TcpStream, rules: &Mutex<impl Rules>) -> std::io::Result<()> {
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    let mut reader = BufReader::new(stream);
    let mut head = Vec::new();
    for line in reader.by_ref().lines() {
        match line? {
            line if line.is_empty() => break,
            line => head.push(line),
        }
    }
    let length = head.iter().find_map(|line| {
        line.to_ascii_lowercase().strip_prefix("content-length:")?.trim().parse().ok()
    });
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;

    let mut words = head.first().into_iter().flat_map(|line| line.split(' '));
    let (Some(method), Some(path)) = (words.next(), words.next()) else { return Ok(()) };
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let work = rules.lock().unwrap().begin(&body);
    thread::sleep(work);
    let (status, answer) = rules.lock().unwrap().answer(method, path, &body);
    let length = answer.len();
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{answer}"
    )
}
