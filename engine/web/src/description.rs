//! `/drumfire.json`: what a page needs to know before it connects. The answer is never cached.

use std::net::IpAddr;

use http::uri::Authority;

use crate::config::PublicPort;
use crate::shared::Shared;

/// How a request reached the gateway.
#[derive(Debug)]
pub struct Arrival<'a> {
    /// What the page calls the gateway.
    pub host: &'a Authority,
    pub local: IpAddr,
    pub is_proxied: bool,
}

pub fn describe(shared: &Shared, arrival: &Arrival<'_>) -> String {
    let mut description = serde_json::json!({
        "webtransport_port": port(shared, arrival),
        "certificate_hashes": shared.site.certificates.hashes(),
        "server_key": shared.server_key.to_string(),
    });
    if let Some(host) = numeric_localhost(shared, arrival) {
        description["webtransport_host"] = host.into();
    }
    format!("{description}\n")
}

fn port(shared: &Shared, arrival: &Arrival<'_>) -> Option<u16> {
    let usual = if shared.site.certificates.are_from_files() { 443 } else { 80 };
    match shared.webtransport_port {
        PublicPort::Off => None,
        PublicPort::At(port) => Some(port),
        // Whatever maps the page's TCP port is taken to map its UDP port alike.
        PublicPort::Auto if !arrival.is_proxied => Some(arrival.host.port_u16().unwrap_or(usual)),
        // A proxy carries no WebTransport, so the page must be able to go round it.
        PublicPort::Auto => (!shared.address.ip().is_loopback()).then_some(shared.address.port()),
    }
}

/// For QUIC, Chromium tries only `::1` for `localhost`. The family that TCP has found is the one that works.
fn numeric_localhost(shared: &Shared, arrival: &Arrival<'_>) -> Option<&'static str> {
    let (certificates, ip) = (&shared.site.certificates, "127.0.0.1");
    let is_needed = arrival.host.host().eq_ignore_ascii_case("localhost")
        && arrival.local.to_canonical().is_ipv4();
    (is_needed && (!certificates.are_from_files() || certificates.are_for(ip))).then_some(ip)
}
