//! A stand-in for browsers: it takes native clients' datagrams on a UDP port, and carries each
//! client's to a gateway in a session of its own.

mod link;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use tokio::net::UdpSocket;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{Receiver, channel};
use tokio::sync::watch;

pub use self::link::{Dial, Link, Transport};

pub struct Browser {
    /// What clients connect to.
    pub address: SocketAddr,
    reads: watch::Sender<bool>,
    open: watch::Sender<bool>,
    runtime: Runtime,
}

pub fn runtime() -> Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("browser").enable_all().build().unwrap()
}

impl Browser {
    pub fn start(dial: Dial) -> Browser {
        let (runtime, reads, open) =
            (runtime(), watch::Sender::new(true), watch::Sender::new(true));
        let socket = Arc::new(runtime.block_on(UdpSocket::bind("127.0.0.1:0")).unwrap());
        let _ = socket2::SockRef::from(&*socket).set_recv_buffer_size(4 << 20);
        let address = socket.local_addr().unwrap();
        let orders = (reads.subscribe(), open.subscribe());
        runtime.spawn(async move {
            let (mut sessions, mut buffer) = (HashMap::new(), [0; 2048]);
            loop {
                let Ok((len, client)) = socket.recv_from(&mut buffer).await else { continue };
                let session = sessions.entry(client).or_insert_with(|| {
                    let (session, queue) = channel(4096);
                    tokio::spawn(carry(
                        dial.clone(),
                        queue,
                        socket.clone(),
                        client,
                        orders.clone(),
                    ));
                    session
                });
                let _ = session.try_send(Bytes::copy_from_slice(&buffer[..len]));
            }
        });
        Browser { address, reads, open, runtime }
    }

    /// While it does not read, it still sends.
    pub fn set_reading(&self, reads: bool) {
        self.reads.send_replace(reads);
    }

    /// Ends every session as a page does, without a word from its client.
    pub fn close_sessions(&self) {
        self.open.send_replace(false);
    }

    /// Stops its thread, so that not even QUIC answers, until the result is dropped.
    pub fn freeze(&self) -> impl Sized + use<> {
        let (guard, thaw) = mpsc::channel::<()>();
        self.runtime.spawn(async move { thaw.recv() });
        guard
    }
}

async fn carry(
    dial: Dial,
    mut queue: Receiver<Bytes>,
    socket: Arc<UdpSocket>,
    client: SocketAddr,
    (mut reads, mut open): (watch::Receiver<bool>, watch::Receiver<bool>),
) -> Option<()> {
    let mut link = dial.open().await.inspect_err(|error| eprintln!("no session: {error}")).ok()?;
    loop {
        let is_reading = *reads.borrow();
        tokio::select! {
            biased;
            datagram = queue.recv() => link.send(datagram?).await?,
            datagram = link.receive(), if is_reading => drop(socket.send_to(&datagram?, client).await),
            changed = reads.changed() => changed.ok()?,
            _ = open.changed() => return link.close().await,
        }
    }
}
