//! How Unix tells a process to stop, or to reload. The process may be somebody else's, so its own
//! handlers are put back afterwards. A handler writes to a pipe, and the thread `signals` calls back.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::{fmt, mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGHUP, SIGINT, SIGTERM, c_int, c_void, sigaction, siginfo_t};

use crate::{OnHangup, Signal};

type Callback = Arc<dyn Fn(Signal) + Send + Sync>;

/// It is never closed, since a handler may still be running on another thread.
static PIPE: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();
static CALLBACKS: Mutex<Vec<Callback>> = Mutex::new(Vec::new());
static TAKEN: Mutex<Taken> = Mutex::new(Taken { earlier: Vec::new(), thread: None });
/// The request to stop that the program's own handler has yet to hear of.
static WITHHELD: AtomicI32 = AtomicI32::new(0);
/// The program's own handler of SIGHUP, and whether it takes three arguments.
static OWN_HANGUP: (AtomicUsize, AtomicBool) = (AtomicUsize::new(0), AtomicBool::new(false));
/// In the pipe, it ends the thread.
const NO_SIGNAL: u8 = 0;

struct Taken {
    /// What each signal did before.
    earlier: Vec<(c_int, sigaction)>,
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
        let mut taken = lock(&TAKEN);
        let (reader, _) = match PIPE.get() {
            Some(pipe) => pipe,
            None => io::pipe().map(|pipe| PIPE.get_or_init(|| pipe))?,
        };
        if taken.thread.is_none() {
            let thread = std::thread::Builder::new().name("signals".into());
            taken.thread = Some(thread.spawn(move || call_back(reader))?);
        }
        let callback: Callback = Arc::new(callback);
        lock(&CALLBACKS).push(callback.clone());
        let takes_hangup =
            hangup == OnHangup::Always || action(SIGHUP, None).sa_sigaction == SIG_DFL;
        for signal in [SIGTERM, SIGINT].into_iter().chain(takes_hangup.then_some(SIGHUP)) {
            if taken.earlier.iter().all(|(known, _)| *known != signal) {
                taken.earlier.push((signal, take(signal)));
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
        let mut taken = lock(&TAKEN);
        lock(&CALLBACKS).retain(|callback| !Arc::ptr_eq(callback, &self.0));
        if !lock(&CALLBACKS).is_empty() {
            return;
        }
        for (signal, earlier) in taken.earlier.drain(..) {
            // The program may have installed another since.
            if action(signal, None).sa_sigaction == ours() {
                action(signal, Some(&earlier));
            }
        }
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
        let callbacks = lock(&CALLBACKS).clone();
        callbacks.iter().for_each(|callback| callback(signal));
    }
}

/// Installs our handler, and returns what it replaces.
fn take(signal: c_int) -> sigaction {
    let earlier = action(signal, None);
    if signal == SIGHUP {
        OWN_HANGUP.1.store(earlier.sa_flags & libc::SA_SIGINFO != 0, SeqCst);
        OWN_HANGUP.0.store(earlier.sa_sigaction, SeqCst);
    }
    // Go and .NET run handlers on a stack of their own, and need every handler to.
    let sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
    let mut new = earlier;
    (new.sa_sigaction, new.sa_flags) = (ours(), sa_flags);
    action(signal, Some(&new))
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

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    if let Some((_, writer)) = PIPE.get() {
        // SAFETY: it reads one byte. The thread keeps the pipe empty, so it neither waits nor sets errno.
        unsafe { libc::write(writer.as_raw_fd(), [signal as u8].as_ptr().cast(), 1) };
    }
    let own = OWN_HANGUP.0.load(SeqCst);
    if signal != SIGHUP {
        WITHHELD.store(signal, SeqCst);
    } else if is_function(own) {
        // A reload is for the whole program, which may have its own logs to reopen.
        type Full = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
        // SAFETY: the system held it as a handler of this form.
        unsafe {
            match OWN_HANGUP.1.load(SeqCst) {
                true => mem::transmute::<usize, Full>(own)(signal, info, context),
                false => mem::transmute::<usize, extern "C" fn(c_int)>(own)(signal),
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
