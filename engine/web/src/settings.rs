//! A gateway under the settings that `drumfire serve` has.

use std::io;

use drumfire::settings::Settings;
use drumfire::{Error, Server};

use crate::sockets::raise_file_limit;
use crate::{Gateway, WebConfig};

/// Starts a gateway as the settings under `web` say, unless `web.listen` is `off`. Of `base`, the
/// files and origins are kept, and the root and certificate unless the settings name others.
///
/// Each WebSocket is an open file, so this raises the process's limit on those as far as it may.
pub fn serve_web(
    server: &Server,
    base: WebConfig,
    settings: &Settings,
) -> Result<Option<Gateway>, Error> {
    let program = settings.program.clone();
    let Some(address) = program.web else { return Ok(None) };
    if program.web_certificate_file.is_some() != program.web_key_file.is_some() {
        return Err(io::Error::other("web.certificate_file and web.key_file go together").into());
    }
    let config = WebConfig {
        origins: [base.origins, program.web_origins].concat(),
        root: program.web_root.or(base.root),
        files: base.files,
        certificate: program.web_certificate_file.zip(program.web_key_file).or(base.certificate),
        max_connections: program.web_max_connections,
        connections_per_address: program.web_connections_per_address,
        handshake_timeout: program.web_handshake_timeout,
        datagrams_per_second: program.web_datagrams_per_second,
        threads: program.web_threads,
    };
    raise_file_limit();
    Gateway::start(server, address, config).map(Some)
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
