//! Which pages may use the gateway.
//!
//! A browser names a page's origin and the host that it asked for. That the two agree proves nothing
//! by itself: whoever owns a name can point it at this machine once their page has loaded (DNS
//! rebinding). So a host is the gateway's own only if it is an IP address, `localhost`, or a name in
//! its certificate.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use http::uri::Authority;
use http::{HeaderValue, Uri};
use parking_lot::Mutex;

use crate::certificate::Certificates;
use crate::config::Fault;

#[derive(Debug)]
pub struct Origins {
    listed: Vec<Origin>,
    any: bool,
    certificates: Arc<Certificates>,
    /// The TCP ports under which the gateway has described itself. Where ports are mapped, its UDP port
    /// may have another number.
    own_ports: Mutex<BTreeSet<Option<u16>>>,
}

#[derive(Debug, PartialEq, Eq)]
struct Origin {
    scheme: String,
    /// In a listed one, it may begin with `*.`.
    host: String,
    /// `None` for the scheme's own.
    port: Option<u16>,
}

impl Origins {
    pub fn new(listed: &[String], certificates: Arc<Certificates>) -> Result<Origins, Fault> {
        let sites = listed.iter().filter(|text| *text != "*").map(|text| {
            Origin::parse_pattern(text).ok_or_else(|| {
                let examples = "https://game.example.com or https://*.example.com";
                Fault::new("web.origins", format!("{text:?} is not an origin such as {examples}"))
            })
        });
        let (any, own_ports) = (listed.iter().any(|text| text == "*"), Mutex::default());
        Ok(Origins { listed: sites.collect::<Result<_, _>>()?, any, certificates, own_ports })
    }

    /// Whether a page of this origin may use the gateway, which it calls `target`.
    pub fn allow(&self, origin: &HeaderValue, target: &Authority) -> bool {
        let own = Origin::new(self.certificates.scheme(), target);
        self.allow_if(origin, |origin| *origin == own)
    }

    /// The same on UDP, where the gateway's own page may call it by another port, and `localhost` by number.
    pub fn allow_webtransport(&self, origin: &HeaderValue, target: &Authority) -> bool {
        let own = Origin::new(self.certificates.scheme(), target);
        self.allow_if(origin, |Origin { scheme, host, port }| {
            *scheme == own.scheme
                && (*host == own.host || (host == "localhost" && own.host == "127.0.0.1"))
                && (*port == own.port || self.own_ports.lock().contains(port))
        })
    }

    fn allow_if(&self, origin: &HeaderValue, is_target: impl Fn(&Origin) -> bool) -> bool {
        let is_known = |origin: Origin| {
            self.listed.iter().any(|listed| listed.matches(&origin))
                || (is_target(&origin) && self.is_own(&origin.host))
        };
        self.any || origin.to_str().ok().and_then(Origin::parse).is_some_and(is_known)
    }

    /// Notes that a page has reached the gateway under this name.
    pub fn note_own(&self, target: &Authority) {
        self.own_ports.lock().insert(Origin::new(self.certificates.scheme(), target).port);
    }

    /// Whether the gateway answers under this name. A page need not say its origin to read its own.
    pub fn know(&self, target: &Authority) -> bool {
        let host = target.host().to_ascii_lowercase();
        self.any
            || self.is_own(&host)
            || self.listed.iter().any(|listed| listed.matches_host(&host))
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

    fn matches(&self, other: &Origin) -> bool {
        (&self.scheme, self.port) == (&other.scheme, other.port) && self.matches_host(&other.host)
    }

    fn matches_host(&self, host: &str) -> bool {
        self.host.strip_prefix('*').map_or(self.host == host, |suffix| host.ends_with(suffix))
    }

    /// A wildcard needs a name of two labels or more after it.
    fn parse_pattern(text: &str) -> Option<Origin> {
        let Some((scheme, rest)) = text.split_once("://*.") else { return Origin::parse(text) };
        let origin = Origin::parse(&format!("{scheme}://{rest}"))
            .filter(|origin| origin.host.contains('.'))?;
        Some(Origin { host: format!("*.{}", origin.host), ..origin })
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

    fn origins(listed: &[&str]) -> Result<Origins, Fault> {
        let listed: Vec<_> = listed.iter().map(|text| text.to_string()).collect();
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
    fn a_wildcard_matches_every_name_under_its_own_and_no_other() {
        let allowed = |origin| allows(&["https://*.a.test"], origin, "server.test");
        assert!(["https://b.a.test", "https://c.B.a.test:443"].into_iter().all(allowed));
        let others = [
            "https://a.test",
            "https://ba.test",
            "http://b.a.test",
            "https://b.a.test:1",
            "https://b.a.test.evil.test",
            "https://*.a.test",
        ];
        assert!(!others.into_iter().any(allowed));
    }

    #[test]
    fn on_udp_the_own_page_may_have_another_port_once_it_has_been_served_there() {
        let (origins, target) = (origins(&[]).unwrap(), "127.0.0.1:7002".parse().unwrap());
        let allowed = |origin: &str| origins.allow_webtransport(&origin.parse().unwrap(), &target);
        assert!(allowed("http://localhost:7002") && !allowed("http://127.0.0.1:7001"));
        origins.note_own(&"127.0.0.1:7001".parse().unwrap());
        assert!(allowed("http://127.0.0.1:7001") && !allowed("http://127.0.0.1:3000"));
    }

    #[test]
    fn what_is_not_an_origin_cannot_be_listed() {
        let texts = [
            "a.test",
            "https://a.test/play",
            "https://*.test",
            "https://a*.b.test",
            "https://a.test:99999",
        ];
        for text in texts {
            assert!(origins(&[text]).unwrap_err().problem.contains(text));
        }
    }
}
