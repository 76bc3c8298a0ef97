//! A session over WebSocket: each binary message is one datagram.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError::ResetWithoutClosingHandshake;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::admission::Permit;
use crate::counters::{Counters, Refusal, Transport};
use crate::outlets::{Outlet, StreamQueue};
use crate::session::{self, Arrival, Peer};
use crate::shared::Shared;

/// More than any datagram. A longer message closes the socket with code 1009.
const MAX_MESSAGE: usize = 2048;
/// The most for one write. Once it has left the queue it can no longer be dropped.
const CHUNK: usize = 8 << 10;
const CLOSE_WAIT: Duration = Duration::from_millis(500);
const MAX_UNREAD: u64 = 1 << 20;

struct Socket<'a> {
    stream: WebSocketStream<TokioIo<Upgraded>>,
    queue: Arc<StreamQueue>,
    counters: &'a Counters,
    unflushed: usize,
    /// Whether the socket has refused a part of those bytes.
    blocked: bool,
    /// What the peer is told at the end.
    close_code: CloseCode,
}

pub async fn serve(shared: &Shared, permit: &Permit, remote: SocketAddr, upgraded: Upgraded) {
    let config = WebSocketConfig::default()
        .read_buffer_size(2 * MAX_MESSAGE)
        .write_buffer_size(4 * CHUNK)
        .max_write_buffer_size(5 * CHUNK)
        .max_frame_size(Some(MAX_MESSAGE))
        .max_message_size(Some(MAX_MESSAGE));
    let stream =
        WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Server, Some(config)).await;
    let (queue, counters) = (Arc::<StreamQueue>::default(), &*shared.counters);
    let outlet = Outlet::Stream(queue.clone());
    let mut socket = Socket {
        stream,
        queue,
        counters,
        unflushed: 0,
        blocked: false,
        close_code: CloseCode::Normal,
    };
    session::run(shared, permit, remote, &mut socket, outlet).await;
    let Socket { mut stream, close_code: code, .. } = socket;
    let close = async {
        // This fails if the peer has closed first, and then the flush answers them.
        let _ = stream.close(Some(CloseFrame { code, reason: "".into() })).await;
        let _ = stream.flush().await;
        // With anything unread, the kernel would reset the connection, and the code could be lost.
        stream.get_mut().shutdown().await?;
        tokio::io::copy(&mut stream.get_mut().take(MAX_UNREAD), &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(CLOSE_WAIT, close).await;
}

impl Socket<'_> {
    /// Ready only when there is no more writing to be done, ever.
    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            let mut is_closed = false;
            while !self.blocked && self.unflushed < CHUNK {
                let Poll::Ready(next) = self.queue.poll_pop(cx, self.counters) else { break };
                let Some(datagram) = next else {
                    is_closed = true;
                    break;
                };
                self.unflushed += datagram.len();
                self.stream.start_send_unpin(Message::Binary(datagram))?;
            }
            if self.unflushed == 0 {
                return if is_closed { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            self.blocked = true;
            ready!(self.stream.poll_flush_unpin(cx))?;
            self.unflushed = 0;
            self.blocked = false;
        }
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Arrival> {
        Poll::Ready(match ready!(self.stream.poll_next_unpin(cx)) {
            Some(Ok(Message::Binary(datagram))) => Arrival::Datagram(datagram),
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => Arrival::Other,
            None | Some(Ok(Message::Close(_))) => Arrival::Goodbye,
            Some(Err(Error::Io(_) | Error::Protocol(ResetWithoutClosingHandshake))) => Arrival::End,
            Some(wrong) => {
                self.counters.refuse(Refusal::Protocol);
                self.close_code = match wrong {
                    Ok(_) => CloseCode::Unsupported,
                    Err(Error::Capacity(_)) => CloseCode::Size,
                    Err(_) => CloseCode::Protocol,
                };
                Arrival::End
            }
        })
    }
}

impl Peer for Socket<'_> {
    const TRANSPORT: Transport = Transport::WebSocket;
    const CAN_WAIT: bool = true;

    async fn receive(&mut self) -> Arrival {
        poll_fn(|cx| match (self.poll_write(cx), self.poll_read(cx)) {
            // What the peer sent before it went is still passed on.
            (Poll::Ready(_), Poll::Pending) => Poll::Ready(Arrival::End),
            (_, read) => read,
        })
        .await
    }
}
