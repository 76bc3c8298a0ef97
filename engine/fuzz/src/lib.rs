//! What the fuzz targets are made of. Each target reads its input as a script of steps.

mod end;
pub mod forged;
pub mod honest;
mod script;

use std::time::Duration;

use drumfire_proto::channel::Channels;
use drumfire_proto::congestion::{Algorithm, Parameters};
use drumfire_proto::context::ProtocolConfig;
use drumfire_proto::wire::capabilities::Capabilities;
use drumfire_proto::wire::handshake::{Identity, MIN_WINDOW, TransportParameters};

pub use self::script::Script;

/// Rules with bounds so low that a short script reaches them.
pub fn protocol(script: &mut Script<'_>) -> ProtocolConfig {
    let channels = Channels::default();
    let max_datagram = script.pick(&[1200, 508, 1452]);
    let algorithm = script.pick(&[Algorithm::Udt, Algorithm::UdtClassic]);
    let law = algorithm.law(Parameters::default());
    ProtocolConfig {
        identity: Identity { game: [1; 8], game_version: 1, channels: channels.hash() },
        parameters: TransportParameters {
            max_datagram,
            timeout: Duration::from_secs(10),
            max_message: 40_000,
            window: MIN_WINDOW,
            algorithm,
            capabilities: script.pick(&[
                Capabilities::SUPPORTED,
                Capabilities::default(),
                Capabilities { path_size: Some(1200), ..Capabilities::SUPPORTED },
            ]),
        },
        channels,
        close_deadline: Duration::from_secs(2),
        vet_joins: script.flag(),
        sorting: !script.flag(),
        hold: Duration::from_millis(script.pick(&[0, 20])),
        max_keys: 3,
        rules: law.rules(),
        law,
        max_window: 64 << 10,
        player_fragment_bytes: 16 << 10,
        datagrams_per_second: 1000,
        bytes_per_second: 1 << 20,
        // Zero, then just below a change of key, then just below the wrap on the wire.
        first_number: script.pick(&[0, (1 << 22) - 3, (1 << 24) - 3]),
    }
}
