//! How the values of settings are written, for a [`section!`](super::section). Case and surrounding space
//! matter only in text and paths.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

pub use drumfire_proto::config::syntax::{
    Choice, Count, Flag, Number, Or, Size, Span, Syntax, Text,
};

/// An address to listen on. A port alone is on this IP address.
#[derive(Clone, Copy, Debug)]
pub struct Address(pub IpAddr);

impl Syntax for Address {
    type Value = SocketAddr;
    fn parse(&self, text: &str) -> Option<SocketAddr> {
        match text.strip_prefix(':').unwrap_or(text).parse() {
            Ok(port) => Some(SocketAddr::new(self.0, port)),
            Err(_) => drumfire_udp::resolve(text).ok()?.first().copied(),
        }
    }
    fn show(&self, value: &SocketAddr) -> String {
        value.to_string()
    }
    fn allowed(&self) -> String {
        "an address such as 127.0.0.1:7777 or [::]:7777, or a port alone".into()
    }
}

/// Where metrics are served: the setting `metrics.listen`.
#[derive(Clone, Copy, Debug)]
pub enum Listen {
    /// On loopback: port 9777, or any other, so that a second server on a machine starts too.
    Auto,
    /// Nowhere.
    Off,
    /// At this address, or not at all.
    At(SocketAddr),
}

pub(super) struct ListenSyntax;

impl Syntax for ListenSyntax {
    type Value = Listen;
    fn parse(&self, text: &str) -> Option<Listen> {
        match text.to_lowercase().as_str() {
            "auto" => Some(Listen::Auto),
            "off" => Some(Listen::Off),
            _ => Address(Ipv4Addr::LOCALHOST.into()).parse(text).map(Listen::At),
        }
    }
    fn show(&self, value: &Listen) -> String {
        match value {
            Listen::Auto => "auto".into(),
            Listen::Off => "off".into(),
            Listen::At(address) => address.to_string(),
        }
    }
    fn allowed(&self) -> String {
        "auto, off, an address such as [::]:8080, or a port alone, which is on loopback".into()
    }
}

/// A file's path, or nothing.
#[derive(Clone, Copy, Debug)]
pub struct File;

impl Syntax for File {
    type Value = Option<PathBuf>;
    fn parse(&self, text: &str) -> Option<Option<PathBuf>> {
        Some((!text.is_empty()).then(|| text.into()))
    }
    fn show(&self, value: &Option<PathBuf>) -> String {
        value.iter().map(|path| path.display().to_string()).collect()
    }
    fn allowed(&self) -> String {
        "a file's path, or empty".into()
    }
}

/// Texts with commas between them, with or without the brackets and quotes of a TOML list.
#[derive(Clone, Copy, Debug)]
pub struct Words;

impl Syntax for Words {
    type Value = Vec<String>;
    fn parse(&self, text: &str) -> Option<Vec<String>> {
        let list = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
        let words = list.split(',').map(|word| word.trim().trim_matches(['"', '\'']));
        Some(words.filter(|word| !word.is_empty()).map(String::from).collect())
    }
    fn show(&self, value: &Vec<String>) -> String {
        value.join(", ")
    }
    fn allowed(&self) -> String {
        "a list".into()
    }
}

/// Paths, written as [`Words`].
#[derive(Clone, Copy, Debug)]
pub struct Files;

impl Syntax for Files {
    type Value = Vec<PathBuf>;
    fn parse(&self, text: &str) -> Option<Vec<PathBuf>> {
        Some(Words.parse(text)?.into_iter().map(PathBuf::from).collect())
    }
    fn show(&self, value: &Vec<PathBuf>) -> String {
        value.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    }
    fn allowed(&self) -> String {
        "a list of files' paths".into()
    }
}
