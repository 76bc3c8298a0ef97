//! Sessions over WebTransport: one to a QUIC connection, and each QUIC datagram is one datagram.

use std::any::Any;
use std::error::Error;
use std::io;
use std::net::{IpAddr, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;
use http::header::ORIGIN;
use quinn::ConnectionError::{ApplicationClosed, ConnectionClosed, LocallyClosed};
use quinn::congestion::{Controller, ControllerFactory};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Connection, Endpoint, Incoming, RecvStream, SendStream, VarInt};
use tokio::io::AsyncReadExt;
use web_transport_proto::{Capsule, ConnectRequest, ConnectResponse, Http3CapsuleReader, Settings};

use crate::admission::Permit;
use crate::certificate::Certificates;
use crate::counters::Transport;
use crate::outlets::{MAX_QUEUED_BYTES, Outlet};
use crate::session::{self, Arrival, Peer};
use crate::shared::{SESSION_PATH, Shared};

pub const H3_NO_ERROR: VarInt = VarInt::from_u32(0x100);
/// Streams carry only the request and HTTP/3's own settings. No more than this is read or held.
const STREAM_BYTES: u32 = 32 << 10;
/// Browsers give up on a connection that is silent for 30 seconds.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// Must be called within the runtime.
pub fn endpoint(socket: UdpSocket, certificates: &Arc<Certificates>) -> io::Result<Endpoint> {
    let mut transport = quinn::TransportConfig::default();
    transport
        .max_concurrent_bidi_streams(1_u8.into())
        .max_concurrent_uni_streams(8_u8.into())
        .stream_receive_window(STREAM_BYTES.into())
        .receive_window((2 * STREAM_BYTES).into())
        .datagram_receive_buffer_size(Some(MAX_QUEUED_BYTES))
        .datagram_send_buffer_size(MAX_QUEUED_BYTES)
        // The session ends with its player, by `connection.timeout`.
        .max_idle_timeout(None)
        .keep_alive_interval(Some(KEEPALIVE))
        .congestion_controller_factory(Arc::new(FixedWindow));
    let tls = QuicServerConfig::try_from(certificates.tls_config(b"h3"));
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(tls.map_err(io::Error::other)?));
    config
        .transport_config(transport.into())
        .max_incoming(1024)
        .incoming_buffer_size(16 << 10)
        .incoming_buffer_size_total(4 << 20);
    Endpoint::new(Default::default(), Some(config), socket, Arc::new(quinn::TokioRuntime))
}

pub async fn accept(shared: Arc<Shared>, endpoint: Endpoint) {
    while let Some(incoming) = endpoint.accept().await {
        // A round trip proves the address, so that nobody can use up another's connections.
        if !incoming.remote_address_validated() {
            let _ = incoming.retry();
        } else if let Some(permit) = shared.admission.admit(Some(incoming.remote_address().ip())) {
            permit.spawn(|permit| serve(shared.clone(), permit, incoming));
        } else {
            incoming.refuse();
        }
        tokio::task::consume_budget().await;
    }
}

async fn serve(shared: Arc<Shared>, permit: Permit, incoming: Incoming) -> Option<()> {
    let remote = incoming.remote_address();
    let connection = shared.handshake(incoming).await?;
    let mut peer = Session { connection, prefix: Bytes::new(), joined_from: remote.ip() };
    let mut request = shared.handshake(Request::read(&peer.connection)).await?;
    let status = judge(&shared, &request.connect);
    shared.handshake(ConnectResponse::new(status).write(&mut request.send)).await?;
    if status != StatusCode::OK {
        request.send.finish().ok()?;
        return shared.handshake(request.send.stopped()).await.map(drop);
    }
    let mut prefix = Vec::new();
    web_transport_proto::VarInt::from_u64(request.send.id().index()).ok()?.encode(&mut prefix);
    peer.prefix = prefix.into();
    tokio::spawn(close_with_stream(peer.connection.clone(), request.receive));
    let outlet = Outlet::Quic(peer.connection.clone(), peer.prefix.clone());
    session::run(&shared, &permit, remote, &mut peer, outlet).await;
    Some(())
}

fn judge(shared: &Shared, ConnectRequest { url, headers, .. }: &ConnectRequest) -> StatusCode {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(443));
    let target = format!("{host}:{port}").parse();
    let allows =
        |origin| target.is_ok_and(|target| shared.site.origins.allow_webtransport(origin, &target));
    if url.path() != SESSION_PATH {
        StatusCode::NOT_FOUND
    } else if headers.get(ORIGIN).is_none_or(allows) {
        StatusCode::OK
    } else {
        shared.refuse_origin(headers.get(ORIGIN));
        StatusCode::FORBIDDEN
    }
}

struct Request {
    connect: ConnectRequest,
    send: SendStream,
    receive: RecvStream,
    /// HTTP/3 ends with it.
    _control: SendStream,
}

impl Request {
    /// The peer's own settings are left unread: a datagram is sent only in answer to one.
    async fn read(connection: &Connection) -> Result<Request, Box<dyn Error + Send + Sync>> {
        let (mut settings, mut control) = (Settings::default(), connection.open_uni().await?);
        settings.enable_webtransport(1);
        settings.write(&mut control).await?;
        let (send, mut receive) = connection.accept_bi().await?;
        let connect = ConnectRequest::read(&mut (&mut receive).take(STREAM_BYTES.into())).await?;
        Ok(Request { connect, send, receive, _control: control })
    }
}

/// A page ends its session on the request's stream.
async fn close_with_stream(connection: Connection, stream: RecvStream) {
    let mut capsules = Http3CapsuleReader::new(stream.take(STREAM_BYTES.into()));
    while let Ok(Some(Capsule::Grease { .. } | Capsule::Unknown { .. })) = capsules.read().await {}
    connection.close(H3_NO_ERROR, b"");
}

/// Dropping it closes the connection.
struct Session {
    connection: Connection,
    prefix: Bytes,
    joined_from: IpAddr,
}

impl Peer for Session {
    const TRANSPORT: Transport = Transport::WebTransport;
    const CAN_WAIT: bool = false;

    async fn receive(&mut self) -> Arrival {
        match self.connection.read_datagram().await {
            Ok(framed) if framed.starts_with(&self.prefix) => {
                Arrival::Datagram(framed.slice(self.prefix.len()..))
            }
            Ok(_) => Arrival::Other,
            Err(ApplicationClosed(_) | ConnectionClosed(_)) => Arrival::Goodbye,
            // Until the session is dropped, only the page's own close does that.
            Err(LocallyClosed) => Arrival::Goodbye,
            Err(_) => Arrival::End,
        }
    }

    fn moved_to(&self) -> Option<IpAddr> {
        Some(self.connection.remote_address().ip()).filter(|now| *now != self.joined_from)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.close(H3_NO_ERROR, b"");
    }
}

/// All that a connection carries is under drumfire's congestion control. A second controller below
/// it would take random loss for congestion, and queue datagrams where they cannot expire. The
/// window only bounds the records of a peer that acknowledges nothing.
#[derive(Clone, Copy)]
struct FixedWindow;

impl Controller for FixedWindow {
    fn on_congestion_event(&mut self, _: Instant, _: Instant, _: bool, _: u64) {}

    fn on_mtu_update(&mut self, _: u16) {}

    fn window(&self) -> u64 {
        1 << 20
    }

    fn initial_window(&self) -> u64 {
        self.window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(*self)
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

impl ControllerFactory for FixedWindow {
    fn build(self: Arc<Self>, _: Instant, _: u16) -> Box<dyn Controller> {
        self.clone_box()
    }
}
