//! Headless Bevy apps that talk through the plugins: in virtual time, and once on real sockets.

mod game;
mod joining;
mod leaving;
mod pressure;
mod replication;
mod rig;
mod sockets;
