//! Turning names and literals into addresses, where the standard library stops short.

use std::io;
use std::net::{SocketAddr, SocketAddrV4, ToSocketAddrs};

use dns_lookup::{AddrInfoHints, SockType};

use crate::windows;

/// At least one address. Takes all that the standard library does, and also an IPv6 literal that
/// names its interface, such as `[fe80::1%eth0]:7777`.
pub fn resolve(address: impl ToSocketAddrs) -> io::Result<Vec<SocketAddr>> {
    let addresses: Vec<_> = match as_text(&address).and_then(split_scoped) {
        Some(host_and_port) => host_and_port.to_socket_addrs()?.collect(),
        None => address.to_socket_addrs()?.collect(),
    };
    match addresses.is_empty() {
        true => Err(io::Error::other("the name has no address")),
        false => Ok(addresses),
    }
}

/// The addresses, with before each IPv4 one what the system translates it to. On a network with
/// IPv6 alone, Apple's `getaddrinfo` turns an IPv4 literal into the NAT64 address that reaches it,
/// but the standard library never shows it a literal. This may wait for a name server.
pub fn with_translations(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut all = Vec::new();
    for address in addresses.iter().copied().map(windows::destination) {
        let translations = match address {
            SocketAddr::V4(address) if !address.ip().is_loopback() => translate(address),
            _ => Vec::new(),
        };
        for address in translations.into_iter().chain([address]) {
            if !all.contains(&address) {
                all.push(address);
            }
        }
    }
    all
}

fn translate(address: SocketAddrV4) -> Vec<SocketAddr> {
    // No flags means the system's defaults, and AI_NUMERICHOST would forbid the translation.
    let hints = AddrInfoHints { socktype: SockType::DGram.into(), ..AddrInfoHints::default() };
    let found = dns_lookup::getaddrinfo(Some(&address.ip().to_string()), None, Some(hints));
    let ips = found.into_iter().flatten().flatten().map(|info| info.sockaddr.ip().to_canonical());
    ips.filter(|ip| ip.is_ipv6()).map(|ip| SocketAddr::new(ip, address.port())).collect()
}

/// The standard library passes the brackets on to the resolver, which rejects them.
fn split_scoped(text: &str) -> Option<(&str, u16)> {
    let (host, port) = text.strip_prefix('[')?.split_once("]:")?;
    Some((host, port.parse().ok()?)).filter(|_| host.contains('%'))
}

/// The text of an address that was given as a string. `ToSocketAddrs` has no way to ask for it, and
/// `Any` is only for types that borrow nothing.
#[expect(unsafe_code)]
fn as_text<T>(address: &T) -> Option<&str> {
    fn cast<'a, T, Text: AsRef<str> + 'a>(value: &'a T) -> Option<&'a str> {
        (typeid::of::<T>() == typeid::of::<Text>()).then(|| {
            // SAFETY: the two types differ at most in the lifetimes of shared references. All of
            // those outlive `'a`, for which alone the text is lent.
            unsafe { &*std::ptr::from_ref(value).cast::<Text>() }.as_ref()
        })
    }
    let forms = [cast::<T, &str>, cast::<T, &&str>, cast::<T, String>, cast::<T, &String>];
    forms.into_iter().find_map(|cast| cast(address))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_kind_of_string_shows_its_text_and_nothing_else_does() {
        let owned = String::from("a:1");
        let (borrowed, text) = (owned.as_str(), Some("a:1"));
        assert_eq!([as_text(&owned), as_text(&&owned)], [text; 2]);
        assert_eq!([as_text(&borrowed), as_text(&&borrowed)], [text; 2]);
        assert_eq!([as_text(&(borrowed, 1)), as_text(&borrowed.as_bytes())], [None; 2]);
    }

    #[test]
    fn an_unknown_interface_is_an_error() {
        assert!(resolve("[fe80::1%no such interface]:1").is_err());
    }

    proptest! {
        #[test]
        fn a_scoped_literal_is_split_without_loss(text in r"\[?[f:%é\]]{0,6}\]?:?[1-9x]{0,6}") {
            if let Some((host, port)) = split_scoped(&text) {
                prop_assert_eq!(format!("[{host}]:{port}"), text.clone());
            }
        }
    }
}
