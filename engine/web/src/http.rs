//! The TCP port: its connections, their requests, and the upgrade to WebSocket.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::admission::Permit;
use crate::counters::Refusal;
use crate::files::Body;
use crate::routes::{self, Request};
use crate::shared::Shared;
use crate::sockets::ShortQueued;
use crate::websocket;

/// For a request's head, and for what waits to be written.
const BUFFER: usize = 32 << 10;
/// The longest that a connection serves requests, however slowly the peer reads.
const LIFETIME: Duration = Duration::from_secs(600);
/// A proxy answers 502 if its connection closes as it sends a request, so it must be the first to give up
/// an idle one. Google's balancers keep theirs longest, for 600 s.
const PROXY_IDLE: Duration = Duration::from_secs(620);
/// When the process is out of files, the connection stays in the backlog and `accept` fails at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

pub async fn accept(shared: Arc<Shared>, listener: TcpListener) {
    let certificates = &shared.site.certificates;
    let tls = || Arc::new(certificates.tls_config(b"http/1.1")).into();
    let tls: Option<TlsAcceptor> = certificates.are_from_files().then(tls);
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let from = Some(peer.ip()).filter(|ip| !shared.site.proxies.trust(*ip));
        if let Some(permit) = shared.admission.admit(from) {
            permit.spawn(|permit| serve(shared.clone(), permit, peer, stream, tls.clone()));
        }
        // A connection that has given way keeps its file until its task has run.
        tokio::task::yield_now().await;
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

async fn serve(
    shared: Arc<Shared>,
    permit: Permit,
    peer: SocketAddr,
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
) -> Option<()> {
    let ends = (peer, stream.local_addr().ok()?.ip());
    let stream = ShortQueued::new(stream).ok()?;
    let stream: Box<dyn Stream> = match tls {
        Some(tls) => Box::new(Box::pin(shared.handshake(tls.accept(stream))).await?),
        None => Box::new(stream),
    };
    let (client, upgrade) = Box::pin(answer_requests(&shared, &permit, ends, stream)).await?;
    websocket::serve(&shared, &permit, client, upgrade.await.ok()?).await;
    Some(())
}

/// Returns the upgrade and whose it is, if the last request was granted one.
async fn answer_requests(
    shared: &Shared,
    permit: &Permit,
    (peer, local): (SocketAddr, IpAddr),
    stream: Box<dyn Stream>,
) -> Option<(SocketAddr, OnUpgrade)> {
    let (upgrade, asked, proxies) = (OnceLock::new(), OnceLock::new(), &shared.site.proxies);
    let is_proxy = proxies.trust(peer.ip());
    let service = service_fn(|mut request: Request| {
        let (upgrade, _) = (&upgrade, asked.set(()));
        async move {
            let client = proxies.client(peer, request.headers());
            let response = match client == peer || permit.charge_to(client.ip()) {
                true => routes::answer(shared, &request, (peer, local)).await,
                false => routes::text(
                    StatusCode::TOO_MANY_REQUESTS,
                    "your address has too many connections",
                ),
            };
            let upgrades = response.status() == StatusCode::SWITCHING_PROTOCOLS;
            if upgrades {
                proxies.advise(peer.ip(), request.headers());
                let _ = upgrade.set((client, hyper::upgrade::on(&mut request)));
            }
            permit.set_reusable(!upgrades);
            permit.set_has_file(matches!(response.body(), Body::Disk { .. }));
            Ok::<_, Infallible>(response)
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(if is_proxy { PROXY_IDLE } else { shared.handshake_timeout })
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let serving = async {
        let mut connection = pin!(connection);
        tokio::select! {
            outcome = &mut connection => return outcome,
            () = permit.wanted_back() => connection.as_mut().graceful_shutdown(),
        }
        connection.await
    };
    match timeout(if is_proxy { Duration::MAX } else { LIFETIME }, serving).await {
        Ok(Ok(())) => return upgrade.into_inner(),
        Ok(Err(error)) if error.is_parse() => shared.counters.refuse(Refusal::Protocol),
        // A browser keeps a connection for its next request, and there is no fault if none comes.
        Ok(Err(error)) if !error.is_timeout() || asked.get().is_some() => {}
        _ => shared.counters.refuse(Refusal::Timeout),
    }
    None
}
