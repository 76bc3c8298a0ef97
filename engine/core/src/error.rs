//! [`Error`]: why a server or client could not start or go on.

use std::io;
use std::net::SocketAddr;

use drumfire_proto::{ConfigError, Reason, SendError};

/// A failure to start or to go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings cannot work, or not on this machine.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A file, a variable or an argument gave a setting that cannot be used.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The address could not be understood or looked up.
    #[error("cannot resolve the address: {0}")]
    Resolve(io::Error),
    /// The socket could not be bound; most often, the port is taken.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Bind {
        /// What was asked for.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The client did not get in.
    #[error("cannot connect to {address}: {reason}")]
    #[non_exhaustive]
    Connect {
        /// The server.
        address: SocketAddr,
        /// Why not.
        reason: Reason,
    },
    /// One of the engine's threads panicked, and the others have stopped.
    #[error("thread {thread} failed: {message}")]
    #[non_exhaustive]
    Thread {
        /// The thread's name.
        thread: String,
        /// What it said.
        message: String,
    },
    /// The server was [shut down](crate::Server::shutdown) or dropped, and this inbox has had its
    /// last event.
    #[error("the server has stopped")]
    Stopped,
    /// A message was not sent.
    #[error(transparent)]
    Send(#[from] SendError),
    /// The system refused a thread or a socket.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Constructors for the crates that are built on this one.
#[doc(hidden)]
impl Error {
    pub fn bind(address: SocketAddr, cause: io::Error) -> Error {
        Error::Bind { address, cause }
    }

    pub fn connect(address: SocketAddr, reason: Reason) -> Error {
        Error::Connect { address, reason }
    }
}

/// A setting that cannot be used. The message names the key, where it came from and what is allowed,
/// on one line and without any secret that it would have quoted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(String);

impl SettingsError {
    /// Hides any secret in the message, and escapes its control characters.
    pub fn new(message: String) -> SettingsError {
        SettingsError(crate::secrecy::printable(&crate::secrecy::redact(&message)))
    }
}
