//! Everything a trial can measure, with its name and unit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub type Figures = BTreeMap<Figure, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    MicrosPerPlayerTick,
    KilobytesPerPlayer,
    MemoryMegabytes,
    DatagramsUp,
    DatagramsDown,
    EchoesPerCpuSecond,
    EchoesPerSecond,
    MegabytesPerSecond,
    MegabitsPerSecond,
    QueueLoss,
    /// The least of the shares of inputs, snapshots and reliable messages that arrived.
    Delivered,
    /// The share of the unreliable messages to the server that arrived within 100 ms.
    Timely,
    InputP99,
    SnapshotP99,
    OneWayP50,
    OneWayP99,
    RoundTripP50,
    RoundTripP99,
    FlushP50,
    FlushP99,
    ReceiveP50,
    ReceiveP99,
    JoinSeconds,
    JoinServerCpu,
    JoinLoadCpu,
    Connected,
    Dropped,
    Corrupt,
    ServerCpu,
    LoadCpu,
    LoadLagP99,
    /// What neither the server, the load nor the relay used of their cores' time.
    OtherCpu,
}

impl Figure {
    pub fn heading(self) -> &'static str {
        match self {
            Self::MicrosPerPlayerTick => "server µs per player-tick",
            Self::KilobytesPerPlayer => "KB per player",
            Self::MemoryMegabytes => "memory growth, MB",
            Self::DatagramsUp => "datagrams per player-tick, to the server",
            Self::DatagramsDown => "datagrams per player-tick, from the server",
            Self::EchoesPerCpuSecond => "million echoes per server CPU-second",
            Self::EchoesPerSecond => "million echoes per second",
            Self::MegabytesPerSecond => "MB/s",
            Self::MegabitsPerSecond => "Mbit/s",
            Self::QueueLoss => "lost to the queue, %",
            Self::Delivered => "delivered, %",
            Self::Timely => "timely snapshots, %",
            Self::InputP99 => "input p99, ms",
            Self::SnapshotP99 => "snapshot p99, ms",
            Self::OneWayP50 => "one-way p50, ms",
            Self::OneWayP99 => "one-way p99, ms",
            Self::RoundTripP50 => "round trip p50, ms",
            Self::RoundTripP99 => "round trip p99, ms",
            Self::FlushP50 => "whole flush p50, ms",
            Self::FlushP99 => "whole flush p99, ms",
            Self::ReceiveP50 => "socket to frame p50, ms",
            Self::ReceiveP99 => "socket to frame p99, ms",
            Self::JoinSeconds => "seconds to join",
            Self::JoinServerCpu => "server CPU while joining, %",
            Self::JoinLoadCpu => "load CPU while joining, %",
            Self::Connected => "players at the end",
            Self::Dropped => "players dropped or never in",
            Self::Corrupt => "messages damaged, repeated or out of order",
            Self::ServerCpu => "server CPU, %",
            Self::LoadCpu => "load CPU, %",
            Self::LoadLagP99 => "load lag p99, ms",
            Self::OtherCpu => "other work, % of a core",
        }
    }

    pub fn more_is_better(self) -> bool {
        matches!(
            self,
            Self::EchoesPerCpuSecond
                | Self::EchoesPerSecond
                | Self::MegabytesPerSecond
                | Self::MegabitsPerSecond
                | Self::Delivered
                | Self::Timely
                | Self::Connected
        )
    }

    pub fn format(self, value: f64) -> String {
        match self {
            Self::Connected | Self::Dropped | Self::Corrupt => format!("{value:.0}"),
            // Rounded down, so that 100 means every message.
            Self::Delivered if value == 100.0 => "100".into(),
            Self::Delivered => format!("{:.2}", (value * 100.0).floor() / 100.0),
            _ => three_digits(value),
        }
    }
}

pub fn three_digits(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}
