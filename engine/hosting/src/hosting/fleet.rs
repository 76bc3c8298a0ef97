//! A server's whole life in a fleet, under the `fleet` settings. The fleet has a thread of its own,
//! and the game's thread only asks whether it is time to end.

use std::time::{Duration, Instant};

use drumfire_core::{Error, Monitor, Server, SettingsError};

use crate::fleet::{Fleet, FleetError, State};
use crate::settings::Settings;

/// Reports a server to Agones or Thundernetes, and drains it when its session is over. Outside a
/// fleet it does nothing, so a game has one code path.
#[derive(Debug)]
pub struct FleetMember {
    fleet: Option<Fleet>,
    stall_timeout: Duration,
    is_ready: bool,
    vacancy: Vacancy,
}

impl FleetMember {
    /// Joins the fleet that the environment names, if any, and puts the port that it assigns into
    /// `serve.listen`. So call it before binding.
    pub fn join(settings: &mut Settings) -> Result<FleetMember, Error> {
        let program = &mut settings.program;
        let fleet = if program.fleet { Fleet::from_env() } else { Ok(None) };
        let fleet = fleet.map_err(|error| match error {
            FleetError::Thread(_) => Error::Io(std::io::Error::other(error)),
            _ => SettingsError::new(error.to_string()).into(),
        })?;
        fleet.iter().for_each(|fleet| fleet.set_reservation_time(program.fleet_reservation));
        if let Some(port) = fleet.as_ref().and_then(Fleet::port) {
            program.listen.set_port(port);
        }
        let vacancy = Vacancy { limit: program.fleet_idle, since: None };
        Ok(FleetMember { fleet, stall_timeout: program.patience, is_ready: false, vacancy })
    }

    /// Call it every tick. The first call tells the fleet that players can join. It drains the server
    /// once the fleet asks it to end, or it has been allocated and empty for `fleet.idle`.
    pub fn follow(&mut self, server: &Server) {
        let Some(fleet) = &self.fleet else { return };
        let monitor = server.monitor();
        if !self.is_ready {
            self.is_ready = true;
            let (monitor, stall_timeout) = (monitor.clone(), self.stall_timeout);
            fleet.follow_players(monitor.clone());
            // Threads that stop because all is done are no fault, and must not end in a bad report.
            let is_done = |monitor: &Monitor| monitor.is_draining() && monitor.players() == 0;
            fleet.ready(move || monitor.stalled(stall_timeout).is_none() || is_done(&monitor));
        }
        if monitor.is_draining() {
            fleet.drain();
        }
        let state = fleet.state();
        let vacant = state == State::Allocated && monitor.is_empty();
        // The vacancy sees every visit, however short; the fleet sees every allocation.
        let idle = self.vacancy.has_lasted(vacant, Instant::now())
            && self.vacancy.limit.is_some_and(|limit| fleet.idle() >= limit);
        if state == State::Stopping || idle {
            server.drain();
        }
    }

    /// The fleet, if there is one, for its state and session.
    pub fn fleet(&self) -> Option<&Fleet> {
        self.fleet.as_ref()
    }

    /// Call it once the players are gone. The game ended well whether or not the fleet hears of it.
    pub fn leave(self) {
        if let Some(Err(error)) = self.fleet.map(Fleet::shutdown) {
            tracing::warn!("{error}");
        }
    }
}

/// Times how long a server has been allocated and empty.
#[derive(Debug)]
struct Vacancy {
    limit: Option<Duration>,
    since: Option<Instant>,
}

impl Vacancy {
    fn has_lasted(&mut self, vacant: bool, now: Instant) -> bool {
        self.since = vacant.then(|| self.since.unwrap_or(now));
        self.since.zip(self.limit).is_some_and(|(since, limit)| now - since >= limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_visit_restarts_the_wait_and_without_a_limit_it_never_ends() {
        let start = Instant::now();
        let endings = |limit| {
            let mut vacancy = Vacancy { limit, since: None };
            [(0, true), (9, true), (10, false), (11, true), (20, true), (21, true)]
                .map(|(at, vacant)| vacancy.has_lasted(vacant, start + Duration::from_secs(at)))
        };
        assert_eq!(
            endings(Some(Duration::from_secs(10))),
            [false, false, false, false, false, true]
        );
        assert_eq!(endings(None), [false; 6]);
    }
}
