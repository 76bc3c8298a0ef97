//! The `drumfire` program: its commands, and how each ends.
//!
//! It is a library so that its parsers can be fuzzed. Its modules may change in any release.
#![allow(missing_docs, reason = "plain fields and accessors need none")]

mod admin;
mod beacon;
pub mod failure;
pub mod keys;
mod load;
mod log;
pub mod payload;
mod ping;
pub mod serve;
pub mod settings;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use drumfire_load::command::{self, AFTER_HELP, Merge, Tune};

use crate::failure::Failure;
use crate::settings::Layers;

/// A multi-core UDP game server, with its load generator and tools.
#[derive(Debug, Parser)]
#[command(name = "drumfire", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Host a game
    Serve(serve::Args),
    /// See who is on a running server, and kick, ban, announce or drain
    Admin(admin::Args),
    /// Play a scenario with many players, and check and time all that comes back
    Load(Box<load::Args>),
    /// Add up the results of `load --part` into one summary and report
    Merge(Merge),
    /// Answer latency pings for a region
    Beacon(beacon::Args),
    /// Rank regions by the latency to their beacons
    Ping(ping::Args),
    /// Try thread plans under load, and write the best as a settings file
    Tune(Tune),
    /// Print the effective settings and the thread-to-core plan
    Config,
    /// Create a server key or a ticket key
    Keygen(keys::keygen::Args),
    /// Print a ticket that lets one player in, once
    Ticket(keys::ticket::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    command::main(settings::defaults(), run)
}

fn run(Cli { command }: Cli, layers: &Layers) -> Result<(), Failure> {
    if matches!(command, Command::Serve(_) | Command::Beacon(_)) {
        log::start_thread()?;
    }
    match command {
        Command::Serve(args) => serve::run(args, layers),
        Command::Admin(args) => admin::run(args, layers),
        Command::Load(args) => load::run(*args, layers),
        Command::Merge(args) => layers.load(&[]).and_then(|_| args.run()),
        Command::Beacon(args) => beacon::run(args, layers),
        Command::Ping(args) => ping::run(args, layers),
        Command::Tune(args) => load::tune(args, layers),
        Command::Config => {
            let settings = layers.load(&[])?;
            drumfire_web::check_web(&settings)?;
            command::print_config(&settings)
        }
        Command::Keygen(args) => layers.load(&[]).and_then(|_| keys::keygen::run(args)),
        Command::Ticket(args) => keys::ticket::run(args, layers),
    }
}
