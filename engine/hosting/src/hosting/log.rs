//! The log, on stderr. A server hands its lines to the thread `log` through a bounded queue, so that
//! a reader who has stopped holds up neither players nor an exit. A tool only [`subscribe`]s: it
//! writes its own lines, and waits for its reader.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};

use crate::settings::Settings;

/// Together they bound the queue at 4 MiB.
const MAX_LINES: usize = 1024;
const MAX_LINE_BYTES: usize = 4096;
/// The longest that an exit waits for a reader.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// Lines that met a full queue, or that stderr refused.
pub(super) static DROPPED: AtomicU64 = AtomicU64::new(0);
/// Lines that are queued or being written.
static PENDING: AtomicUsize = AtomicUsize::new(0);
static QUEUE: OnceLock<SyncSender<String>> = OnceLock::new();

/// Gives the queued lines a moment to be written when it is dropped.
#[derive(Debug)]
#[must_use = "keep it until the end of `main`, or the last lines may be lost"]
pub struct Log(());

impl Drop for Log {
    fn drop(&mut self) {
        flush();
    }
}

/// Logs the engine's and the game's `tracing` events at `log.level`, without ever waiting for stderr.
pub fn start(settings: &Settings) -> io::Result<Log> {
    start_thread()?;
    subscribe(settings);
    Ok(Log(()))
}

/// The log's lines, for a game with a console of its own.
#[derive(Debug)]
pub struct Lines(Receiver<String>);

impl Lines {
    /// The oldest line not yet taken, without its line ending. It never waits.
    pub fn take(&self) -> Option<String> {
        let mut line = self.0.try_recv().ok()?;
        PENDING.fetch_sub(1, SeqCst);
        line.pop();
        Some(line)
    }
}

/// Like [`start`], but the lines wait to be taken, and no thread writes them. Past 1,024, they are
/// dropped and counted. It returns `None` if the log has been started before.
pub fn capture(settings: &Settings) -> Option<Lines> {
    let (queue, lines) = sync_channel(MAX_LINES);
    QUEUE.set(queue).ok()?;
    subscribe(settings);
    Some(Lines(lines))
}

/// Sends `tracing`'s events to the log, unless the process already has a subscriber.
pub fn subscribe(settings: &Settings) {
    let logs = tracing_subscriber::fmt().with_writer(|| EventWriter).with_target(false);
    let _ = logs.log_internal_errors(false).with_max_level(settings.program.log_level).try_init();
    for path in settings.empty_files() {
        tracing::warn!(file = ?path, "the file holds no settings");
    }
}

/// From here on, no line waits for stderr.
pub fn start_thread() -> io::Result<()> {
    if QUEUE.get().is_none() {
        let (queue, lines) = sync_channel(MAX_LINES);
        thread::Builder::new().name("log".into()).spawn(move || write_lines(&lines))?;
        QUEUE.get_or_init(|| queue);
    }
    Ok(())
}

/// Logs one line, whatever the level.
pub fn line(text: &str) {
    let Some(queue) = QUEUE.get() else { return drop(writeln!(io::stderr(), "{text}")) };
    let end = (0..MAX_LINE_BYTES).rfind(|at| text.is_char_boundary(*at)).unwrap_or(0);
    PENDING.fetch_add(1, SeqCst);
    if queue.try_send(format!("{}\n", &text[..end])).is_err() {
        DROPPED.fetch_add(1, SeqCst);
        PENDING.fetch_sub(1, SeqCst);
    }
}

/// Gives the queued lines a moment to be written.
pub fn flush() {
    let began = Instant::now();
    while PENDING.load(SeqCst) > 0 && began.elapsed() < FLUSH_TIMEOUT {
        thread::sleep(Duration::from_millis(1));
    }
}

fn write_lines(lines: &Receiver<String>) {
    let write = |line: &str| io::stderr().write_all(line.as_bytes()).is_ok();
    let mut reported = 0;
    for line in lines {
        if !write(&line) {
            DROPPED.fetch_add(1, SeqCst);
        }
        // Straight to stderr, since the queue may still be full.
        let dropped = DROPPED.load(SeqCst);
        if dropped > reported && write(&drop_notice(dropped - reported)) {
            reported = dropped;
        }
        PENDING.fetch_sub(1, SeqCst);
    }
}

fn drop_notice(count: u64) -> String {
    let mut time = String::new();
    let _ = SystemTime.format_time(&mut Writer::new(&mut time));
    format!("{time}  WARN log lines were dropped count={count}\n")
}

/// The subscriber formats a whole event, and then writes it in one call.
struct EventWriter;

impl Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        line(String::from_utf8_lossy(event).trim_end_matches('\n'));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
