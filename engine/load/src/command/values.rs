//! The values of flags, from their text.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::{Duration, UNIX_EPOCH};

use drumfire_proto::config::syntax::{Count, Span, Syntax, quantity};

use crate::error::Error;
use crate::spec::{MAX_DURATION, MAX_PARTS, MAX_PLAYERS, MIN_DURATION};

pub fn players(text: &str) -> Result<usize, String> {
    read(Count(1, MAX_PLAYERS), text)
}

/// A share of the players, and their link.
pub fn mix(text: &str) -> Result<(f64, String), &'static str> {
    let parsed = text.split_once(':').and_then(|(share, link)| {
        let share =
            quantity(share.trim(), &[("%", 0.01)]).filter(|share| *share > 0.0 && *share <= 1.0)?;
        Some((share, link.into()))
    });
    parsed.ok_or("must be a share and a link, as in 20%:rtt=150ms,loss=3%")
}

/// Which part, and of how many.
pub fn part(text: &str) -> Result<(usize, usize), String> {
    let parsed = text.split_once('/').and_then(|(part, parts)| {
        let parts = read(Count(1, MAX_PARTS), parts).ok()?;
        Some((read(Count(0, parts - 1), part).ok()?, parts))
    });
    parsed.ok_or_else(|| format!("must be as 0/3, 1/3 or 2/3 for three parts, up to {MAX_PARTS}"))
}

/// Since the Unix epoch.
pub fn moment(text: &str) -> Result<Duration, &'static str> {
    let unix =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let date = || humantime::parse_rfc3339_weak(text.trim()).ok()?.duration_since(UNIX_EPOCH).ok();
    unix.or_else(date).ok_or("must be Unix seconds, or a time in UTC such as 2030-01-31T14:00:00Z")
}

pub fn read<S: Syntax>(syntax: S, text: &str) -> Result<S::Value, String> {
    syntax.parse(text.trim()).ok_or_else(|| format!("must be {}", syntax.allowed()))
}

/// The setting may be blank; in the flag that is more likely a script's failure, and would pin nothing.
pub fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("must be a public key") } else { Ok(text.into()) }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    const RANGE: Span = Span(MIN_DURATION.as_millis() as u64, MAX_DURATION.as_millis() as u64);
    let span = read(RANGE, text).or_else(|_| read(RANGE, &format!("{}s", text.trim())));
    span.map_err(|_| "must be from 0.1 to 86400, or a time such as 20min".into())
}

/// A name's IPv4 address comes first, since a server on `0.0.0.0` has no other.
pub fn resolve(text: &str, usual_port: u16) -> Result<SocketAddr, Error> {
    let text = text.trim();
    let host = text.trim_start_matches('[').trim_end_matches(']');
    let found = match host.parse::<Ipv6Addr>().is_ok() || !text.contains(':') {
        true => (host, usual_port).to_socket_addrs(),
        false => drumfire_udp::resolve(text).map(Vec::into_iter),
    };
    let unusable = || Error::Usage(format!("an address must be HOST or HOST:PORT; not {text:?}"));
    if text.is_empty() || text.parse::<u32>().is_ok() {
        return Err(unusable());
    }
    let mut address = match found.map(|found| found.min_by_key(SocketAddr::is_ipv6)) {
        Ok(address) => address.filter(|address| address.port() != 0).ok_or_else(unusable)?,
        Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => return Err(unusable()),
        Err(error) => return Err(Error::Run(format!("cannot resolve {text:?}: {error}"))),
    };
    // What `serve` says that it listens on is a way to name this machine.
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    Ok(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_unix_seconds_or_a_date() {
        assert_eq!(moment("1970-01-02T00:00:01Z"), Ok(Duration::from_secs(86_401)));
        assert_eq!(moment("86401.5"), Ok(Duration::from_millis(86_401_500)));
    }

    #[test]
    fn any_text_gives_a_value_in_range_or_an_error() {
        let pieces = "0 1 3 - . / : % e308 nan inf é T Z 2030-01-31 14:00:00 rtt=1ms";
        let (pieces, mut rng) = (Vec::from_iter(pieces.split(' ')), fastrand::Rng::with_seed(1));
        for _ in 0..20_000 {
            let text: String =
                (0..rng.u8(..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert!(mix(&text).ok().is_none_or(|(share, _)| share > 0.0 && share <= 1.0), "{text}");
            assert!(part(&text).ok().is_none_or(|(part, parts)| part < parts), "{text}");
            let _ = moment(&text);
        }
    }
}
