//! The shipped protocol, stages and clients, on virtual time.

mod admin;
mod cancelling;
mod congestion;
mod delivery;
mod endurance;
mod fragments;
mod full_socket;
mod hostile;
mod lead;
mod link_model;
mod liveness;
mod outages;
mod path_size;
mod real_links;
mod redundancy;
mod rooms;
mod sorting;
mod superseding;
mod swarm;
mod thin_links;
mod tick;
mod world;
