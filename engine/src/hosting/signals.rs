//! What signals do to a server on Unix. The thread `signals` ends a game's `wait` when the process
//! is told to stop.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};
use signal_hook::{SigId, flag};

use super::hangup::Hangup;
use crate::Server;
use crate::settings::Settings;

/// How many watch the signals, and a flag that is set while nobody does. A handler cannot be taken
/// back, so one that looks at the flag gives the signals their usual effect again.
static WATCHERS: Mutex<(usize, Option<Arc<AtomicBool>>)> = Mutex::new((0, None));

/// Dropping it removes the handlers and ends the thread.
#[derive(Debug)]
pub struct StopRequests {
    signalled: Arc<AtomicBool>,
    handlers: Vec<SigId>,
    hangup: Hangup,
    waker: Option<Handle>,
}

impl StopRequests {
    pub fn watch(server: &Server, settings: &Settings) -> io::Result<StopRequests> {
        let (signalled, hangup) = (Arc::<AtomicBool>::default(), Hangup::on_signal(settings)?);
        let mut it = StopRequests {
            signalled: signalled.clone(),
            handlers: Vec::new(),
            hangup,
            waker: None,
        };
        count_watchers(1)?;
        for signal in [SIGTERM, SIGINT] {
            // Handlers run in this order, inside the signal, so the exit works on a stuck server too.
            it.handlers.push(flag::register_conditional_shutdown(signal, 1, signalled.clone())?);
            it.handlers.push(flag::register(signal, signalled.clone())?);
        }
        // Last, so that a game that is woken finds the flag set.
        let (mut signals, inbox) = (Signals::new([SIGTERM, SIGINT])?, server.inbox_id());
        it.waker = Some(signals.handle());
        let wake = move || signals.forever().for_each(|_| inbox.wake());
        std::thread::Builder::new().name("signals".into()).spawn(wake)?;
        Ok(it)
    }

    /// Acts on those that have come.
    pub fn follow(&self, server: &Server) {
        self.hangup.follow(server);
        if self.signalled.load(SeqCst) {
            server.drain();
        }
    }
}

impl Drop for StopRequests {
    fn drop(&mut self) {
        _ = count_watchers(-1);
        self.handlers.drain(..).for_each(|handler| _ = signal_hook::low_level::unregister(handler));
        self.waker.iter().for_each(Handle::close);
    }
}

fn count_watchers(change: isize) -> io::Result<()> {
    let (count, unwatched) = &mut *WATCHERS.lock().unwrap_or_else(PoisonError::into_inner);
    *count = count.saturating_add_signed(change);
    if unwatched.is_none() {
        let flag = unwatched.insert(Arc::default());
        flag::register_conditional_default(SIGTERM, flag.clone())?;
        flag::register_conditional_default(SIGINT, flag.clone())?;
    }
    unwatched.iter().for_each(|flag| flag.store(*count == 0, SeqCst));
    Ok(())
}
