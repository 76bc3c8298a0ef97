//! A read-only HTTP/1.1 server for scrapes and probes. Owns the thread `df-metrics`.
//!
//! One thread serves every client without ever waiting on one. Each client has a bounded request,
//! a deadline and one answer; when the table is full the oldest makes way for the newest, so slow
//! clients can neither hold memory nor shut a probe out.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use drumfire_udp::or_without_ipv6;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::{Domain, Socket, Type};

const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;
const CLIENT_DEADLINE: Duration = Duration::from_secs(5);
/// Readiness is reported once, so a failed `accept` (no descriptors left) needs a timer.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

const LISTENER: Token = Token(usize::MAX - 1);
const STOP: Token = Token(usize::MAX - 2);

/// The running server. Dropping it closes the port.
#[derive(Debug)]
pub(super) struct HttpServer {
    address: SocketAddr,
    stop: Waker,
    thread: Option<JoinHandle<()>>,
}

pub(crate) struct Response {
    /// The code and its phrase, as in `200 OK`.
    pub status: &'static str,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn text(status: &'static str, line: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{line}\n") }
    }

    fn into_bytes(self, with_body: bool) -> Vec<u8> {
        let Self { status, content_type, body } = self;
        let length = body.len();
        let body = if with_body { body.as_str() } else { "" };
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\
             Allow: GET, HEAD\r\nConnection: close\r\n\r\n{body}"
        )
        .into_bytes()
    }
}

impl HttpServer {
    /// Serves `route`, which maps a path without its query to an answer.
    pub fn bind(
        address: SocketAddr,
        mut route: impl FnMut(&str) -> Response + Send + 'static,
    ) -> io::Result<Self> {
        let mut listener = or_without_ipv6(address, listen)?;
        let address = listener.local_addr()?;
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let stop = Waker::new(poll.registry(), STOP)?;
        let clients = Clients { poll, listener, table: BTreeMap::new(), admitted: 0 };
        let thread = thread::Builder::new().name("df-metrics".into()).spawn(move || {
            if let Err(error) = clients.serve(&mut route) {
                tracing::error!(%error, "the metrics server stopped");
            }
        })?;
        Ok(Self { address, stop, thread: Some(thread) })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        if let (Ok(()), Some(thread)) = (self.stop.wake(), self.thread.take()) {
            // A panic there has already been printed, and a destructor can do no more.
            let _ = thread.join();
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // On Unix this lets a restart bind at once; on Windows it would let others take the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    Ok(TcpListener::from_std(socket.into()))
}

type Route<'a> = &'a mut dyn FnMut(&str) -> Response;

struct Clients {
    poll: Poll,
    listener: TcpListener,
    /// In order of arrival, which is also the order of deadlines.
    table: BTreeMap<Token, Client>,
    admitted: usize,
}

impl Clients {
    fn serve(mut self, route: Route<'_>) -> io::Result<()> {
        let mut events = Events::with_capacity(MAX_CLIENTS + 2);
        let mut accept_again = None;
        loop {
            let now = Instant::now();
            self.table.retain(|_, client| client.deadline > now);
            let expiry = self.table.values().next().map(|client| client.deadline - now);
            match self.poll.poll(&mut events, accept_again.or(expiry)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match event.token() {
                    STOP => return Ok(()),
                    token => self.advance(token, route),
                }
            }
            accept_again = self.accept(route);
        }
    }

    /// Admits a few clients, so that each is looked at many times before it can be the oldest.
    /// Returns how soon to try again, unless nobody is waiting.
    fn accept(&mut self, route: Route<'_>) -> Option<Duration> {
        for _ in 0..MAX_CLIENTS / 8 {
            let mut stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(_) => return Some(ACCEPT_RETRY),
            };
            self.admitted = (self.admitted + 1) % STOP.0;
            let token = Token(self.admitted);
            let interest = Interest::READABLE | Interest::WRITABLE;
            if self.poll.registry().register(&mut stream, token, interest).is_ok() {
                if self.table.len() == MAX_CLIENTS {
                    self.table.pop_first();
                }
                self.table.insert(token, Client::new(stream));
                self.advance(token, route);
            }
        }
        Some(Duration::ZERO)
    }

    fn advance(&mut self, token: Token, route: Route<'_>) {
        let Some(client) = self.table.get_mut(&token) else { return };
        if !client.advance(route).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            self.table.remove(&token);
        }
    }
}

struct Client {
    stream: TcpStream,
    deadline: Instant,
    step: Step,
}

enum Step {
    Reading {
        request: Vec<u8>,
    },
    Writing {
        answer: Vec<u8>,
        written: usize,
    },
    /// Closing over unread bytes resets the connection, and the client may lose its answer.
    Lingering {
        discarded: usize,
    },
}

impl Client {
    fn new(stream: TcpStream) -> Self {
        let step = Step::Reading { request: Vec::new() };
        Self { stream, deadline: Instant::now() + CLIENT_DEADLINE, step }
    }

    /// Goes as far as the socket lets it. Anything but `WouldBlock` is the end of the client.
    fn advance(&mut self, route: Route<'_>) -> io::Result<()> {
        let mut chunk = [0; 2048];
        loop {
            match &mut self.step {
                Step::Reading { request } => {
                    let length @ 1.. = self.stream.read(&mut chunk)? else { return Ok(()) };
                    request.extend_from_slice(&chunk[..length]);
                    if let Some(answer) = answer(request, route) {
                        self.step = Step::Writing { answer, written: 0 };
                    }
                }
                Step::Writing { answer, written } => {
                    *written += self.stream.write(&answer[*written..])?;
                    if *written == answer.len() {
                        self.stream.shutdown(Shutdown::Write)?;
                        self.step = Step::Lingering { discarded: 0 };
                    }
                }
                Step::Lingering { discarded } => {
                    let length @ 1.. = self.stream.read(&mut chunk)? else { return Ok(()) };
                    *discarded += length;
                    if *discarded > 8 * MAX_REQUEST_BYTES {
                        return Ok(());
                    }
                }
            }
        }
    }
}

/// The answer to the bytes so far, or `None` while a request may yet come of them.
pub(crate) fn answer(bytes: &[u8], route: Route<'_>) -> Option<Vec<u8>> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let response = match request.parse(bytes) {
        Ok(httparse::Status::Partial) if bytes.len() < MAX_REQUEST_BYTES => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            Response::text("431 Request Header Fields Too Large", "the request is too large")
        }
        Err(_) => Response::text("400 Bad Request", "the request is not HTTP/1.1"),
        Ok(_) if matches!(request.method, Some("GET" | "HEAD")) => {
            route(path_of(request.path.unwrap_or_default()))
        }
        Ok(_) => Response::text("405 Method Not Allowed", "use GET"),
    };
    Some(response.into_bytes(request.method != Some("HEAD")))
}

/// The path of a request's target, which may be a whole URL (RFC 9112, section 3.2.2).
fn path_of(target: &str) -> &str {
    let target = target.split('?').next().unwrap_or_default();
    let is_http =
        |scheme: &str| ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
    match target.split_once("://") {
        Some((scheme, rest)) if is_http(scheme) => rest.find('/').map_or("/", |at| &rest[at..]),
        _ => target,
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use super::*;

    /// Answers `/big` with more than the sockets' buffers hold, and any other path with itself.
    fn server() -> HttpServer {
        let route = |path: &str| match path {
            "/big" => Response::text("200 OK", &"x".repeat(16 << 20)),
            path => Response::text("200 OK", path),
        };
        HttpServer::bind("127.0.0.1:0".parse().unwrap(), route).unwrap()
    }

    fn begin(server: &HttpServer, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(server.local_addr()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        stream.write_all(bytes).unwrap();
        stream
    }

    fn finish(mut stream: TcpStream) -> String {
        let mut answer = String::new();
        match stream.read_to_string(&mut answer) {
            Err(error) if error.kind() != ErrorKind::ConnectionReset => panic!("{error}"),
            _ => answer,
        }
    }

    #[test]
    fn each_kind_of_request_gets_its_status() {
        let server = server();
        let endless = format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(2 * MAX_REQUEST_BYTES));
        let crowded = format!("GET / HTTP/1.1\r\n{}\r\n", "X: x\r\n".repeat(MAX_HEADERS + 1));
        for (request, status, closing) in [
            ("GET /a?b=c HTTP/1.1\r\nHost: x\r\n\r\n", "200", "\r\n\r\n/a\n"),
            ("GET /a HTTP/1.0\n\n", "200", "/a\n"),
            ("HEAD /a HTTP/1.1\r\n\r\n", "200", "\r\n\r\n"),
            ("POST /a HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\nbody", "405", "GET\n"),
            ("\x16\x03\x01\x02\x00", "400", "HTTP/1.1\n"),
            (&endless, "431", "large\n"),
            (&crowded, "431", "large\n"),
        ] {
            let answer = finish(begin(&server, request.as_bytes()));
            assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");
            assert!(answer.ends_with(closing), "{answer}");
        }
    }

    #[test]
    fn clients_that_stall_are_passed_by_and_can_still_finish() {
        let server = server();
        let not_reading = begin(&server, b"GET /big HTTP/1.1\r\n\r\n");
        let mut half_said = begin(&server, b"GET /slow HT");
        assert!(finish(begin(&server, b"GET /quick HTTP/1.1\r\n\r\n")).ends_with("/quick\n"));
        // Had the quick client waited for these two, they would be past their deadline.
        half_said.write_all(b"TP/1.1\r\n\r\n").unwrap();
        assert!(finish(half_said).ends_with("/slow\n"));
        assert!(finish(not_reading).ends_with("xx\n"));
    }

    #[test]
    fn a_full_table_drops_its_oldest_and_the_deadline_drops_the_rest() {
        let server = server();
        let mut idle: Vec<_> = (0..2 * MAX_CLIENTS).map(|_| begin(&server, b"GET /idle")).collect();
        assert!(finish(begin(&server, b"GET /probe HTTP/1.1\r\n\r\n")).ends_with("/probe\n"));

        let mut recent = idle.split_off(MAX_CLIENTS + 1);
        let mut newest = recent.pop().unwrap();
        newest.write_all(b" HTTP/1.1\r\n\r\n").unwrap();
        assert!(finish(newest).ends_with("/idle\n"));
        for mut evicted in idle {
            let _ = evicted.write_all(b" HTTP/1.1\r\n\r\n");
            assert_eq!(finish(evicted), "");
        }
        for expired in recent {
            assert_eq!(finish(expired), "");
        }
    }

    #[test]
    fn dropping_the_server_ends_its_clients() {
        let server = server();
        let client = begin(&server, b"GET /");
        drop(server);
        assert_eq!(finish(client), "");
    }
}
