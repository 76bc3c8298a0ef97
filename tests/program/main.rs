//! Tests of the `drumfire` program, run as its users run it. One module for each topic.

mod admin;
mod bans;
mod beacon;
mod deploy;
mod drain;
mod files;
mod fleet;
mod harness;
mod keys;
mod load;
mod metrics;
mod ping;
mod player;
mod restart;
mod rooms;
mod serve;
mod settings;
mod supervision;
mod threads;
mod tune;
mod web;
