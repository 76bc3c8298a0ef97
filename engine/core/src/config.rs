//! [`Config`], and the settings that the runtime adds to the protocol's: threads, cores and sockets.

use std::time::Duration;

use drumfire_proto::config::syntax::{Choice, Count, Flag, Or, Size, Span, Syntax, Text};
use drumfire_proto::config::{ConfigOf, runtime_section};
use drumfire_udp::XdpMode;

/// The settings of a server or a client. Each side ignores what concerns only the other, so a game
/// can build one and use it for both.
///
/// Tunable values go by the keys that `docs/reference/settings.md` lists, the same as in a settings file:
///
/// ```
/// use drumfire::{Channel, ChannelSpec, Config, Delivery};
///
/// const MAPS: Channel = Channel::custom(0);
/// let config = Config::default()
///     .with("limits.max_players", 200)?
///     .with("connection.timeout", "5s")?
///     .with_channel(MAPS, ChannelSpec::new(Delivery::ReliableOrdered).priority(-1));
/// # Ok::<(), drumfire::ConfigError>(())
/// ```
pub type Config = ConfigOf<RuntimeSettings>;

const KIB: u64 = 1 << 10;
const GIB: u64 = 1 << 30;
const THREADS: Or<Count> = Or("auto", Count(1, 128));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Dedicated,
    Compact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Auto,
    Portable,
    Xdp,
}

drumfire_proto::section! {
    /// How a server or a client uses its machine.
    pub struct RuntimeSettings {
        "threads.layout" layout: Layout = "dedicated",
            Choice(&[("dedicated", Layout::Dedicated), ("compact", Layout::Compact)]),
            "A thread for each stage, or a receive, a shard and a send stage on each thread.";
        "threads.receivers" receivers: Option<usize> = "auto", THREADS,
            "Receive stages, each with a socket of its own.";
        "threads.shards" shards: Option<usize> = "auto", THREADS,
            "Shards, among which the players are divided.";
        "threads.senders" senders: Option<usize> = "auto", THREADS,
            "Send stages.";
        "threads.idle" spin: bool = "block", Choice(&[("block", false), ("spin", true)]),
            "What a stage does with no work. Spinning takes a whole core for each thread, and is never done under a CPU quota.";
        "threads.gather" gather: Duration = "1ms", Span(0, 100),
            "Under load, how long datagrams collect in the socket between reads.";
        "threads.follow_tick" follow_tick: bool = "true", Flag,
            "Whether datagrams stay in the socket until just before the next poll, and repairs wait for the next flush, when the game polls on a steady tick.";
        "threads.receive_batch" receive_batch: usize = "64", Count(1, 1024),
            "The most datagrams that one system call reads.";
        "threads.send_batch" send_batch: usize = "64", Count(1, 1024),
            "How many datagrams a shard collects before it hands them to a send stage.";
        "threads.queue_depth" queue_depth: usize = "256", Count(1, 65536),
            "Batches that may wait between two stages; for a send stage, at most 16.";

        "affinity.auto" auto_affinity: bool = "true", Flag,
            "With no core named, pin the threads if each can have a core and one is left for the game, unless the cores are shared.";
        "affinity.shared" shared_cores: Option<bool> = "auto", Or("auto", Flag),
            "Whether other programs use the same cores. If so, nothing is pinned automatically, and without a quota the plan is for four cores at most. `auto` is true in a pod, and in a container with no cpuset.";
        "affinity.receivers" receiver_cores: Vec<usize> = "[]", Cores,
            "The cores of the receive threads, in turn.";
        "affinity.shards" shard_cores: Vec<usize> = "[]", Cores,
            "The cores of the shard threads, in turn; in the compact layout, of all its threads.";
        "affinity.senders" sender_cores: Vec<usize> = "[]", Cores,
            "The cores of the send threads, in turn.";
        "affinity.controller" controller_cores: Vec<usize> = "[]", Cores,
            "The controller's core: the first of the list.";

        "network.receive_buffer" receive_buffer: usize = "4MiB", Size(4 * KIB, GIB),
            "The receive buffer to ask for on each socket.";
        "network.send_buffer" send_buffer: usize = "4MiB", Size(4 * KIB, GIB),
            "The send buffer to ask for on each socket.";
        "network.offload" offload: bool = "true", Flag,
            "Whether to pass runs of datagrams through the kernel as one (GSO and GRO).";
        "network.backend" backend: Backend = "auto",
            Choice(&[("auto", Backend::Auto), ("portable", Backend::Portable), ("xdp", Backend::Xdp)]),
            "Batched system calls where there are any, one portable call for each datagram, or AF_XDP, which bypasses the host's firewall. A client takes xdp as auto.";
        "network.device" device: String = "", Text(15),
            "The network device for the xdp back end. If empty, the one with the bound address, or else with the default route.";
        "network.xdp_mode" xdp_mode: XdpMode = "auto",
            Choice(&[("auto", XdpMode::Auto), ("copy", XdpMode::Copy), ("generic", XdpMode::Generic)]),
            "For the xdp back end: the fastest way that the driver has; the driver's XDP without zero-copy; or the kernel's, which needs nothing of the driver.";
    }
}

impl RuntimeSettings {
    pub(crate) fn of(config: &Config) -> &RuntimeSettings {
        runtime_section(config)
    }
}

/// CPU numbers and ranges of them, as in `0,2,4-7`, with or without brackets.
#[derive(Clone, Copy, Debug)]
pub struct Cores;

impl Syntax for Cores {
    type Value = Vec<usize>;
    fn parse(&self, text: &str) -> Option<Vec<usize>> {
        let list = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
        let mut cores = Vec::new();
        for part in list.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let [first, last] = [first, last].map(|end| Count(0, 8191).parse(end.trim()));
            cores.extend(first.filter(|_| first <= last)?..=last?);
        }
        Some(cores)
    }
    fn show(&self, value: &Vec<usize>) -> String {
        format!("{value:?}")
    }
    fn allowed(&self) -> String {
        "a list of CPU numbers, such as [2, 3] or 2-5".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ConfigError;

    #[test]
    fn each_typed_setter_changes_its_key_and_keeps_its_range() -> Result<(), ConfigError> {
        let config = Config::default()
            .with_game("dune", 7)?
            .with_max_players(12)?
            .with_timeout(Duration::from_millis(1500))?
            .with_connect_timeout(Duration::from_secs(2))?
            .with_shards(3)?
            .with_max_datagram(1300)?
            .with_max_message(2048, 4096)?;
        for (key, value) in [
            ("game.id", "dune"),
            ("game.version", "7"),
            ("limits.max_players", "12"),
            ("connection.timeout", "1500ms"),
            ("connection.connect_timeout", "2s"),
            ("threads.shards", "3"),
            ("network.max_datagram", "1300"),
            ("limits.message_to_server", "2KiB"),
            ("limits.message_to_client", "4KiB"),
        ] {
            assert_eq!(config.get(key).unwrap(), value);
        }
        assert_eq!(config.with_timeout(Duration::MAX).unwrap_err().key(), "connection.timeout");
        Ok(())
    }
}
