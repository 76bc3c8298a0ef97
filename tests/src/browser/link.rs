//! One session with a gateway, over either transport.
#![allow(deprecated, reason = "the gateway's provider is `ring`'s too")]

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use quinn::crypto::rustls::QuicClientConfig;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::default_provider;
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use web_transport_proto::{ConnectRequest, ConnectResponse, Settings};

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    WebTransport,
    WebSocket,
}

impl Transport {
    pub const BOTH: [Transport; 2] = [Transport::WebTransport, Transport::WebSocket];

    /// As the metrics have it.
    pub fn name(self) -> &'static str {
        ["webtransport", "websocket"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Dial {
    pub gateway: SocketAddr,
    pub transport: Transport,
    /// The SHA-256 of each certificate that is trusted, in hexadecimal.
    pub hashes: Vec<String>,
    /// Whether TCP has TLS.
    pub secure: bool,
    pub from: IpAddr,
    /// What the gateway is called, with its port.
    pub host: String,
    pub origin: Option<String>,
    /// The header `X-Forwarded-For`.
    pub forwarded_for: Option<String>,
    pub tcp_receive_buffer: Option<u32>,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub enum Link {
    Quic {
        connection: quinn::Connection,
        request: (quinn::SendStream, quinn::RecvStream),
        control: quinn::SendStream,
    },
    Socket(Box<WebSocketStream<Box<dyn Stream>>>),
}

impl Dial {
    /// As the gateway's own page does.
    pub fn new(gateway: SocketAddr, transport: Transport, hashes: Vec<String>) -> Dial {
        Dial {
            gateway,
            transport,
            hashes,
            secure: false,
            from: Ipv4Addr::LOCALHOST.into(),
            host: gateway.to_string(),
            origin: Some(format!("http://{gateway}")),
            forwarded_for: None,
            tcp_receive_buffer: None,
        }
    }

    pub async fn open(&self) -> Result<Link, Failure> {
        let mut headers = http::HeaderMap::new();
        if let Some(origin) = &self.origin {
            headers.insert(http::header::ORIGIN, origin.parse()?);
        }
        if let Some(addresses) = &self.forwarded_for {
            headers.insert("x-forwarded-for", addresses.parse()?);
        }
        if self.transport == Transport::WebSocket {
            let mut request = format!("ws://{}/drumfire", self.host).into_client_request()?;
            request.headers_mut().extend(headers);
            let config = Some(WebSocketConfig::default().read_buffer_size(4096));
            let socket =
                tokio_tungstenite::client_async_with_config(request, self.tcp().await?, config);
            return Ok(Link::Socket(Box::new(socket.await?.0)));
        }
        let (connection, mut settings) = (self.quic().await?, Settings::default());
        let mut control = connection.open_uni().await?;
        settings.enable_webtransport(1);
        settings.write(&mut control).await?;
        let mut request = connection.open_bi().await?;
        let url: url::Url = format!("https://{}/drumfire", self.host).parse()?;
        ConnectRequest::new(url).with_headers(headers).write(&mut request.0).await?;
        ConnectResponse::read(&mut request.1).await.map_err(|error| format!("{error:?}"))?;
        Ok(Link::Quic { connection, request, control })
    }

    /// A connection on which no request has been made.
    pub async fn tcp(&self) -> Result<Box<dyn Stream>, Failure> {
        let socket = TcpSocket::new_v4()?;
        self.tcp_receive_buffer.map(|size| socket.set_recv_buffer_size(size)).transpose()?;
        socket.bind((self.from, 0).into())?;
        let stream = socket.connect(self.gateway).await?;
        stream.set_nodelay(true)?;
        if !self.secure {
            return Ok(Box::new(stream));
        }
        let tls = tokio_rustls::TlsConnector::from(Arc::new(self.tls(b"http/1.1")?));
        Ok(Box::new(tls.connect("localhost".try_into()?, stream).await?))
    }

    /// Likewise.
    pub async fn quic(&self) -> Result<quinn::Connection, Failure> {
        let mut config = quinn::EndpointConfig::default();
        // Chromium's, which is less than the gateway's.
        config.max_udp_payload_size(1350)?;
        let socket = std::net::UdpSocket::bind((self.from, 0))?;
        let endpoint = quinn::Endpoint::new(config, None, socket, Arc::new(quinn::TokioRuntime))?;
        let config =
            quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(self.tls(b"h3")?)?));
        Ok(endpoint.connect_with(config, self.gateway, "localhost")?.await?)
    }

    fn tls(&self, protocol: &[u8]) -> Result<rustls::ClientConfig, Failure> {
        let mut config = rustls::ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Pinned(self.hashes.clone())))
            .with_no_client_auth();
        config.alpn_protocols = vec![protocol.to_vec()];
        Ok(config)
    }

    pub fn hash(certificate: &[u8]) -> String {
        let hash = ring::digest::digest(&ring::digest::SHA256, certificate);
        hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Link {
    /// `None` once the session has ended. A datagram that is too large is lost.
    pub async fn send(&mut self, datagram: Bytes) -> Option<()> {
        match self {
            Link::Quic { connection, .. } => {
                match connection.send_datagram([&[0][..], &datagram].concat().into()) {
                    Ok(()) | Err(quinn::SendDatagramError::TooLarge) => Some(()),
                    Err(_) => None,
                }
            }
            Link::Socket(socket) => socket.send(Message::Binary(datagram)).await.ok(),
        }
    }

    pub async fn receive(&mut self) -> Option<Bytes> {
        match self {
            Link::Quic { connection, .. } => {
                Some(connection.read_datagram().await.ok()?.slice(1..))
            }
            Link::Socket(socket) => match socket.next().await?.ok()? {
                Message::Binary(datagram) => Some(datagram),
                _ => None,
            },
        }
    }

    /// Asks the gateway to end the session, and waits until it has.
    pub async fn close(&mut self) -> Option<()> {
        match self {
            Link::Quic { request, .. } => request.0.finish().ok()?,
            Link::Socket(socket) => socket.send(Message::Close(None)).await.ok()?,
        }
        while self.receive().await.is_some() {}
        Some(())
    }
}

#[derive(Debug)]
struct Pinned(Vec<String>);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_pinned = self.0.contains(&Dial::hash(certificate));
        let unknown = rustls::CertificateError::UnknownIssuer.into();
        is_pinned.then(ServerCertVerified::assertion).ok_or(unknown)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = default_provider().signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, &algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = default_provider().signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
