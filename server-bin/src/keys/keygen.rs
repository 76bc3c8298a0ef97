//! `drumfire keygen`: makes a key file. The secret goes nowhere else.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use drumfire::files::{self, Access};
use drumfire::settings::read_key;
use drumfire::{ServerKey, TicketKey};
use drumfire_load::output;

use super::{SERVER_KEY, TICKET_KEYS};
use crate::failure::{Failure, print, printable};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Which kind of key
    #[arg(value_enum, ignore_case = true, default_value = "server")]
    kind: Kind,
    /// The file to create; server.key or ticket.key by default
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Make nothing, and print the public key of this server key file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kind", "out"])]
    public: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Kind {
    /// A server's lasting identity; prints the public key that clients pin
    Server,
    /// The key that a backend and its servers share for tickets
    Ticket,
}

pub fn run(args: Args) -> Result<(), Failure> {
    if let Some(path) = args.public {
        return print(read_key::<ServerKey>(&path)?.public());
    }
    let (secret, public, default, setting) = match args.kind {
        Kind::Server => {
            let key = ServerKey::generate();
            (key.reveal(), Some(key.public()), "server.key", SERVER_KEY)
        }
        Kind::Ticket => (TicketKey::generate().reveal(), None, "ticket.key", TICKET_KEYS),
    };
    let path = args.out.unwrap_or(default.into());
    create(&path, &secret)?;
    let name = printable(&path.display().to_string());
    let _ = writeln!(std::io::stderr(), "wrote {name}; keep it secret, and name it in {setting}");
    public.map_or(Ok(()), print)
}

fn create(path: &Path, key: &str) -> Result<(), Failure> {
    files::create(path, format!("{key}\n").as_bytes(), Access::Owner).map_err(|error| {
        Failure::Run(match error.kind() {
            ErrorKind::AlreadyExists => format!(
                "{} exists, and a key is never overwritten; name another file with --out",
                path.display()
            ),
            _ => output::cannot_write(path, &error),
        })
    })
}
