//! The C interface to drumfire: `include/drumfire.h` is made from these modules, and
//! `docs/guide/engines.md` is its manual. Everything runs on the caller's thread.
//!
//! Handles and results cross as `Option`s of references and boxes, which have the layout of
//! nullable pointers. Only text and arrays need `unsafe` to read, and an `unsafe fn` here asks
//! just what `arguments` asks of each such pointer.

#![allow(unsafe_code, reason = "this is the boundary with C")]

mod arguments;
mod channels;
mod client;
mod config;
mod events;
mod hosting;
mod link;
mod log;
mod ping;
mod reason;
mod relay;
mod room;
mod room_commands;
mod room_detail;
mod room_events;
mod room_request;
mod server;
mod server_flow;
mod server_slots;
mod status;
#[cfg(test)]
mod tests;
mod text;
mod ticket;
mod turns;
