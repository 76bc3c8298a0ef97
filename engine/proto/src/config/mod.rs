//! [`Config`]: the settings, channels and keys of a server or client, and the checks that they fit
//! together.

#[macro_use]
pub mod section;
pub(crate) mod link;
pub mod settings;
pub mod syntax;
mod typed;

use std::fmt::{self, Display};
use std::time::Duration;

use self::section::{Entry, Section};
use self::settings::Settings;
use crate::channel::Channels;
use crate::congestion::Parameters;
use crate::connection::Side;
use crate::context::ProtocolConfig;
use crate::digest::short_hash;
use crate::handshake::dialer::Credentials;
use crate::wire::capabilities::Capabilities;
use crate::wire::handshake::{Identity, TransportParameters};
use crate::{Channel, ChannelSpec, Delivery, Join, Pass, PublicKey, ServerKey, TicketKey};

section! {
    /// For an end that has no runtime, as in this crate's tests.
    pub struct NoRuntime {}
}

/// The protocol's settings alone.
pub type Config = ConfigOf<NoRuntime>;

/// The settings, channels and keys of a server or a client. `R` is the section that its runtime adds.
#[derive(Clone, Default)]
pub struct ConfigOf<R> {
    runtime: R,
    pub(crate) settings: Settings,
    channels: Vec<(Channel, ChannelSpec)>,
    vetting: bool,
    pub(crate) server_key: Option<ServerKey>,
    pub(crate) ticket_keys: Vec<TicketKey>,
    pub(crate) credentials: Credentials,
    pub(crate) join_data: Vec<u8>,
    pub(crate) first_number: u64,
    base_protocol: bool,
    congestion: Parameters,
}

/// A setting that is unknown, or whose value cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", key.escape_debug())]
pub struct ConfigError {
    key: String,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(key: &str, problem: impl Into<String>) -> ConfigError {
        ConfigError { key: key.into(), problem: problem.into() }
    }

    pub(crate) fn too_long(what: &str, limit: usize) -> ConfigError {
        ConfigError::new(what, format!("must be at most {limit} bytes"))
    }

    /// For a value that is outside its setting's range.
    #[doc(hidden)]
    pub fn out_of_range(Entry { key, value, allowed, .. }: Entry) -> ConfigError {
        ConfigError::new(key, format!("must be {allowed}; not {value:?}"))
    }

    /// The setting at fault.
    pub fn key(&self) -> &str {
        &self.key
    }
}

/// For a setting that cannot work on this machine.
pub fn unusable(key: &str, problem: impl Into<String>) -> ConfigError {
    ConfigError::new(key, problem)
}

/// Has both directions count their datagrams from `number`, to test what happens at a wrap.
pub fn starting_at<R>(mut config: ConfigOf<R>, number: u64) -> ConfigOf<R> {
    config.first_number = number;
    config
}

/// Lists no capability, to test against an end that has none.
pub fn base_protocol<R>(mut config: ConfigOf<R>) -> ConfigOf<R> {
    config.base_protocol = true;
    config
}

/// Gives the default law other parameters, to measure what each is worth.
pub fn with_parameters<R>(mut config: ConfigOf<R>, parameters: Parameters) -> ConfigOf<R> {
    config.congestion = parameters;
    config
}

/// A server's own key, if it has a lasting one, and the keys whose tickets it accepts.
pub fn server_keys<R>(config: &ConfigOf<R>) -> (Option<&ServerKey>, &[TicketKey]) {
    (config.server_key.as_ref(), &config.ticket_keys)
}

pub fn runtime_section<R>(config: &ConfigOf<R>) -> &R {
    &config.runtime
}

impl Settings {
    pub fn of<R>(config: &ConfigOf<R>) -> &Settings {
        &config.settings
    }
}

impl ProtocolConfig {
    /// Checks what no single setting can show to be wrong, and gathers what the protocol needs.
    pub fn new<R: Section>(
        config: &ConfigOf<R>,
        side: Side,
    ) -> Result<ProtocolConfig, ConfigError> {
        config.protocol(side)
    }
}

impl<R: Section> ConfigOf<R> {
    /// Changes one setting.
    pub fn set(&mut self, key: &str, value: impl Display) -> Result<(), ConfigError> {
        let value = value.to_string();
        match self.settings.set(key, &value).or_else(|| self.runtime.set(key, &value)) {
            Some(Ok(())) => Ok(()),
            Some(Err(allowed)) => {
                Err(ConfigError::new(key, format!("must be {allowed}; not {value:?}")))
            }
            None => Err(ConfigError::new(key, "no such setting")),
        }
    }

    /// [`set`](Self::set), for chaining.
    pub fn with(mut self, key: &str, value: impl Display) -> Result<Self, ConfigError> {
        self.set(key, value).map(|()| self)
    }

    /// A setting's value, in a form that [`set`](Self::set) takes.
    pub fn get(&self, key: &str) -> Option<String> {
        self.entries().into_iter().find(|entry| entry.key == key).map(|entry| entry.value)
    }

    /// Every setting as it stands.
    pub fn entries(&self) -> Vec<Entry> {
        [self.settings.entries(), self.runtime.entries()].concat()
    }

    /// `connection.connect_timeout`.
    pub fn connect_timeout(&self) -> Duration {
        self.settings.connect_timeout
    }

    /// The keys whose tickets a server accepts.
    pub fn ticket_keys(&self) -> &[TicketKey] {
        &self.ticket_keys
    }

    /// Defines a channel, or redefines a ready-made one. Server and client must have the same
    /// channels with the same delivery modes.
    pub fn with_channel(mut self, channel: Channel, spec: ChannelSpec) -> Self {
        self.channels.push((channel, spec));
        self
    }

    /// Has a server's game decide who gets in: see [`Event::Joining`](crate::Event::Joining).
    pub fn with_vetting(mut self) -> Self {
        self.vetting = true;
        self
    }

    /// Gives a server a lasting identity. Without one it makes a new key at each start. With one,
    /// clients learn of a restart within two seconds: see [`Reason::Reset`](crate::Reason::Reset).
    pub fn with_server_key(mut self, key: ServerKey) -> Self {
        self.server_key = Some(key);
        self
    }

    /// Adds a key whose tickets a server accepts. Players then need a ticket, unless
    /// `tickets.required` is false.
    pub fn with_ticket_key(mut self, key: TicketKey) -> Self {
        self.ticket_keys.push(key);
        self
    }

    /// Has a client join with a ticket, which also proves the server to the client.
    pub fn with_pass(mut self, pass: Pass) -> Self {
        self.credentials.pass = Some(pass);
        self
    }

    /// Has a client without a ticket accept only the server with this key.
    pub fn with_pinned_key(mut self, key: PublicKey) -> Self {
        self.credentials.pinned = Some(key);
        self
    }

    /// Gives a client up to 512 bytes to send, encrypted, as it joins: a name, a password.
    pub fn with_join_data(mut self, data: &[u8]) -> Self {
        self.join_data = data.into();
        self
    }

    pub(crate) fn protocol(&self, side: Side) -> Result<ProtocolConfig, ConfigError> {
        let settings = &self.settings;
        match side {
            Side::Server
                if settings.tickets_required == Some(true) && self.ticket_keys.is_empty() =>
            {
                return Err(ConfigError::new("tickets.required", "needs at least one ticket key"));
            }
            Side::Client if self.join_data.len() > Join::MAX_DATA => {
                return Err(ConfigError::too_long("join data", Join::MAX_DATA));
            }
            Side::Client
                if self.credentials.pass.is_some() && self.credentials.pinned.is_some() =>
            {
                return Err(ConfigError::new(
                    "pinned key",
                    "cannot be checked with a ticket, which proves the server itself",
                ));
            }
            _ => {}
        }
        let mut channels = Channels::default();
        for (channel, delivery) in [
            (Channel::RELIABLE, Delivery::Reliable),
            (Channel::ORDERED, Delivery::ReliableOrdered),
            (Channel::LATEST, Delivery::ReliableLatest),
        ] {
            channels.define(channel, ChannelSpec::new(delivery).budget(settings.reliable_queue));
        }
        self.channels.iter().for_each(|(channel, spec)| channels.define(*channel, *spec));
        let max_message = if side == Side::Server {
            settings.message_to_server
        } else {
            settings.message_to_client
        };
        let law = settings.algorithm.law(self.congestion);
        Ok(ProtocolConfig {
            identity: Identity {
                game: short_hash(settings.game_id.as_bytes()),
                game_version: settings.game_version as u32,
                channels: channels.hash(),
            },
            parameters: TransportParameters {
                max_datagram: settings.base_datagram() as u16,
                timeout: settings.timeout,
                max_message: max_message as u32,
                window: settings.receive_window as u32,
                algorithm: settings.algorithm,
                capabilities: match self.base_protocol {
                    true => Capabilities::default(),
                    false => Capabilities {
                        path_size: Some(settings.largest_datagram() as u16),
                        ..Capabilities::SUPPORTED
                    },
                },
            },
            channels,
            close_deadline: settings.close_deadline,
            vet_joins: self.vetting,
            sorting: settings.sorting,
            hold: settings.hold,
            max_keys: settings.max_keys,
            rules: law.rules(),
            law,
            max_window: settings.max_window as u32,
            player_fragment_bytes: settings.player_fragment_memory,
            datagrams_per_second: settings.datagrams_per_second as u64,
            bytes_per_second: settings.bytes_per_second as u64,
            first_number: self.first_number,
        })
    }
}

/// Leaves out keys and join data.
impl<R: Section> fmt::Debug for ConfigOf<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut config = f.debug_struct("Config");
        config
            .field("settings", &self.settings)
            .field("runtime", &self.runtime)
            .field("channels", &self.channels)
            .finish_non_exhaustive()
    }
}
