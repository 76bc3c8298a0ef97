//! How a call ends: its status, the message behind it, and the fence that no panic crosses.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_char;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard};

use drumfire::settings::SettingsError;
use drumfire::{ConfigError, Error, SendError};

use crate::text::c_text;

/// How a call ended. Later releases may add failures.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrumfireStatus {
    /// It worked.
    Ok = 0,
    /// An argument is null, out of range or malformed, or names a channel that is not defined.
    InvalidArgument = 1,
    /// A setting is unknown or cannot work.
    BadSetting = 2,
    /// The address could not be understood or looked up.
    Unresolved = 3,
    /// The address could not be bound; most often, the port is taken.
    CannotBind = 4,
    /// The client did not get in.
    CannotConnect = 5,
    /// The channel is over its budget, and nothing was queued. A WRITABLE event follows the next
    /// flush, once there is room.
    Full = 6,
    /// There is no such connection or member now. One can go at any moment.
    NotConnected = 7,
    /// The message is over the limit for its delivery mode.
    TooLarge = 8,
    /// The system refused a thread or a socket.
    System = 9,
    /// A bug in drumfire. The handle is good only for freeing.
    Internal = 10,
    /// The server was shut down, and its last event has been polled.
    Stopped = 11,
}

/// A failure whose message has been recorded.
#[derive(Debug)]
pub struct Failure(DrumfireStatus);

thread_local! {
    // With no destructor, nothing of ours is left to run when a thread outlives the library.
    static LAST_ERROR: Cell<[c_char; 1024]> = const { Cell::new([0; 1024]) };
}

impl Failure {
    pub fn new(status: DrumfireStatus, message: impl Display) -> Failure {
        LAST_ERROR.set(c_text(message));
        Failure(status)
    }

    pub fn argument(message: impl Display) -> Failure {
        Failure::new(DrumfireStatus::InvalidArgument, message)
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Failure {
        let status = match error {
            SendError::Full => DrumfireStatus::Full,
            SendError::NotConnected => DrumfireStatus::NotConnected,
            SendError::TooLarge { .. } => DrumfireStatus::TooLarge,
            _ => DrumfireStatus::InvalidArgument,
        };
        Failure::new(status, error)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Failure {
        Failure::new(DrumfireStatus::BadSetting, error)
    }
}

impl From<SettingsError> for Failure {
    fn from(error: SettingsError) -> Failure {
        Failure::new(DrumfireStatus::BadSetting, error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let status = match error {
            Error::Send(error) => return error.into(),
            Error::Stopped => DrumfireStatus::Stopped,
            Error::Config(_) | Error::Settings(_) => DrumfireStatus::BadSetting,
            Error::Resolve(_) => DrumfireStatus::Unresolved,
            Error::Bind { .. } => DrumfireStatus::CannotBind,
            Error::Connect { .. } => DrumfireStatus::CannotConnect,
            Error::Io(_) => DrumfireStatus::System,
            _ => DrumfireStatus::Internal,
        };
        Failure::new(status, error)
    }
}

/// What the body of an exported function returns: a result, or nothing if it cannot fail.
pub trait Outcome {
    fn into_result(self) -> Result<(), Failure>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), Failure> {
        Ok(())
    }
}

impl Outcome for Result<(), Failure> {
    fn into_result(self) -> Result<(), Failure> {
        self
    }
}

/// Runs the body of an exported function.
pub fn call(body: impl FnOnce() -> Result<(), Failure>) -> DrumfireStatus {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(bug(&*panic)));
    outcome.map_or_else(|Failure(status)| status, |()| DrumfireStatus::Ok)
}

fn bug(panic: &(dyn Any + Send)) -> Failure {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    let message = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Failure::new(DrumfireStatus::Internal, format_args!("a bug in drumfire: {message}"))
}

/// Takes a handle's turn. A panic poisons the lock, so half-changed state is never used again.
pub fn lock<T>(state: &Mutex<T>) -> Result<MutexGuard<'_, T>, Failure> {
    let broken = "an earlier call on this handle met a bug in drumfire";
    state.lock().map_err(|_| Failure::new(DrumfireStatus::Internal, broken))
}

/// Drops a handle, which may join threads.
pub fn free<T>(handle: Option<Box<T>>) {
    call(|| {
        drop(handle);
        Ok(())
    });
}

/// What the last failed call on this thread had to say; empty if none has failed. It lasts until
/// the next failure on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_last_error() -> *const c_char {
    LAST_ERROR.with(|message| message.as_ptr().cast_const().cast())
}

/// The library's version, such as "0.3.0". It lasts for good.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
