//! A read-only HTTP/1.1 server for scrapes and probes. Owns the thread `df-metrics`.
//!
//! One thread serves every client without ever waiting on one. Each client has a bounded request,
//! a deadline and one answer; when the table is full the oldest makes way for the newest, so slow
//! clients can neither hold memory nor shut a probe out.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use drumfire_udp::or_without_ipv6;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use socket2::{Domain, Socket, Type};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{self, AbortHandle};
use tokio::time::{sleep, timeout};

const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;
const CLIENT_DEADLINE: Duration = Duration::from_secs(5);
/// When the process is out of files, the connection stays in the backlog and `accept` fails at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub type Response = hyper::Response<String>;
/// Maps a path without its query to an answer.
type Route = Arc<dyn Fn(&str) -> Response + Send + Sync>;

/// The running server. Dropping it closes the port.
#[derive(Debug)]
pub struct HttpServer {
    pub address: SocketAddr,
    accepting: AbortHandle,
    thread: Option<JoinHandle<()>>,
}

pub fn typed(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let head = hyper::Response::builder().status(status).header(header::CONTENT_TYPE, content_type);
    head.header(header::ALLOW, "GET, HEAD").body(body).expect("the headers are valid")
}

pub fn text(status: StatusCode, line: &str) -> Response {
    typed(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

impl HttpServer {
    pub fn bind(address: SocketAddr, route: Route) -> io::Result<HttpServer> {
        let (bound, outcome) = crossbeam_channel::bounded(1);
        // The runtime begins and ends on this thread, since the caller may be inside another.
        let thread = thread::Builder::new().name("df-metrics".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let serving = async {
                let listener = or_without_ipv6(address, listen)?;
                let address = listener.local_addr()?;
                let accepting = task::spawn(accept(listener, route));
                _ = bound.send(Ok((address, accepting.abort_handle())));
                Ok(_ = accepting.await)
            };
            if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serving)) {
                _ = bound.send(Err(error));
            }
        })?;
        let (address, accepting) = outcome.recv().map_err(io::Error::other)??;
        Ok(HttpServer { address, accepting, thread: Some(thread) })
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.accepting.abort();
        // A panic there has already been printed, and a destructor can do no more.
        _ = self.thread.take().map(JoinHandle::join);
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
    TcpListener::from_std(socket.into())
}

async fn accept(listener: TcpListener, route: Route) {
    let mut clients = VecDeque::<task::JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        clients.retain(|client| !client.is_finished());
        if clients.len() == MAX_CLIENTS {
            clients.pop_front().inspect(|oldest| oldest.abort());
        }
        clients.push_back(task::spawn(timeout(CLIENT_DEADLINE, serve(stream, route.clone()))));
        // So each client is looked at many times before it can be the oldest.
        task::yield_now().await;
    }
}

async fn serve(mut stream: TcpStream, route: Route) {
    let answer = service_fn(|request: Request<_>| {
        ready(Ok::<_, Infallible>(match *request.method() {
            Method::GET | Method::HEAD => route(request.uri().path()),
            _ => text(StatusCode::METHOD_NOT_ALLOWED, "use GET"),
        }))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false)
        .half_close(true)
        .title_case_headers(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .max_headers(MAX_HEADERS);
    _ = http.serve_connection(TokioIo::new(&mut stream), answer).await;
    // Closing over unread bytes resets the connection, and the client may lose its answer.
    let mut unread = stream.take(8 * MAX_REQUEST_BYTES as u64);
    _ = tokio::io::copy(&mut unread, &mut tokio::io::sink()).await;
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Read, Write};
    use std::net::TcpStream;

    use super::{
        Arc, Duration, HttpServer, MAX_CLIENTS, MAX_HEADERS, MAX_REQUEST_BYTES, StatusCode, text,
    };

    /// Answers `/big` with more than the sockets' buffers hold, and any other path with itself.
    fn server() -> HttpServer {
        let route = |path: &str| match path {
            "/big" => text(StatusCode::OK, &"x".repeat(16 << 20)),
            path => text(StatusCode::OK, path),
        };
        HttpServer::bind("127.0.0.1:0".parse().unwrap(), Arc::new(route)).unwrap()
    }

    fn begin(server: &HttpServer, bytes: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(server.address).unwrap();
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
            ("GET /a?b=c HTTP/1.1\r\nHost: x\r\n\r\n", "1.1 200", "\r\n\r\n/a\n"),
            ("GET /a HTTP/1.0\n\n", "1.0 200", "/a\n"),
            ("GET http://x/a?b HTTP/1.1\r\n\r\n", "1.1 200", "\r\n\r\n/a\n"),
            ("HEAD /a HTTP/1.1\r\n\r\n", "1.1 200", "\r\n\r\n"),
            ("POST /a HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\nbody", "1.1 405", "GET\n"),
            ("\x16\x03\x01\x02\x00", "1.1 400", "\r\n\r\n"),
            (&endless, "1.1 431", "\r\n\r\n"),
            (&crowded, "1.1 431", "\r\n\r\n"),
        ] {
            let answer = finish(begin(&server, request.as_bytes()));
            assert!(answer.starts_with(&format!("HTTP/{status} ")), "{answer}");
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
