//! Which pages may use the gateway.
//!
//! A browser names a page's origin and the host that it asked for. That the two agree proves nothing
//! by itself: whoever owns a name can point it at this machine once their page has loaded (DNS
//! rebinding). So a host is the gateway's own only if it is an IP address, `localhost`, or a name in
//! its certificate.

use std::net::IpAddr;
use std::sync::Arc;

use http::uri::Authority;
use http::{HeaderValue, Uri};

use crate::certificate::Certificates;

#[derive(Debug)]
pub struct Origins {
    listed: Vec<Origin>,
    any: bool,
    certificates: Arc<Certificates>,
}

#[derive(Debug, PartialEq, Eq)]
struct Origin {
    scheme: String,
    host: String,
    /// `None` for the scheme's own.
    port: Option<u16>,
}

impl Origins {
    pub fn new(listed: &[String], certificates: Arc<Certificates>) -> Result<Origins, String> {
        let sites = listed.iter().filter(|it| *it != "*").map(|text| {
            Origin::parse(text).ok_or_else(|| {
                format!("web.origins: {text:?} is not an origin such as https://game.example.com")
            })
        });
        let any = listed.iter().any(|it| it == "*");
        Ok(Origins { listed: sites.collect::<Result<_, _>>()?, any, certificates })
    }

    /// Whether a page of this origin may use the gateway, which it calls `target`.
    pub fn allow(&self, origin: &HeaderValue, target: &Authority) -> bool {
        let own = Origin::new(self.certificates.scheme(), target);
        let is_known = |it| self.listed.contains(&it) || (it == own && self.is_own(&own.host));
        self.any || origin.to_str().ok().and_then(Origin::parse).is_some_and(is_known)
    }

    /// Whether the gateway answers under this name. A page need not say its origin to read its own.
    pub fn know(&self, target: &Authority) -> bool {
        let host = target.host().to_ascii_lowercase();
        self.any || self.is_own(&host) || self.listed.iter().any(|it| it.host == host)
    }

    fn is_own(&self, host: &str) -> bool {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host == "localhost"
            || self.certificates.are_for(host)
    }
}

impl Origin {
    fn new(scheme: &str, authority: &Authority) -> Origin {
        let scheme = scheme.to_ascii_lowercase();
        let is_usual = |port| matches!((&*scheme, port), ("http", 80) | ("https", 443));
        let port = authority.port_u16().filter(|port| !is_usual(*port));
        Origin { scheme, host: authority.host().to_ascii_lowercase(), port }
    }

    fn parse(text: &str) -> Option<Origin> {
        let uri: Uri = text.parse().ok()?;
        let authority = uri.authority()?;
        let is_bare = matches!(uri.path(), "" | "/")
            && uri.query().is_none()
            && !text.contains(['@', '#', '*'])
            && (authority.port_u16().is_some() || authority.as_str() == authority.host());
        is_bare.then_some(Origin::new(uri.scheme_str()?, authority))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(listed: &[&str]) -> Result<Origins, String> {
        let listed: Vec<_> = listed.iter().map(|it| it.to_string()).collect();
        Origins::new(&listed, Arc::new(Certificates::new(None).unwrap()))
    }

    fn allows(listed: &[&str], origin: &str, target: &str) -> bool {
        origins(listed).unwrap().allow(&origin.parse().unwrap(), &target.parse().unwrap())
    }

    #[test]
    fn by_default_only_the_own_origin_is_allowed_and_only_by_a_name_that_nobody_can_rebind() {
        for target in ["127.0.0.1:8080", "[::1]:8080", "localhost:8080", "192.0.2.1"] {
            assert!(allows(&[], &format!("http://{target}"), target), "{target}");
        }
        assert!(allows(&[], "http://localhost", "LOCALHOST:80"));
        for origin in
            ["http://localhost:3000", "https://localhost:8080", "null", "", "http://a.test"]
        {
            assert!(!allows(&[], origin, "localhost:8080"), "{origin}");
        }
        for name in ["rebound.test:8080", "localhost.rebound.test", "127.0.0.1.rebound.test"] {
            assert!(!allows(&[], &format!("http://{name}"), name), "{name}");
            assert!(!origins(&[]).unwrap().know(&name.parse().unwrap()), "{name}");
        }
    }

    #[test]
    fn a_listed_origin_matches_in_scheme_host_and_port() {
        let listed = ["https://Game.test:443/", "capacitor://localhost"];
        assert!(allows(&listed, "https://game.test", "server.test:8080"));
        assert!(allows(&listed, "capacitor://localhost", "server.test:8080"));
        for origin in ["http://game.test", "https://game.test:8443", "https://game.test.evil.test"]
        {
            assert!(!allows(&listed, origin, "server.test:8080"), "{origin}");
        }
        assert!(allows(&["*"], "null", "server.test"));
    }

    #[test]
    fn what_is_not_an_origin_cannot_be_listed() {
        let texts = ["a.test", "https://a.test/play", "https://*.a.test", "https://a.test:99999"];
        for text in texts {
            assert!(origins(&[text]).unwrap_err().contains(text));
        }
    }
}
