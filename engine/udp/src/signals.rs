//! How Unix tells a process to stop, or to reload. The process may be somebody else's, so its own
//! handlers are put back afterwards. A handler writes to a pipe, and the thread `signals` calls back.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::{fmt, mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGHUP, SIGINT, SIGTERM, c_int, c_void, sigaction, siginfo_t};
use parking_lot::Mutex;

use crate::{OnHangup, Signal};

type Callback = Arc<dyn Fn(Signal) + Send + Sync>;

/// It is never closed, since a handler may still be running on another thread.
static PIPE: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();
static CALLBACKS: Mutex<Vec<Callback>> = Mutex::new(Vec::new());
static TAKEN: Mutex<Taken> = Mutex::new(Taken { earlier: Vec::new(), thread: None });
/// The request to stop that the program's own handler has yet to hear of.
static WITHHELD: AtomicI32 = AtomicI32::new(0);
/// The process that has a [`SignalHandler`], or zero. Our handler is also called in a forked child, and by a
/// handler that the program has put on top of it.
static OWNER: AtomicI32 = AtomicI32::new(0);
/// By signal number, up to the highest of the three.
static OWN: [OwnHandler; SIGTERM as usize + 1] =
    [const { OwnHandler::new() }; SIGTERM as usize + 1];
/// In the pipe, it ends the thread.
const NO_SIGNAL: u8 = 0;

/// The program's own handler of a signal, as a signal handler may read it.
struct OwnHandler {
    address: AtomicUsize,
    takes_info: AtomicBool,
    /// It may in turn call the handler that it replaced, which may be ours.
    is_running: AtomicBool,
}

struct Earlier {
    signal: c_int,
    action: sigaction,
    /// What [`OWN`] held.
    own: (usize, bool),
}

struct Taken {
    earlier: Vec<Earlier>,
    thread: Option<JoinHandle<()>>,
}

/// While there is one, SIGTERM and SIGINT call it and nothing else. When the last is dropped, they do
/// what they did before, and a handler of the program's own is called for one that has come meanwhile.
pub struct SignalHandler(Callback);

impl SignalHandler {
    pub fn register(
        hangup: OnHangup,
        callback: impl Fn(Signal) + Send + Sync + 'static,
    ) -> io::Result<SignalHandler> {
        let mut taken = TAKEN.lock();
        let (reader, _) = match PIPE.get() {
            Some(pipe) => pipe,
            None => io::pipe().map(|pipe| PIPE.get_or_init(|| pipe))?,
        };
        if taken.thread.is_none() {
            let thread = std::thread::Builder::new().name("signals".into());
            taken.thread = Some(thread.spawn(move || call_back(reader))?);
        }
        let callback: Callback = Arc::new(callback);
        CALLBACKS.lock().push(callback.clone());
        OWNER.store(process_id(), SeqCst);
        let takes_hangup =
            hangup == OnHangup::Always || action(SIGHUP, None).sa_sigaction == SIG_DFL;
        for signal in [SIGTERM, SIGINT].into_iter().chain(takes_hangup.then_some(SIGHUP)) {
            if taken.earlier.iter().all(|earlier| earlier.signal != signal) {
                taken.earlier.push(take(signal));
            }
        }
        Ok(SignalHandler(callback))
    }

    /// Ends the process without running the program's exit handlers, which could wait for a stuck thread.
    pub fn exit_at_once(status: i32) -> ! {
        // SAFETY: nothing runs after it.
        unsafe { libc::_exit(status) }
    }
}

impl Drop for SignalHandler {
    fn drop(&mut self) {
        let mut taken = TAKEN.lock();
        CALLBACKS.lock().retain(|callback| !Arc::ptr_eq(callback, &self.0));
        if !CALLBACKS.lock().is_empty() {
            return;
        }
        for earlier in taken.earlier.drain(..) {
            // The program may have installed another since.
            if action(earlier.signal, None).sa_sigaction == ours() {
                action(earlier.signal, Some(&earlier.action));
                OWN[earlier.signal as usize].replace(earlier.own);
            }
        }
        OWNER.store(0, SeqCst);
        if PIPE.get().is_some_and(|(_, writer)| (&*writer).write_all(&[NO_SIGNAL]).is_ok()) {
            let _ = taken.thread.take().map(JoinHandle::join);
        }
        drop(taken);
        let withheld = WITHHELD.swap(0, SeqCst);
        if withheld != 0 && is_function(action(withheld, None).sa_sigaction) {
            // SAFETY: it only sends a signal, to a handler that is there for it.
            unsafe { libc::raise(withheld) };
        }
    }
}

impl fmt::Debug for SignalHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SignalHandler")
    }
}

fn call_back(mut reader: &PipeReader) {
    let mut number = [NO_SIGNAL];
    while reader.read_exact(&mut number).is_ok() && number != [NO_SIGNAL] {
        let signal = if number == [SIGHUP as u8] { Signal::Hangup } else { Signal::Stop };
        let callbacks = CALLBACKS.lock().clone();
        callbacks.iter().for_each(|callback| callback(signal));
    }
}

/// Installs our handler, and returns what it replaces.
fn take(signal: c_int) -> Earlier {
    let earlier = action(signal, None);
    let takes_info = earlier.sa_flags & libc::SA_SIGINFO != 0;
    let own = OWN[signal as usize].replace((earlier.sa_sigaction, takes_info));
    // Go and .NET run handlers on a stack of their own, and need every handler to.
    let sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
    let mut new = earlier;
    new.sa_sigaction = ours();
    new.sa_flags = sa_flags;
    Earlier { signal, action: action(signal, Some(&new)), own }
}

/// Returns what a signal does, and then changes that.
fn action(signal: c_int, new: Option<&sigaction>) -> sigaction {
    // SAFETY: zeros are a valid action. `new` is our handler, or what the system gave us before.
    unsafe {
        let mut old = mem::zeroed();
        libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

fn ours() -> usize {
    (handle as *const ()).expose_provenance()
}

fn is_function(handler: usize) -> bool {
    handler != SIG_DFL && handler != SIG_IGN
}

fn process_id() -> i32 {
    // SAFETY: it cannot fail.
    unsafe { libc::getpid() }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let own = &OWN[signal as usize];
    if let Some((_, writer)) = PIPE.get().filter(|_| OWNER.load(SeqCst) == process_id()) {
        // SAFETY: it reads one byte. The thread keeps the pipe empty, so it neither waits nor sets errno.
        unsafe { libc::write(writer.as_raw_fd(), [signal as u8].as_ptr().cast(), 1) };
        match signal {
            // A reload is for the whole program, which may have its own logs to reopen.
            SIGHUP => own.call(signal, info, context),
            _ => WITHHELD.store(signal, SeqCst),
        }
    } else if own.address.load(SeqCst) == SIG_DFL && action(signal, None).sa_sigaction == ours() {
        // SAFETY: a forked child ends, as it would have without us.
        unsafe {
            libc::signal(signal, SIG_DFL);
            libc::raise(signal);
        }
    } else {
        own.call(signal, info, context);
    }
}

impl OwnHandler {
    const fn new() -> OwnHandler {
        OwnHandler {
            address: AtomicUsize::new(SIG_DFL),
            takes_info: AtomicBool::new(false),
            is_running: AtomicBool::new(false),
        }
    }

    fn replace(&self, (address, takes_info): (usize, bool)) -> (usize, bool) {
        (self.address.swap(address, SeqCst), self.takes_info.swap(takes_info, SeqCst))
    }

    fn call(&self, signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        type Full = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
        let address = self.address.load(SeqCst);
        if !is_function(address) || self.is_running.swap(true, SeqCst) {
            return;
        }
        // SAFETY: the system held it as a handler of this form.
        unsafe {
            match self.takes_info.load(SeqCst) {
                true => mem::transmute::<usize, Full>(address)(signal, info, context),
                false => mem::transmute::<usize, extern "C" fn(c_int)>(address)(signal),
            }
        }
        self.is_running.store(false, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};

    use super::*;

    static CHAINED: AtomicUsize = AtomicUsize::new(0);

    /// As signal-hook's does, it calls the handler that it found.
    extern "C" fn chain(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        CHAINED.fetch_add(1, SeqCst);
        handle(signal, info, context);
    }

    fn register() -> (SignalHandler, Receiver<Signal>) {
        let (sender, signals) = channel();
        let callback = move |signal| sender.send(signal).unwrap();
        (SignalHandler::register(OnHangup::Always, callback).unwrap(), signals)
    }

    #[test]
    fn a_forked_child_and_a_handler_on_top_of_ours_stop_no_server() {
        let (first, signals) = register();
        // SAFETY: the child calls only what a signal handler may.
        unsafe {
            let (child, mut status) = (libc::fork(), 0);
            if child == 0 {
                libc::raise(SIGTERM);
                libc::_exit(0);
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(libc::WTERMSIG(status), SIGTERM);
        }
        for signal in [SIGINT, SIGHUP] {
            let mut on_top = action(signal, None);
            on_top.sa_sigaction = (chain as *const ()).expose_provenance();
            action(signal, Some(&on_top));
        }
        drop(first);
        assert_eq!(signals.try_iter().count(), 0);

        // SAFETY: each of these has a handler.
        let raise = |signal| unsafe { libc::raise(signal) };
        raise(SIGINT);
        let (second, signals) = register();
        raise(SIGHUP);
        drop(second);
        raise(SIGINT);
        assert!(signals.try_iter().all(|signal| signal == Signal::Hangup));
        assert_eq!(CHAINED.load(SeqCst), 3);
    }
}
