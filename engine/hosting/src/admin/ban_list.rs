//! Who is kept out. A shard looks here when a player joins or changes address, and when the list changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// Keeps an account or some addresses off a server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ban {
    /// Whom.
    #[serde(flatten)]
    pub target: BanTarget,
    /// What they are told. It may be empty.
    #[serde(default)]
    pub reason: String,
    /// When it ends, in seconds since the Unix epoch; `None` for never.
    pub expires: Option<u64>,
}

/// Whom a [`Ban`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BanTarget {
    /// Whoever has this account, from a ticket or from [`Sender::set_account`](drumfire_core::Sender::set_account).
    Account(u64),
    /// Whoever comes from one of these addresses, or moves to one.
    Address(Network),
}

/// A range of addresses, such as `192.0.2.0/24`. An IPv4 address alone is itself. An IPv6 address
/// alone is its `/64`, since one host can use all of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Network(IpNet);

/// Text that names no [`Network`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected an IP address, or a range such as 192.0.2.0/24 of at most /8, or /16 for IPv6")]
#[non_exhaustive]
pub struct ParseNetworkError;

#[derive(Clone, Debug, Default)]
pub struct BanList {
    bans: BTreeMap<BanTarget, Ban>,
    /// The prefix lengths in use, each of which costs a lookup.
    prefixes: BTreeSet<u8>,
}

impl BanList {
    /// Replaces any ban with the same target.
    pub fn insert(&mut self, ban: Ban) {
        if let BanTarget::Address(network) = ban.target {
            self.prefixes.insert(network.0.prefix_len());
        }
        self.bans.insert(ban.target, ban);
    }

    pub fn remove(&mut self, target: BanTarget) -> Option<Ban> {
        self.bans.remove(&target)
    }

    pub fn forget_ended(&mut self, unix_seconds: u64) {
        self.bans.retain(|_, ban| ban.end() > unix_seconds);
    }

    pub fn get(&self, target: BanTarget) -> Option<&Ban> {
        self.bans.get(&target)
    }

    /// With those that have ended.
    pub fn len(&self) -> usize {
        self.bans.len()
    }

    pub fn in_force(&self, unix_seconds: u64) -> impl Iterator<Item = &Ban> {
        self.bans.values().filter(move |ban| ban.end() > unix_seconds)
    }

    /// Of the bans that a player meets, the one that lasts longest.
    pub fn find(&self, account: Option<u64>, address: IpAddr, unix_seconds: u64) -> Option<&Ban> {
        let networks = self.prefixes.iter().filter_map(|prefix| Network::new(address, *prefix));
        let targets = networks.map(BanTarget::Address).chain(account.map(BanTarget::Account));
        let bans = targets.filter_map(|target| self.bans.get(&target));
        bans.max_by_key(|ban| ban.end()).filter(|ban| ban.end() > unix_seconds)
    }
}

impl FromIterator<Ban> for BanList {
    fn from_iter<I: IntoIterator<Item = Ban>>(bans: I) -> BanList {
        let mut list = BanList::default();
        bans.into_iter().for_each(|ban| list.insert(ban));
        list
    }
}

impl Ban {
    pub(crate) fn end(&self) -> u64 {
        self.expires.unwrap_or(u64::MAX)
    }

    /// What the player is told at this time, such as `banned for 2h 5min: cheating`.
    pub fn sentence(&self, unix_seconds: u64) -> String {
        let term = self.expires.map(|end| match end.saturating_sub(unix_seconds) {
            left @ ..60 => format!(" for {left}s"),
            left @ ..3600 => format!(" for {}min {}s", left / 60, left % 60),
            left @ ..86_400 => format!(" for {}h {}min", left / 3600, left % 3600 / 60),
            left => format!(" for {}d {}h", left / 86_400, left % 86_400 / 3600),
        });
        let colon = if self.reason.is_empty() { "" } else { ": " };
        format!("banned{}{colon}{}", term.unwrap_or_default(), self.reason)
    }
}

impl BanTarget {
    pub(crate) fn covers(self, account: Option<u64>, address: IpAddr) -> bool {
        match self {
            BanTarget::Account(banned) => account == Some(banned),
            BanTarget::Address(network) => {
                Network::new(address, network.0.prefix_len()) == Some(network)
            }
        }
    }
}

impl fmt::Display for BanTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            BanTarget::Account(account) => write!(f, "account {account}"),
            BanTarget::Address(network) => write!(f, "address {network}"),
        }
    }
}

impl Network {
    /// A wider range than `/8`, or `/16`, is a slip of the hand that would empty the server.
    fn new(address: IpAddr, prefix: u8) -> Option<Network> {
        let network = IpNet::new(address.to_canonical(), prefix).ok()?.trunc();
        (prefix >= if network.addr().is_ipv4() { 8 } else { 16 }).then_some(Network(network))
    }
}

impl From<IpAddr> for Network {
    fn from(address: IpAddr) -> Network {
        let prefix = if address.to_canonical().is_ipv4() { 32 } else { 64 };
        Network::new(address, prefix).expect("each prefix fits its family")
    }
}

/// It also takes an address with a port, as logs and listings show it, and ignores the port.
impl FromStr for Network {
    type Err = ParseNetworkError;
    fn from_str(text: &str) -> Result<Network, ParseNetworkError> {
        if let Ok(range) = text.parse::<IpNet>() {
            return Network::new(range.addr(), range.prefix_len()).ok_or(ParseNetworkError);
        }
        let with_port = text.parse().map(|address: SocketAddr| address.ip());
        with_port.or_else(|_| text.parse()).map(Network::from).map_err(|_| ParseNetworkError)
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            IpNet::V4(range) if range.prefix_len() == 32 => range.addr().fmt(f),
            range => range.fmt(f),
        }
    }
}

impl TryFrom<String> for Network {
    type Error = ParseNetworkError;
    fn try_from(text: String) -> Result<Network, ParseNetworkError> {
        text.parse()
    }
}

impl From<Network> for String {
    fn from(network: Network) -> String {
        network.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ban(network: &str, expires: Option<u64>) -> Ban {
        Ban { target: BanTarget::Address(network.parse().unwrap()), reason: "no".into(), expires }
    }

    #[test]
    fn a_range_holds_its_addresses_in_either_spelling_and_no_others() {
        for (network, inside, outside) in [
            ("192.0.2.7", "::ffff:192.0.2.7", "192.0.2.6"),
            ("192.0.2.7:4000", "192.0.2.7", "192.0.2.8"),
            ("192.0.2.7/24", "192.0.2.255", "192.0.3.0"),
            ("2001:db8::1", "2001:db8::ffff:0:0:2", "2001:db8:0:1::1"),
            ("2001:db8::1/128", "2001:db8::1", "2001:db8::2"),
            ("::/16", "::1", "::ffff:192.0.2.7"),
        ] {
            let list = BanList::from_iter([ban(network, None)]);
            let holds = |address: &str| list.find(None, address.parse().unwrap(), 0).is_some();
            assert_eq!([inside, outside].map(holds), [true, false], "{network}");
            let network: Network = network.parse().unwrap();
            assert_eq!(network.to_string().parse(), Ok(network));
        }
        for wrong in ["", "42", "0.0.0.0/0", "192.0.2.0/33", "::/8", "::/129", "example.org"] {
            assert_eq!(wrong.parse::<Network>(), Err(ParseNetworkError), "{wrong}");
        }
    }

    #[test]
    fn a_player_is_told_of_the_ban_that_lasts_longest_until_it_ends() {
        let list =
            BanList::from_iter([ban("192.0.2.7", Some(60)), ban("192.0.0.0/16", Some(7500))]);
        let told = |at| list.find(None, [192, 0, 2, 7].into(), at).map(|ban| ban.sentence(at));
        assert_eq!(told(0).unwrap(), "banned for 2h 5min: no");
        assert_eq!(told(7499).unwrap(), "banned for 1s: no");
        assert_eq!(told(7500), None);
    }
}
