//! Adding AF_XDP to a bound port.

use std::io;

use super::{Reader, Socket, SocketOptions, Writer, XdpOptions, linux};

/// Puts AF_XDP beside the sockets of one port.
/// The device's queues are dealt out among the sockets, each of which has one reader, and among the writers.
pub fn attach_xdp(
    sockets: &mut [Socket],
    readers: &mut [Reader],
    writers: &mut [Writer],
    xdp: XdpOptions<'_>,
    options: &SocketOptions,
) -> io::Result<()> {
    if sockets[0].address.ip().to_canonical().is_loopback() {
        tracing::info!("XDP cannot carry loopback, so ordinary sockets do");
        return Ok(());
    }
    let batches: Vec<_> = readers.iter().map(|reader| reader.batch).collect();
    let (receivers, transmitters) =
        linux::xdp::attach(&sockets[0].udp, &batches, writers.len(), xdp, options)?;
    for ((socket, reader), (queues, receiver)) in sockets.iter_mut().zip(readers).zip(receivers) {
        socket.xdp = Some(queues);
        reader.xdp = Some(receiver);
    }
    for (writer, transmitter) in writers.iter_mut().zip(transmitters) {
        writer.xdp = Some(transmitter);
    }
    Ok(())
}
