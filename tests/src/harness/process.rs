//! Child processes, and what a process has only one of: its memory, threads, log and network namespace.

use std::fmt::{Debug, Write};
use std::process::{Child, Command, Stdio};

use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

const INSIDE: &str = "TEST_RUNS_ALONE";

/// Runs the calling test again in a process of its own, started through `launcher` if that is not
/// empty, and only there runs `test`. Call it on the test's own thread, which bears its name.
pub fn alone(launcher: &[&str], test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    let name = thread.name().unwrap();
    let words = [launcher, &[program.to_str().unwrap(), "--exact", name]].concat();
    let output = Command::new(words[0]).args(&words[1..]).env(INSIDE, "1").output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && out.contains(" 1 passed"), "{out}{errors}");
}

/// Hands each line of the log to `each`, on the thread that logs it. Use it [`alone`].
pub fn capture_log(each: impl Fn(String) + Send + Sync + 'static) {
    tracing::subscriber::set_global_default(Capture(each)).unwrap();
}

/// A child whose stdout is piped. It is killed when this is dropped, even if it is stopped.
pub struct Process(pub Child);

impl Process {
    /// The arguments are split at spaces.
    pub fn start(command: &mut Command, arguments: &str) -> Result<Process, String> {
        let child = command.args(arguments.split(' ')).stdout(Stdio::piped()).spawn();
        child
            .map(Process)
            .map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The resident memory of a process, where the system says.
pub fn resident_kib(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()
}

struct Capture<F>(F);

impl<F: Fn(String) + Send + Sync + 'static> Subscriber for Capture<F> {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(line, "{field}={value:?} ").unwrap()
        });
        self.0(line);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
