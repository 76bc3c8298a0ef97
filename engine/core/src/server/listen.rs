//! Opens the back end that the settings ask for, and shares it out among a plan's stages.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use crossbeam_utils::sync::Parker;
use drumfire_udp::{Reader, Socket, SocketPoller, Writer, XdpOptions, attach_xdp};

use crate::config::{Backend, Config, RuntimeSettings};
use crate::plan::{Plan, Role, ThreadPlan, socket_options};
use crate::runtime::backend::{Sink, Source};
use crate::runtime::placement::STEERING;
use crate::runtime::waker::ThreadParker;

/// A bound port.
pub struct Listening {
    /// One of each for each receive stage.
    pub sockets: Vec<Arc<Socket>>,
    pub sources: Vec<Box<dyn Source>>,
    /// One for each send stage.
    pub sinks: Vec<Box<dyn Sink>>,
}

impl Listening {
    pub fn open(address: SocketAddr, config: &Config, plan: &Plan) -> io::Result<Listening> {
        let (options, settings) = (socket_options(config), RuntimeSettings::of(config));
        let mut sockets = Socket::listen(address, plan.receivers, &options)?;
        // Any receive stage can hand a datagram to any shard, so this only saves work.
        if plan.is_steered()
            && let Err(error) = Socket::steer(&sockets, STEERING)
        {
            tracing::info!(%error, "datagrams are spread by address, and not by shard");
        }
        let mut readers: Vec<_> =
            sockets.iter().map(|_| Reader::new(&options, settings.receive_batch)).collect();
        let mut writers: Vec<_> = (0..plan.senders).map(|_| Writer::new(&options)).collect();
        if settings.backend == Backend::Xdp {
            let xdp = XdpOptions { device: &settings.device, mode: settings.xdp_mode };
            attach_xdp(&mut sockets, &mut readers, &mut writers, xdp, &options)?;
        }
        let sockets: Vec<_> = sockets.into_iter().map(Arc::new).collect();
        let each = || sockets.iter().cloned().cycle();
        let sources = each().zip(readers).map(|half| Box::new(half) as Box<dyn Source>).collect();
        let sinks = each().zip(writers).map(|half| Box::new(half) as Box<dyn Sink>).collect();
        Ok(Listening { sockets, sources, sinks })
    }

    /// Where a thread sleeps: on its socket, if it reads one.
    pub fn parker(&self, thread: &ThreadPlan, config: &Config) -> io::Result<ThreadParker> {
        let Role::Receive(n) = thread.roles[0] else {
            return Ok(ThreadParker::Parked(Parker::new()));
        };
        let poller = SocketPoller::new(&socket_options(config))?;
        Ok(ThreadParker::Socket(Arc::new(poller), self.sockets[n].clone()))
    }
}
