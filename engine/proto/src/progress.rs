//! How far a large message has come.

/// How much has arrived of the reliable message that a channel is in the middle of, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// From the message's beginning up to the first gap.
    pub received: usize,
    /// The size that its sender gave.
    pub total: usize,
}
