//! Running under a fleet manager: [Agones](https://agones.dev) or
//! [Thundernetes](https://playfab.github.io/thundernetes/).
//!
//! A [`Fleet`] owns the thread `df-fleet`, which does all the talking. The game only updates a
//! shared status for that thread, so an agent that is slow, late or gone never holds up a tick.
//!
//! ```no_run
//! use drumfire::fleet::{Fleet, State};
//!
//! # fn main() -> Result<(), drumfire::fleet::FleetError> {
//! if let Some(fleet) = Fleet::from_env()? {
//!     // Load the level and bind to `fleet.port()`, then:
//!     fleet.ready(|| true);
//!     while fleet.state() != State::Stopping {
//!         // Play a tick, and when somebody comes or goes:
//!         fleet.set_players(["ada", "grace"]);
//!     }
//!     fleet.shutdown()?;
//! }
//! # Ok(())
//! # }
//! ```

mod agent;
mod agones;
mod counter;
mod reporter;
pub(crate) mod thundernetes;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::Sender;
use drumfire_core::Monitor;

use self::reporter::{Platform, SharedStatus};

/// This server's slot in a fleet. Dropping it stops the reports without a goodbye, which the
/// fleet manager takes for a crash: end with [`Fleet::shutdown`].
pub struct Fleet {
    shared: Arc<SharedStatus>,
    port: Option<u16>,
    needs_goodbye: bool,
    wake: Sender<()>,
    thread: JoinHandle<Result<(), FleetError>>,
}

/// Where a server stands in its fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The fleet manager does not yet know it as ready.
    #[default]
    Starting,
    /// It waits for a session: Agones' `Ready`, Thundernetes' `StandingBy`.
    Ready,
    /// It has been given a session: Agones' `Allocated`, Thundernetes' `Active`.
    Allocated,
    /// The fleet manager wants it to end.
    Stopping,
}

/// What the allocator handed to a Thundernetes server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Session {
    /// The allocator's name for the session.
    pub id: String,
    /// Free text from the allocator.
    pub cookie: String,
    /// The players who are expected.
    pub initial_players: Vec<String>,
}

/// Why a server could not join or leave its fleet.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FleetError {
    /// `AGONES_SDK_HTTP_PORT` holds something other than a port.
    #[error("AGONES_SDK_HTTP_PORT is {0:?}, which is not a port from 1 to 65535")]
    Port(String),
    /// The variables of both fleet managers are set.
    #[error("AGONES_SDK_HTTP_PORT and GSDK_CONFIG_FILE are both set; a server is in one fleet")]
    Ambiguous,
    /// The GSDK configuration file is missing or unusable.
    #[error("cannot use the GSDK configuration {path:?}: {cause}")]
    #[non_exhaustive]
    Config {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The reporting thread could not be started.
    #[error("cannot start the fleet thread: {0}")]
    Thread(#[source] io::Error),
    /// The agent did not confirm the shutdown.
    #[error("the fleet's agent was not told of the shutdown: {0}")]
    Unconfirmed(String),
}

impl Fleet {
    /// Joins the fleet that the environment names, if any: Agones by `AGONES_SDK_HTTP_PORT`,
    /// Thundernetes by `GSDK_CONFIG_FILE`. An empty variable counts as unset.
    pub fn from_env() -> Result<Option<Self>, FleetError> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        match (variable("AGONES_SDK_HTTP_PORT"), variable("GSDK_CONFIG_FILE")) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => Err(FleetError::Ambiguous),
            (None, Some(path)) => Self::thundernetes(path).map(Some),
            (Some(text), None) => match text.to_string_lossy().trim().parse() {
                Ok(port @ 1..) => Self::agones(port).map(Some),
                _ => Err(FleetError::Port(text.to_string_lossy().into_owned())),
            },
        }
    }

    /// Reports to the Agones sidecar on this loopback port, which need not be up yet.
    pub fn agones(sdk_http_port: u16) -> Result<Self, FleetError> {
        Self::start(agones::Agones::new(sdk_http_port), None)
    }

    /// Reports to the Thundernetes node agent named in a GSDK configuration file.
    pub fn thundernetes(config_file: impl AsRef<Path>) -> Result<Self, FleetError> {
        let path = config_file.as_ref();
        let config = thundernetes::Config::read(path)
            .map_err(|cause| FleetError::Config { path: path.to_owned(), cause })?;
        Self::start(thundernetes::Thundernetes::new(&config), config.game_port)
    }

    fn start<P: Platform>(platform: P, port: Option<u16>) -> Result<Self, FleetError> {
        let shared = Arc::new(SharedStatus::default());
        let (wake, woken) = crossbeam_channel::bounded(1);
        let reported = Arc::clone(&shared);
        let thread = thread::Builder::new()
            .name("df-fleet".into())
            .spawn(move || reporter::run(platform, &reported, &woken))
            .map_err(FleetError::Thread)?;
        Ok(Self { shared, port, needs_goodbye: P::NEEDS_GOODBYE, wake, thread })
    }

    /// The port to listen on, where the fleet manager chooses it. That is Thundernetes: the
    /// exposed port named `game`, or else the first.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// Declares that players can join. From now on `healthy` is asked about once a second, on the
    /// fleet's thread; a fleet manager replaces a server for which it returns `false`.
    pub fn ready(&self, healthy: impl Fn() -> bool + Send + Sync + 'static) {
        self.shared.lock().healthy = Some(Arc::new(healthy));
        // A full channel means that a wake-up is already due.
        let _ = self.wake.try_send(());
    }

    /// Reports this server's players, by their ids, from now on; and its drain, as
    /// [`drain`](Self::drain) does.
    pub fn follow_players(&self, monitor: Monitor) {
        let mut status = self.shared.lock();
        status.monitor = Some(monitor.clone());
        let list = move || monitor.player_ids().iter().map(ToString::to_string).collect();
        status.players = Some(Arc::new(list));
    }

    /// Reports these players from now on, for a game that has its own names for them.
    pub fn set_players<T: ToString>(&self, players: impl IntoIterator<Item = T>) {
        let players: Vec<_> = players.into_iter().map(|player| player.to_string()).collect();
        self.shared.lock().players = Some(Arc::new(move || players.clone()));
    }

    /// Declares that no more players can join. On Agones the counter `players` then shows no room.
    pub fn drain(&self) {
        let mut status = self.shared.lock();
        if !status.draining {
            status.draining = true;
            let _ = self.wake.try_send(());
        }
    }

    /// How long slots that an Agones allocation adds to the counter `players` are kept for players
    /// who have not come. It is a minute unless set.
    pub fn set_reservation_time(&self, time: Duration) {
        self.shared.lock().reservation_time = Some(time);
    }

    /// How long the server had been allocated and without players at the last report. Each further
    /// allocation starts it again, so a game that ends by it strands nobody who was sent its way.
    pub fn idle(&self) -> Duration {
        self.shared.lock().idle
    }

    /// The state that the agent last confirmed.
    pub fn state(&self) -> State {
        self.shared.lock().state
    }

    /// The session that this server was allocated to. Agones has no such notion.
    pub fn session(&self) -> Option<Session> {
        self.shared.lock().session.clone()
    }

    /// Leaves the fleet, waiting some five seconds for an agent that is away. Then exit with
    /// status 0: that is how Thundernetes tells a finished game from a crash.
    pub fn shutdown(self) -> Result<(), FleetError> {
        self.shared.lock().leaving = true;
        drop(self.wake);
        // The thread may be in a heartbeat, which has no time limit.
        if !self.needs_goodbye && !self.thread.is_finished() {
            return Ok(());
        }
        let panicked = |_| Err(FleetError::Unconfirmed("the health check panicked".into()));
        self.thread.join().unwrap_or_else(panicked)
    }
}

impl std::fmt::Debug for Fleet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Fleet").field("state", &self.state()).finish_non_exhaustive()
    }
}
