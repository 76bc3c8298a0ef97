//! A gateway under the settings that `drumfire serve` has.

use std::net::SocketAddr;

use drumfire::settings::{Settings, SettingsError};
use drumfire::{Error, Server};

use crate::config::WebSettings;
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
    let Some((address, config, site)) = prepare(base, settings)? else { return Ok(None) };
    raise_file_limit();
    Gateway::start_with(server, address, &config, site).map(Some)
}

/// Finds out whether the settings under `web` would do, and starts nothing.
pub fn check_web(settings: &Settings) -> Result<(), SettingsError> {
    prepare(WebConfig::default(), settings).map(drop)
}

fn prepare(
    WebConfig { settings: base, files }: WebConfig,
    settings: &Settings,
) -> Result<Option<(SocketAddr, WebConfig, Site)>, SettingsError> {
    let (mut web, game) = (settings.section::<WebSettings>()?, settings.program.listen);
    let Some(address) = web.listen else { return Ok(None) };
    let shares_an_ip =
        address.ip() == game.ip() || address.ip().is_unspecified() || game.ip().is_unspecified();
    if shares_an_ip && address.port() != 0 && address.port() == game.port() {
        return Err(
            settings.fault("web.listen", "WebTransport needs a UDP port other than the game's")
        );
    }
    web.origins.extend(base.origins);
    web.trusted_proxies.extend(base.trusted_proxies);
    web.webtransport_port = web.webtransport_port.or(base.webtransport_port);
    web.root = web.root.or(base.root);
    if web.certificate_file.is_none() && web.key_file.is_none() {
        web.certificate_file = base.certificate_file;
        web.key_file = base.key_file;
    }
    let config = WebConfig { settings: web, files };
    let site = Site::new(&config).map_err(|fault| settings.fault(fault.key, fault.problem))?;
    Ok(Some((address, config, site)))
}
