//! The gateway for browsers on real sockets, with native WebTransport and WebSocket clients.

mod certificates;
mod limits;
mod pages;
mod play;
mod proxies;
mod site;
