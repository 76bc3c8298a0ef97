//! The TCP port: `/drumfire.json`, static files, and the upgrade to WebSocket.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::uri::Authority;
use http::{Method, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::admission::Permit;
use crate::counters::Refusal;
use crate::files::{Body, Found};
use crate::shared::{SESSION_PATH, Shared};
use crate::sockets::ShortQueued;
use crate::websocket;

/// For a request's head, and for what waits to be written.
const BUFFER: usize = 32 << 10;
/// The longest that a connection serves requests, however slowly the peer reads.
const LIFETIME: Duration = Duration::from_secs(600);
/// When the process is out of files, the connection stays in the backlog and `accept` fails at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

type Request = http::Request<hyper::body::Incoming>;
type Response = http::Response<Body>;

pub async fn accept(shared: Arc<Shared>, listener: TcpListener) {
    let tls = || Arc::new(shared.certificates.tls_config(b"http/1.1")).into();
    let tls: Option<TlsAcceptor> = shared.certificates.are_from_files().then(tls);
    loop {
        let Ok((stream, remote)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if let Some(permit) = shared.admission.admit(remote.ip()) {
            permit.spawn(|permit| serve(shared.clone(), permit, remote, stream, tls.clone()));
        }
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

async fn serve(
    shared: Arc<Shared>,
    permit: Permit,
    remote: SocketAddr,
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
) -> Option<()> {
    let stream = ShortQueued::new(stream).ok()?;
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(Box::pin(shared.handshake(tls.accept(stream))).await?),
        None => Box::new(stream),
    };
    let upgrade = Box::pin(answer_requests(&shared, stream)).await?;
    websocket::serve(&shared, &permit, remote, upgrade.await.ok()?).await;
    Some(())
}

/// Returns the upgrade, if the last request was granted one.
async fn answer_requests(shared: &Shared, stream: Box<dyn Stream>) -> Option<OnUpgrade> {
    let (upgrade, asked) = (OnceLock::new(), OnceLock::new());
    let service = service_fn(|mut request: Request| {
        let (upgrade, _) = (&upgrade, asked.set(()));
        async move {
            let response = answer(shared, &request).await;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                let _ = upgrade.set(hyper::upgrade::on(&mut request));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(shared.handshake_timeout)
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    match timeout(LIFETIME, connection).await {
        Ok(Ok(())) => return upgrade.into_inner(),
        Ok(Err(error)) if error.is_parse() => shared.counters.refuse(Refusal::Protocol),
        // A browser keeps a connection for its next request, and there is no fault if none comes.
        Ok(Err(error)) if !error.is_timeout() || asked.get().is_some() => {}
        _ => shared.counters.refuse(Refusal::Timeout),
    }
    None
}

async fn answer(shared: &Shared, request: &Request) -> Response {
    let (headers, path) = (request.headers(), request.uri().path());
    let host = headers.get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    let Some(host) = host else {
        return text(StatusCode::BAD_REQUEST, "the request names no host");
    };
    let origin = headers.get(header::ORIGIN);
    let allowed = origin.filter(|origin| shared.origins.allow(origin, &host));
    // Only a program leaves the origin out of a request for a WebSocket.
    let may_ask = allowed.is_some()
        || if path == SESSION_PATH { origin.is_none() } else { shared.origins.know(&host) };
    let mut response = if !may_ask {
        shared.counters.refuse(Refusal::Origin);
        text(StatusCode::FORBIDDEN, "this site is not among the server's web.origins")
    } else if ![Method::GET, Method::HEAD].contains(request.method()) {
        let response = text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are answered");
        with(response, header::ALLOW, "GET, HEAD")
    } else if path == SESSION_PATH {
        create_response_with_body(request, || Body::Memory(Bytes::new()))
            .unwrap_or_else(|_| text(StatusCode::BAD_REQUEST, "this is a WebSocket's address"))
    } else if path == "/drumfire.json" {
        with(describe(shared), header::CACHE_CONTROL, "no-store")
    } else {
        file(shared, request).await
    };
    if let Some(origin) = allowed {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    }
    with(with(response, header::VARY, "Origin"), header::X_CONTENT_TYPE_OPTIONS, "nosniff")
}

/// What a page needs to know before it connects.
fn describe(shared: &Shared) -> Response {
    let json = format!(
        "{{\"webtransport_port\": {}, \"certificate_hashes\": {:?}, \"server_key\": \"{}\"}}\n",
        shared.udp_port,
        shared.certificates.hashes(),
        shared.server_key,
    );
    with(Response::new(Body::Memory(json.into())), header::CONTENT_TYPE, "application/json")
}

async fn file(shared: &Shared, request: &Request) -> Response {
    let path = request.uri().path();
    match shared.files.find(path).await {
        None => text(StatusCode::NOT_FOUND, "there is no such file"),
        Some(Found::Directory) => {
            let query = request.uri().query().map(|it| format!("?{it}")).unwrap_or_default();
            let response = text(StatusCode::TEMPORARY_REDIRECT, "this is a directory");
            with(response, header::LOCATION, format!("{path}/{query}"))
        }
        Some(Found::File { body, content_type, version }) => {
            let (tag, mut response) = (format!("\"{version}\""), Response::new(body));
            if request.headers().get(header::IF_NONE_MATCH).is_some_and(|it| *it == tag) {
                *response.status_mut() = StatusCode::NOT_MODIFIED;
                *response.body_mut() = Body::Memory(Bytes::new());
            }
            let response = with(response, header::CONTENT_TYPE, content_type);
            with(with(response, header::ETAG, tag), header::CACHE_CONTROL, "no-cache")
        }
    }
}

fn text(status: StatusCode, words: &str) -> Response {
    let mut response = Response::new(Body::Memory(format!("{words}\n").into()));
    *response.status_mut() = status;
    with(response, header::CONTENT_TYPE, "text/plain; charset=utf-8")
}

fn with(mut response: Response, name: HeaderName, value: impl TryInto<HeaderValue>) -> Response {
    response.headers_mut().extend(value.try_into().ok().map(|value| (name, value)));
    response
}
