//! How many connections the gateway keeps, in all and for each address. Each is a task.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use drumfire::gateway::Figure;
use tokio::task::AbortHandle;

use crate::counters::{Counters, Refusal};

/// Each new connection costs a signature. So in one second an address may open only as many as it
/// may hold, or this many, which a page needs.
const OPENED_AT_LEAST: usize = 16;

#[derive(Debug)]
pub struct Admission {
    max_connections: usize,
    per_host: usize,
    counters: Arc<Counters>,
    table: Mutex<Table>,
}

#[derive(Debug, Default)]
struct Table {
    connections: usize,
    last: u64,
    /// None is zero.
    by_host: HashMap<IpAddr, usize>,
    /// How many each has opened, and since when.
    opened: HashMap<IpAddr, usize>,
    opened_since: Option<Instant>,
    /// Oldest first. They give way to new connections, so that those who never join cannot keep
    /// everyone out.
    without_player: BTreeMap<u64, Option<AbortHandle>>,
}

/// One connection's entry in the table, until it is dropped.
#[derive(Debug)]
pub struct Permit {
    admission: Arc<Admission>,
    number: u64,
    host: IpAddr,
}

impl Admission {
    pub fn new(max_connections: usize, per_host: usize, counters: Arc<Counters>) -> Admission {
        Admission { max_connections, per_host, counters, table: Mutex::default() }
    }

    /// For an address that its owner has proved.
    pub fn admit(self: &Arc<Self>, from: IpAddr) -> Option<Permit> {
        self.admit_at(from, Instant::now())
    }

    fn admit_at(self: &Arc<Self>, from: IpAddr, now: Instant) -> Option<Permit> {
        let (host, mut table) = (host(from), self.lock());
        // A proxy on the same machine speaks for many.
        let exempt = from.to_canonical() == Ipv4Addr::LOCALHOST || from == Ipv6Addr::LOCALHOST;
        if table.opened_since.is_none_or(|since| now - since >= Duration::from_secs(1)) {
            (table.opened, table.opened_since) = (HashMap::new(), Some(now));
        }
        let has = |counts: &HashMap<IpAddr, usize>, most| counts.get(&host) >= Some(&most);
        let is_over = has(&table.by_host, self.per_host)
            || has(&table.opened, self.per_host.max(OPENED_AT_LEAST));
        if is_over && !exempt {
            self.counters.refuse(Refusal::AddressLimit);
            return None;
        }
        let mut replaced = None;
        if table.connections >= self.max_connections {
            let Some((_, oldest)) = table.without_player.pop_first() else {
                self.counters.refuse(Refusal::Full);
                return None;
            };
            self.counters.refuse(Refusal::Replaced);
            replaced = oldest;
        }
        let number = table.last + 1;
        (table.last, table.connections) = (number, table.connections + 1);
        *table.by_host.entry(host).or_default() += 1;
        *table.opened.entry(host).or_default() += 1;
        table.without_player.insert(number, None);
        drop(table);
        replaced.inspect(|task| task.abort());
        Some(Permit { admission: self.clone(), number, host })
    }

    pub fn figure(&self) -> Figure {
        let table = self.lock();
        let (all, others) = (table.connections as u64, table.without_player.len() as u64);
        Figure {
            name: "drumfire_web_connections",
            help: "The gateway's TCP and QUIC connections, by whether they carry a player.",
            label: "state",
            values: vec![("playing", all - others), ("other", others)],
        }
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit {
    /// Starts the connection's task, which is ended if the connection has to give way.
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(self, task: impl FnOnce(Permit) -> F) {
        let (admission, number) = (self.admission.clone(), self.number);
        let task = tokio::spawn(task(self)).abort_handle();
        admission.lock().without_player.entry(number).and_modify(|it| *it = Some(task));
    }

    /// The connection has a player, and no longer gives way.
    pub fn keep(&self) {
        self.admission.lock().without_player.remove(&self.number);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut table = self.admission.lock();
        table.connections -= 1;
        table.without_player.remove(&self.number);
        if let Some(held @ 2..) = table.by_host.remove(&self.host) {
            table.by_host.insert(self.host, held - 1);
        }
    }
}

/// One subscriber has a whole IPv6 /64.
fn host(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_opens_and_closes_without_end_gets_only_so_many_in_a_second() {
        let (admission, now) = (Arc::new(Admission::new(100, 20, Arc::default())), Instant::now());
        let opened = |address: [u8; 4], millis| {
            let at = now + Duration::from_millis(millis);
            (0..50).filter(|_| admission.admit_at(address.into(), at).is_some()).count()
        };
        assert_eq!([0, 999, 1000].map(|millis| opened([192, 0, 2, 1], millis)), [20, 0, 20]);
        assert_eq!([opened([192, 0, 2, 2], 1000), opened([127, 0, 0, 1], 1000)], [20, 50]);
    }

    #[test]
    fn an_ipv6_network_counts_as_one_address_and_a_mapped_one_as_ipv4() {
        let admission = Arc::new(Admission::new(100, 1, Arc::default()));
        let admit = |address: &str| admission.admit(address.parse().unwrap());
        let held = ["2001:db8::1", "2001:db8:0:1::1", "192.0.2.1"].map(|it| admit(it).unwrap());
        assert!(admit("2001:db8::2").is_none() && admit("::ffff:192.0.2.1").is_none());
        drop(held);
        assert!(admit("2001:db8::2").is_some() && admission.lock().by_host.is_empty());
    }
}
