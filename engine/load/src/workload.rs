//! All that one process needs for its part of a run, and the making of each player.

use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};

use drumfire::plan::Machine;
use drumfire::settings::Settings;
use drumfire::{Config, ThreadlessClient, Ticket, TicketKey};

use crate::bot::{Bot, Role};
use crate::error::Error;
use crate::scenario::Scenario;
use crate::settings::LoadSettings;
use crate::spec::{Link, MAX_LINKS, Spec};

/// A ticket is minted just before its player dials, so this is mostly room for clocks that differ.
const TICKET_LIFETIME: Duration = Duration::from_secs(300);
const LINK: &str = "link.simulate";

#[derive(Clone, Debug)]
pub struct Workload {
    pub scenario: Scenario,
    pub spec: Spec,
    /// Which of the spec's parts this process plays.
    pub part: usize,
    pub threads: usize,
    /// How many sockets the user asked for.
    pub sockets: Option<usize>,
    pub settings: Settings,
    /// Draws no progress bars, because the caller has its own.
    pub quiet: bool,
    /// What players connect with, for each of the spec's links.
    configs: Vec<Config>,
    ticket_key: Option<TicketKey>,
}

impl Workload {
    /// With the scenario's own players and tick rate. `mix` has a share of the players and a link
    /// for each; all other players have the link of the settings.
    pub fn new(
        scenario: &Scenario,
        settings: Settings,
        duration: Duration,
        mix: &[(f64, String)],
    ) -> Result<Workload, Error> {
        let (links, configs) = links(&settings, mix)?.into_iter().unzip();
        let spec = Spec {
            scenario: scenario.name.clone(),
            relayed: scenario.relayed,
            players: scenario.players,
            duration,
            tick_rate: scenario.tick_rate,
            links,
            session: None,
            start_at: None,
            parts: 1,
        };
        Ok(Workload {
            scenario: scenario.clone(),
            spec,
            part: 0,
            threads: (Machine::detect().budget() / 2).max(1),
            sockets: None,
            quiet: false,
            configs,
            ticket_key: settings.ticket_keys()?.into_iter().next(),
            settings,
        })
    }

    /// The parts take the players in turn, so that each part's are spread over a tick.
    pub fn local_players(&self) -> usize {
        (self.part..self.spec.players).step_by(self.spec.parts).len()
    }

    /// `generation` counts the players who had this number before.
    pub fn role(&self, local_number: usize, generation: u64) -> Role {
        let number = self.part + local_number * self.spec.parts;
        Role {
            number,
            account: number as u64 + generation * self.spec.players as u64,
            local_number,
            local_players: self.local_players(),
            tick_rate: self.spec.tick_rate.unwrap_or(0),
        }
    }

    /// A load thread asks just before the player dials.
    pub fn new_player(
        &self,
        role: Role,
        link: usize,
        server: SocketAddr,
    ) -> Result<(ThreadlessClient, Box<dyn Bot>), Error> {
        let mut bot = (self.scenario.new_bot)(role);
        let mut config = self.configs[link].clone();
        if let Some(key) = &self.ticket_key {
            let audience = config.get("tickets.audience").unwrap_or_default();
            let ticket = Ticket::new(role.account, &audience, SystemTime::now() + TICKET_LIFETIME);
            let pass =
                key.mint(&bot.ticket(ticket)).map_err(|error| Error::Usage(error.to_string()))?;
            config = config.with_pass(pass);
        }
        let client = ThreadlessClient::new(server, &bot.join(config)?, Instant::now());
        Ok((client.map_err(|error| self.settings.blame(error))?, bot))
    }

    /// Each key and its value.
    pub fn changed_settings(&self) -> Vec<[String; 2]> {
        let entries = self.settings.entries().into_iter();
        let changed = entries.filter(|entry| self.settings.origin(entry.key).is_some());
        changed.map(|entry| [entry.key.into(), entry.value]).collect()
    }
}

fn links(settings: &Settings, mix: &[(f64, String)]) -> Result<Vec<(Link, Config)>, Error> {
    // Shares such as 33.3% need not add up exactly.
    const ROUNDING: f64 = 1e-9;
    let rest = 1.0 - mix.iter().map(|(share, _)| share).sum::<f64>();
    if rest < -ROUNDING || mix.len() >= MAX_LINKS {
        let most = MAX_LINKS - 1;
        return Err(Error::Usage(format!("--mix takes up to {most} links, and 100% in all")));
    }
    let link = |share: f64, text: Option<&str>| {
        let mut settings = settings.clone();
        text.map_or(Ok(()), |text| settings.set(LINK, text, "--mix"))?;
        let name = settings.as_given(LINK).map(String::from);
        let pinned = settings.section::<LoadSettings>()?.pinned_key.into_iter();
        let config = pinned.fold(settings.engine, Config::with_pinned_key);
        let model = drumfire_proto::config::settings::Settings::of(&config).link.as_ref();
        let ways = model.into_iter().flat_map(|path| [&path.up, &path.down]);
        let loss = ways.map(|way| way.loss + way.corrupt).fold(0.0, f64::max);
        Ok((Link { share, text: config.get(LINK).unwrap_or_default(), name, loss }, config))
    };
    let named = mix.iter().map(|(share, text)| link(*share, Some(text)));
    named.chain((rest > ROUNDING).then(|| link(rest, None))).collect()
}
