//! Whose address a request has, behind reverse proxies.
//!
//! Each proxy adds the address of its own peer to the end of `X-Forwarded-For`. So the header is read
//! from its end, for as long as the one who wrote an entry is trusted. The rest is the client's to forge.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use ipnet::IpNet;

use crate::config::Fault;
use crate::warning::Warning;

const FORWARDED_FOR: &str = "x-forwarded-for";
/// Proxies also send these. They are not read, since one that does not would pass on a forged one.
const OTHER_SIGNS: [&str; 3] = ["forwarded", "x-real-ip", "x-forwarded-proto"];

#[derive(Debug)]
pub struct Proxies {
    trusted: Vec<IpNet>,
    untrusted: Warning,
    silent: Warning,
}

impl Proxies {
    pub fn new(trusted: &[String]) -> Result<Proxies, Fault> {
        let networks = trusted.iter().map(|text| {
            let single = || text.parse().map(|ip: IpAddr| ip.to_canonical().into());
            let problem = match text.parse::<IpNet>().or_else(|_| single()) {
                Ok(network) if network.prefix_len() > 0 => return Ok(network),
                Ok(_) => "would let anybody choose their address",
                Err(_) => "is not an address, or a network such as 10.0.0.0/8",
            };
            Err(Fault::new("web.trusted_proxies", format!("{text:?} {problem}")))
        });
        let trusted = networks.collect::<Result<_, _>>()?;
        Ok(Proxies { trusted, untrusted: Warning::default(), silent: Warning::default() })
    }

    pub fn trust(&self, peer: IpAddr) -> bool {
        self.trusted.iter().any(|network| network.contains(&peer.to_canonical()))
    }

    /// Whether a request seems to have come through a proxy, trusted or not.
    pub fn carried(&self, peer: IpAddr, headers: &HeaderMap) -> bool {
        self.trust(peer) || has_signs(headers)
    }

    /// A proxy names no port, so the client keeps that of the connection.
    pub fn client(&self, peer: SocketAddr, headers: &HeaderMap) -> SocketAddr {
        let lines = headers.get_all(FORWARDED_FOR).into_iter().rev();
        let mut entries = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        let mut client = peer;
        while self.trust(client.ip())
            && let Some(forwarded) = entries.next().and_then(parse)
        {
            client.set_ip(forwarded);
        }
        client
    }

    /// Says what to set, if a player is about to be given a proxy's address.
    pub fn advise(&self, peer: IpAddr, headers: &HeaderMap) {
        let peer = peer.to_canonical();
        if !self.trust(peer) && has_signs(headers) && self.untrusted.is_due() {
            tracing::warn!(
                %peer,
                "a forwarding header was not believed. If this peer is your proxy, all its players \
                 share its address until you add it to web.trusted_proxies"
            );
        } else if self.trust(peer) && !headers.contains_key(FORWARDED_FOR) && self.silent.is_due() {
            tracing::warn!(%peer, "a trusted proxy sent no X-Forwarded-For, so its player has its address");
        }
    }
}

fn has_signs(headers: &HeaderMap) -> bool {
    OTHER_SIGNS.into_iter().chain([FORWARDED_FOR]).any(|name| headers.contains_key(name))
}

/// Some proxies add a port, or brackets.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    let with_port = text.parse().map(|address: SocketAddr| address.ip());
    with_port.or_else(|_| text.trim_matches(['[', ']']).parse()).ok().map(|ip| ip.to_canonical())
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    fn client(peer: &str, lines: &[&[u8]]) -> String {
        let proxies = Proxies::new(&["10.0.0.0/8".into(), "2001:db8::1".into()]).unwrap();
        let mut headers = HeaderMap::new();
        for line in lines {
            headers.append(FORWARDED_FOR, HeaderValue::from_bytes(line).unwrap());
        }
        proxies.client((peer.parse::<IpAddr>().unwrap(), 1).into(), &headers).ip().to_string()
    }

    #[test]
    fn the_client_is_the_last_entry_that_is_no_trusted_proxy() {
        assert_eq!(client("10.0.0.1", &[b"192.0.2.7"]), "192.0.2.7");
        assert_eq!(client("::ffff:10.0.0.1", &[b"192.0.2.7:5000 , 10.9.9.9"]), "192.0.2.7");
        assert_eq!(client("2001:db8::1", &[b"[2001:db8::2]:5000", b"10.0.0.2"]), "2001:db8::2");
        assert_eq!(client("10.0.0.1", &[b"192.0.2.7, unknown"]), "10.0.0.1");
        assert_eq!(client("10.0.0.1", &[]), "10.0.0.1");
    }

    #[test]
    fn nothing_that_a_client_writes_changes_their_address() {
        let parts: [&[u8]; 8] =
            [b",", b" ", b"10.0.0.5", b"198.51.100.1", b"\xff", b"[", b":", b"\""];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let forged =
                (0..rng.u8(..6)).map(|_| rng.choice(parts).unwrap()).collect::<Vec<_>>().concat();
            let appended = [&forged, &b", 192.0.2.7"[..]].concat();
            assert_eq!(client("10.0.0.1", &[&appended]), "192.0.2.7");
            assert_eq!(client("10.0.0.1", &[&forged, b"192.0.2.7"]), "192.0.2.7");
            assert_eq!(client("192.0.2.7", &[&forged]), "192.0.2.7");
            assert_eq!(client("2001:db8::2", &[&forged]), "2001:db8::2");
        }
    }

    #[test]
    fn everybody_cannot_be_trusted() {
        for wrong in ["0.0.0.0/0", "::/0", "*", "proxy.test", "10.0.0.0/33"] {
            assert!(Proxies::new(&[wrong.into()]).unwrap_err().problem.contains(wrong));
        }
    }
}
