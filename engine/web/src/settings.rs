//! A gateway under the settings that `drumfire serve` has.

use drumfire::settings::{Settings, SettingsError};
use drumfire::{Error, Server};

use crate::config::PublicPort;
use crate::shared::Site;
use crate::sockets::raise_file_limit;
use crate::{Gateway, WebConfig};

/// Starts a gateway as the settings under `web` say, unless `web.listen` is `off`. Of `base`, the
/// files, origins and proxies are kept, and the root, certificate and WebTransport's port unless the
/// settings name others.
///
/// Each WebSocket is an open file, so this raises the process's limit on those as far as it may.
pub fn serve_web(
    server: &Server,
    base: WebConfig,
    settings: &Settings,
) -> Result<Option<Gateway>, Error> {
    let Some(address) = settings.program.web else { return Ok(None) };
    let (config, site) = prepare(base, settings)?;
    raise_file_limit();
    Gateway::start_with(server, address, &config, site).map(Some)
}

/// Finds out whether the settings under `web` would do, and starts nothing.
pub fn check_web(settings: &Settings) -> Result<(), SettingsError> {
    settings.program.web.map_or(Ok(()), |_| prepare(WebConfig::default(), settings).map(drop))
}

fn prepare(base: WebConfig, settings: &Settings) -> Result<(WebConfig, Site), SettingsError> {
    let program = settings.program.clone();
    match (&program.web_certificate_file, &program.web_key_file) {
        (Some(_), None) => Err(settings.fault("web.certificate_file", "needs web.key_file")),
        (None, Some(_)) => Err(settings.fault("web.key_file", "needs web.certificate_file")),
        _ => Ok(()),
    }?;
    let game = program.listen;
    if let Some(web) = program.web.filter(|web| web.port() != 0 && web.port() == game.port())
        && (web.ip() == game.ip() || web.ip().is_unspecified() || game.ip().is_unspecified())
    {
        return Err(
            settings.fault("web.listen", "WebTransport needs a UDP port other than the game's")
        );
    }
    let config = WebConfig {
        origins: [base.origins, program.web_origins].concat(),
        trusted_proxies: [base.trusted_proxies, program.web_trusted_proxies].concat(),
        webtransport_port: match program.web_transport_port {
            None => base.webtransport_port,
            Some(port) => port.map_or(PublicPort::Off, |port| PublicPort::At(port as u16)),
        },
        root: program.web_root.or(base.root),
        files: base.files,
        certificate: program.web_certificate_file.zip(program.web_key_file).or(base.certificate),
        max_connections: program.web_max_connections,
        connections_per_address: program.web_connections_per_address,
        handshake_timeout: program.web_handshake_timeout,
        datagrams_per_second: program.web_datagrams_per_second,
        threads: program.web_threads,
    };
    let site = Site::new(&config).map_err(|fault| settings.fault(fault.key, fault.problem))?;
    Ok((config, site))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_have_the_defaults_of_the_library() {
        let (program, config) = (Settings::default().program, WebConfig::default());
        assert_eq!(program.web_max_connections, config.max_connections);
        assert_eq!(program.web_connections_per_address, config.connections_per_address);
        assert_eq!(program.web_handshake_timeout, config.handshake_timeout);
        assert_eq!(program.web_datagrams_per_second, config.datagrams_per_second);
        assert_eq!(program.web_threads, config.threads);
    }
}
