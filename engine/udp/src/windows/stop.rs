//! How Windows tells a process to stop: Ctrl-C, Ctrl-Break, a closed console or a shutdown. It
//! starts a thread for each, and the handlers run there.

use std::sync::Arc;
use std::{fmt, io, thread};

use parking_lot::{Mutex, MutexGuard};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_LOGOFF_EVENT, SetConsoleCtrlHandler,
};
use windows_sys::core::BOOL;

use crate::{OnHangup, Signal};

type Callback = Arc<dyn Fn(Signal) + Send + Sync>;

/// Whether the system knows of [`handle`], and whom that calls.
static HANDLERS: Mutex<(bool, Vec<Callback>)> = Mutex::new((false, Vec::new()));

/// While there is one, a request to stop calls it and does not end the process.
pub struct SignalHandler(Callback);

impl SignalHandler {
    pub fn register(
        _: OnHangup,
        callback: impl Fn(Signal) + Send + Sync + 'static,
    ) -> io::Result<SignalHandler> {
        let (installed, callbacks) = &mut *handlers();
        // It is never removed: that call waits for a running handler, and ours may never return.
        if !*installed {
            // SAFETY: `handle` has the signature asked for, and lasts as long as the program.
            super::check(unsafe { SetConsoleCtrlHandler(Some(handle), 1) })?;
            *installed = true;
        }
        let callback: Callback = Arc::new(callback);
        callbacks.push(callback.clone());
        Ok(SignalHandler(callback))
    }

    pub fn exit_at_once(status: i32) -> ! {
        std::process::exit(status)
    }
}

impl Drop for SignalHandler {
    fn drop(&mut self) {
        handlers().1.retain(|callback| !Arc::ptr_eq(callback, &self.0));
    }
}

impl fmt::Debug for SignalHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SignalHandler")
    }
}

fn handlers() -> MutexGuard<'static, (bool, Vec<Callback>)> {
    HANDLERS.lock()
}

extern "system" fn handle(event: u32) -> BOOL {
    let callbacks = handlers().1.clone();
    // Only a service hears of a logoff, and then of anybody's.
    if callbacks.is_empty() || event == CTRL_LOGOFF_EVENT {
        return 0;
    }
    callbacks.into_iter().for_each(|callback| callback(Signal::Stop));
    if matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
        return 1;
    }
    // After the other events the process ends when this returns, or else within some seconds.
    loop {
        thread::park();
    }
}
