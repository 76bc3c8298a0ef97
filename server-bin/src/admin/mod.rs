//! `drumfire admin`: asks a running server over its admin socket, and prints the answer.

mod display;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use drumfire::admin::{Ban, BanTarget, Banned, Network, PlayerInfo, Request, RoomInfo, Top};
use drumfire_proto::config::syntax::{Span, Syntax};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::{Failure, print};
use crate::settings::Layers;

/// Moves the cursor home and clears the screen.
const CLEAR: &str = "\x1b[H\x1b[2J";
const MAX_DAYS: u64 = 36_500;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The server's admin socket [setting: admin.socket]
    #[arg(long, value_name = "PATH", global = true)]
    socket: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the players, with their rooms and links
    Players,
    /// List the rooms, with their members
    Rooms,
    /// Watch the worst links and the heaviest senders
    Top {
        /// The time between two screens, from 100ms to 10s
        #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
        interval: Duration,
        /// The players in each ranking
        #[arg(long, value_name = "N", default_value_t = 8)]
        rows: usize,
        /// Stop after so many screens; by default never on a terminal, and elsewhere after one
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        count: Option<u64>,
    },
    /// Disconnect a player, who may join again
    Kick {
        /// As `players` lists it
        id: u64,
        /// What the player is told
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        reason: String,
    },
    /// Disconnect an account or an address, and keep it out
    #[command(group = clap::ArgGroup::new("whom").required(true).args(["account", "address", "player"]))]
    Ban {
        #[command(flatten)]
        target: Target,
        /// A player's account; or their address, if they have none and are alone there
        #[arg(long, value_name = "ID")]
        player: Option<u64>,
        /// How long, as in 30min, 12h or 7d; for ever by default
        #[arg(long = "for", value_name = "TIME", value_parser = term)]
        term: Option<Duration>,
        /// What the player is told
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        reason: String,
    },
    /// Lift a ban
    #[command(group = clap::ArgGroup::new("whom").required(true).args(["account", "address"]))]
    Unban(Target),
    /// List the bans in force
    Bans,
    /// Send up to 255 bytes of text to every player
    Announce {
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Warn the players, take no new ones, and exit by serve.drain_deadline
    Drain,
}

#[derive(Debug, clap::Args)]
struct Target {
    /// An account, as a ticket or the game names it
    #[arg(long, value_name = "N")]
    account: Option<u64>,
    /// An IP address, or a range such as 192.0.2.0/24; an IPv6 address stands for its /64
    #[arg(long, value_name = "ADDR")]
    address: Option<Network>,
}

impl Target {
    fn get(&self) -> Option<BanTarget> {
        self.account.map(BanTarget::Account).or(self.address.map(BanTarget::Address))
    }
}

fn interval(text: &str) -> Result<Duration, String> {
    let syntax = Span(100, 10_000);
    syntax.parse(text).ok_or_else(|| format!("expected {}", syntax.allowed()))
}

fn term(text: &str) -> Result<Duration, String> {
    let time = match text.strip_suffix('d') {
        Some(days) => {
            Span(1, MAX_DAYS * 3_600_000).parse(&format!("{days}h")).map(|hours| hours * 24)
        }
        None => Span(1000, MAX_DAYS * 86_400_000).parse(text),
    };
    time.ok_or_else(|| format!("expected a time from 1s to {MAX_DAYS}d, in s, min, h or d"))
}

struct Remote {
    socket: PathBuf,
    json: bool,
}

pub fn run(args: Args, layers: &Layers) -> Result<(), Failure> {
    let settings = layers.load(&[("--socket", "admin.socket", &args.socket)])?;
    let unnamed = "name the server's socket with --socket, or with the setting admin.socket";
    let socket = settings.program.admin_socket.ok_or_else(|| Failure::Usage(unnamed.into()))?;
    let remote = Remote { socket, json: args.json };
    match args.action {
        Action::Players => {
            remote.show(&Request::Players, |all: Vec<PlayerInfo>| display::players(&all))
        }
        Action::Rooms => remote.show(&Request::Rooms, |all: Vec<RoomInfo>| display::rooms(&all)),
        Action::Bans => remote.show(&Request::Bans, |all: Vec<Ban>| display::bans(&all)),
        Action::Top { interval, rows, count } => {
            remote.watch(&Request::Top { interval_ms: interval.as_millis() as u64, rows }, count)
        }
        Action::Kick { id, reason } => {
            remote.show(&Request::Kick { id, reason }, |()| format!("kicked player {id}"))
        }
        Action::Ban { target, player, term, reason } => {
            let target = match player {
                Some(id) => remote.call(&Request::TargetOf { id })?,
                None => target.get().expect("one of the three is required"),
            };
            let request = Request::Ban { target, seconds: term.map(|time| time.as_secs()), reason };
            remote.show(&request, |banned: Banned| display::banned(&banned))
        }
        Action::Unban(target) => {
            let target = target.get().expect("one of the two is required");
            remote.show(&Request::Unban { target }, |()| format!("unbanned {target}"))
        }
        Action::Announce { text } => {
            remote.show(&Request::Announce { text: text.join(" ") }, |()| "announced".into())
        }
        Action::Drain => remote.show(&Request::Drain, |()| "draining".into()),
    }
}

impl Remote {
    fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        drumfire::admin::call(&self.socket, request)
            .map_err(|error| Failure::Run(error.to_string()))
    }

    fn show<T: DeserializeOwned + Serialize>(
        &self,
        request: &Request,
        in_words: impl FnOnce(T) -> String,
    ) -> Result<(), Failure> {
        let answer: T = self.call(request)?;
        print(if self.json { display::json(&answer) } else { in_words(answer) })
    }

    /// The server takes the interval to answer, which paces the screens.
    fn watch(&self, request: &Request, count: Option<u64>) -> Result<(), Failure> {
        let terminal = io::stdout().is_terminal();
        let count = count.unwrap_or(if terminal { u64::MAX } else { 1 });
        let clear = if terminal && count > 1 { CLEAR } else { "" };
        for _ in 0..count {
            let top: Top = self.call(request)?;
            let screen = match self.json {
                true => display::json(&top),
                false => format!("{clear}{}", display::top(&top)),
            };
            match writeln!(io::stdout(), "{screen}") {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                written => written?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_takes_days_and_must_have_a_length() {
        let seconds = |text| term(text).ok().map(|time| time.as_secs());
        assert_eq!(["7d", "1.5d", "30min"].map(seconds), [604_800, 129_600, 1800].map(Some));
        assert_eq!(["0", "0d", "d", "-1d", "36501d", "soon"].map(seconds), [None; 6]);
    }
}
