//! [`Error`]: why a server or client could not start.

/// A failure to start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The game has registered too many kinds of message and event.
    #[error(
        "replicon needs {needed} channels, one for each kind of message or event, and drumfire \
         has {limit}: join some kinds in an enum"
    )]
    #[non_exhaustive]
    TooManyChannels {
        /// Both directions together, with replicon's own.
        needed: usize,
        /// How many there may be.
        limit: usize,
    },
    /// The settings cannot work, or the address cannot be bound.
    #[error(transparent)]
    Engine(#[from] drumfire::Error),
}
