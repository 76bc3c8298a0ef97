//! The link that each player of a row is on.

use std::fmt;
use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use drumfire_proto::link_model::{PathSpec, Trace};
use serde::{Serialize, Serializer};

/// What the Internet loses each way.
pub const INTERNET_LOSS_PERCENT: f64 = 1.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Links {
    /// Everybody has a link of this description to themselves.
    Alike(String),
    /// Loss, and round trips spread evenly over 20 to 120 ms.
    Internet,
    /// 20 Mbit/s at a round trip of 40 ms. In a troubled arena the first player is far away, and
    /// loses 5% each way.
    Broadband,
}

impl Links {
    /// Players are numbered in the order in which they first send.
    pub fn of(&self, player: usize, troubled: bool) -> Result<PathSpec> {
        // Steps of the golden ratio spread any number of players evenly.
        let rtt = 20 + (50 + player * 62) % 101;
        let text = match self {
            Links::Alike(text) => text.clone(),
            Links::Internet => format!("rtt={rtt}ms,loss={INTERNET_LOSS_PERCENT}%"),
            Links::Broadband if troubled && player == 0 => "rtt=120ms,loss=5%".into(),
            Links::Broadband => self.to_string(),
        };
        let path: PathSpec = text.parse().map_err(|error| anyhow!("the link {error}"))?;
        let read = |file: &str| anyhow::Ok(Arc::new(Trace::read(File::open(file)?)?));
        path.load(|file| read(file).with_context(|| format!("cannot use {file}")))
    }
}

impl fmt::Display for Links {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Links::Alike(text) => write!(out, "{text}"),
            Links::Internet => write!(out, "rtt=20..120ms,loss={INTERNET_LOSS_PERCENT}%"),
            Links::Broadband => write!(out, "rtt=40ms,rate=20mbit"),
        }
    }
}

impl Serialize for Links {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
