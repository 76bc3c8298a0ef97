//! How many connections the gateway keeps, in all and for each address. Each is a task.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use drumfire::{Metric, Samples};
use drumfire_proto::fairness::{HostCounts, host};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::counters::{Counters, Refusal};
use crate::warning::Warning;

/// New connections are rate limited, since each costs a signature. In a second an address may open as
/// many as it may hold, and at least the [`OPENED_AT_LEAST`] that one page needs. The rate is averaged
/// over this many seconds, since a whole classroom may load a page at once.
const OPENED_SECONDS: usize = 4;
const OPENED_AT_LEAST: usize = 16;

#[derive(Debug)]
pub struct Admission {
    limits: Limits,
    counters: Arc<Counters>,
    table: Mutex<Table>,
    over_limit: Warning,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    pub per_host: usize,
    /// Connections, and the files that they have open.
    pub open_files: usize,
}

#[derive(Debug, Default)]
struct Table {
    entries: HashMap<u64, Entry>,
    last: u64,
    /// How many entries have a file open.
    files: usize,
    hosts: HashMap<IpAddr, Host>,
    /// How many each has opened, and since when.
    opened: HostCounts,
    opened_since: Option<Instant>,
    /// Oldest first. They give way to new connections, so that those who never join cannot keep
    /// everyone out.
    without_player: BTreeMap<u64, Option<AbortHandle>>,
}

#[derive(Debug, Default)]
struct Entry {
    /// `None` if it counts against no address.
    host: Option<IpAddr>,
    has_file: bool,
}

#[derive(Debug, Default)]
struct Host {
    connections: usize,
    /// Those that a browser keeps for further requests, and can do without. Oldest first.
    reusable: BTreeMap<u64, Arc<Notify>>,
}

/// One connection's entry in the table, until it is dropped.
#[derive(Debug)]
pub struct Permit {
    admission: Arc<Admission>,
    number: u64,
    wanted_back: Arc<Notify>,
}

impl Admission {
    pub fn new(limits: Limits, counters: Arc<Counters>) -> Admission {
        Admission { limits, counters, table: Mutex::default(), over_limit: Warning::default() }
    }

    /// For an address that its owner has proved, or for a trusted proxy.
    pub fn admit(self: &Arc<Self>, from: Option<IpAddr>) -> Option<Permit> {
        self.admit_at(from, Instant::now())
    }

    fn admit_at(self: &Arc<Self>, from: Option<IpAddr>, now: Instant) -> Option<Permit> {
        let mut table = self.table.lock();
        table.last += 1;
        let number = table.last;
        table.entries.insert(number, Entry::default());
        let is_admitted = from.is_none_or(|from| self.charge(&mut table, number, from, now))
            && self.make_room(&mut table);
        table.without_player.insert(number, None);
        drop(table);
        let permit = Permit { admission: self.clone(), number, wanted_back: Arc::default() };
        is_admitted.then_some(permit)
    }

    /// Counts a connection against an address, unless that is over its limit.
    fn charge(&self, table: &mut Table, number: u64, from: IpAddr, now: Instant) -> bool {
        // A proxy on the same machine speaks for many.
        let is_exempt = from.to_canonical() == Ipv4Addr::LOCALHOST || from == Ipv6Addr::LOCALHOST;
        let ip = host(from);
        if table.entries[&number].host == Some(ip) {
            return true;
        }
        table.discharge(number);
        if is_exempt {
            return true;
        }
        let period = Duration::from_secs(OPENED_SECONDS as u64);
        if table.opened_since.is_none_or(|since| now - since >= period) {
            table.opened = HostCounts::default();
            table.opened_since = Some(now);
        }
        let most = self.limits.per_host;
        let may_open = table.opened.get(ip) < most.max(OPENED_AT_LEAST) * OPENED_SECONDS;
        if !may_open || table.hosts.get_mut(&ip).is_some_and(|host| !host.make_room(most)) {
            self.counters.refuse(Refusal::AddressLimit);
            if self.over_limit.is_due() {
                let advice = "if it is your proxy, add it to web.trusted_proxies";
                tracing::warn!(address = %ip, "an address is over web.connections_per_address; {advice}");
            }
            return false;
        }
        table.hosts.entry(ip).or_default().connections += 1;
        table.opened.add(ip);
        table.entries.entry(number).and_modify(|entry| entry.host = Some(ip));
        true
    }

    /// Follows the adding of a connection or a file.
    fn make_room(&self, table: &mut Table) -> bool {
        let (connections, limits) = (table.entries.len(), self.limits);
        if connections <= limits.connections && connections + table.files <= limits.open_files {
            return true;
        }
        let oldest = table.without_player.pop_first();
        self.counters.refuse(if oldest.is_some() { Refusal::Replaced } else { Refusal::Full });
        oldest.map(|(_, task)| task.inspect(AbortHandle::abort)).is_some()
    }

    pub fn metric(&self) -> Metric {
        let table = self.table.lock();
        let (all, others) = (table.entries.len() as u64, table.without_player.len() as u64);
        Metric::gauge(
            "drumfire_web_connections",
            "The gateway's TCP and QUIC connections, by whether they carry a player.",
            Samples::by("state", [("playing", all - others), ("other", others)]),
        )
    }
}

impl Table {
    fn host_of(&mut self, number: u64) -> Option<&mut Host> {
        self.hosts.get_mut(&self.entries.get(&number)?.host?)
    }

    fn discharge(&mut self, number: u64) {
        let Some(ip) = self.entries.get_mut(&number).and_then(|entry| entry.host.take()) else {
            return;
        };
        let host = self.hosts.get_mut(&ip).expect("an address stays while it has connections");
        host.reusable.remove(&number);
        host.connections -= 1;
        if host.connections == 0 {
            self.hosts.remove(&ip);
        }
    }
}

impl Host {
    /// At the limit, a reusable connection is asked to close after its present response. Those that are
    /// slow about it may come to as many again.
    fn make_room(&mut self, most: usize) -> bool {
        self.connections < most
            || (self.connections < 2 * most
                && self.reusable.pop_first().map(|(_, oldest)| oldest.notify_one()).is_some())
    }
}

impl Permit {
    /// Starts the connection's task, which is ended if the connection has to give way.
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(self, task: impl FnOnce(Permit) -> F) {
        let (admission, number) = (self.admission.clone(), self.number);
        let task = tokio::spawn(task(self)).abort_handle();
        admission
            .table
            .lock()
            .without_player
            .entry(number)
            .and_modify(|handle| *handle = Some(task));
    }

    /// Counts a proxy's connection against the client whom it now serves, unless they are over their limit.
    pub fn charge_to(&self, client: IpAddr) -> bool {
        self.admission.charge(&mut self.admission.table.lock(), self.number, client, Instant::now())
    }

    /// Counts a file that the connection keeps open, until its next request.
    pub fn set_has_file(&self, has_file: bool) {
        let mut table = self.admission.table.lock();
        let entry = table.entries.get_mut(&self.number).expect("it stays until the permit goes");
        if entry.has_file != has_file {
            entry.has_file = has_file;
            table.files = if has_file { table.files + 1 } else { table.files - 1 };
        }
        if has_file {
            self.admission.make_room(&mut table);
        }
    }

    /// Says whether the connection is only kept for further requests.
    pub fn set_reusable(&self, is_reusable: bool) {
        let mut table = self.admission.table.lock();
        let Some(host) = table.host_of(self.number) else { return };
        host.reusable.remove(&self.number);
        host.reusable.extend(is_reusable.then(|| (self.number, self.wanted_back.clone())));
    }

    /// Ready once this reusable connection should close, to make room for another from its address.
    pub async fn wanted_back(&self) {
        self.wanted_back.notified().await;
    }

    /// The connection has a player, and no longer gives way.
    pub fn keep(&self) {
        self.admission.table.lock().without_player.remove(&self.number);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.set_has_file(false);
        let mut table = self.admission.table.lock();
        table.discharge(self.number);
        table.entries.remove(&self.number);
        table.without_player.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admission(per_host: usize) -> Arc<Admission> {
        let limits = Limits { connections: 1000, per_host, open_files: 1000 };
        Arc::new(Admission::new(limits, Arc::default()))
    }

    #[test]
    fn an_address_that_opens_and_closes_without_end_gets_only_so_many_in_a_period() {
        let (admission, now) = (admission(20), Instant::now());
        let opened = |address: [u8; 4], millis| {
            let at = now + Duration::from_millis(millis);
            (0..99).filter(|_| admission.admit_at(Some(address.into()), at).is_some()).count()
        };
        assert_eq!([0, 3999, 4000].map(|millis| opened([192, 0, 2, 1], millis)), [80, 0, 80]);
        assert_eq!([opened([192, 0, 2, 2], 4000), opened([127, 0, 0, 1], 4000)], [80, 99]);
    }

    #[test]
    fn an_ipv6_network_counts_as_one_address_and_a_mapped_one_as_ipv4() {
        let admission = admission(1);
        let admit = |address: &str| admission.admit(address.parse().ok());
        let held =
            ["2001:db8::1", "2001:db8:0:1::1", "192.0.2.1"].map(|address| admit(address).unwrap());
        assert!(admit("2001:db8::2").is_none() && admit("::ffff:192.0.2.1").is_none());
        drop(held);
        assert!(admit("2001:db8::2").is_some() && admission.table.lock().hosts.is_empty());
    }

    #[test]
    fn reusable_connections_that_never_close_give_an_address_at_most_twice_its_limit() {
        let admission = admission(20);
        let admit = |_| {
            admission.admit(Some([192, 0, 2, 1].into())).inspect(|permit| permit.set_reusable(true))
        };
        assert_eq!((0..60).filter_map(admit).collect::<Vec<_>>().len(), 40);
    }
}
