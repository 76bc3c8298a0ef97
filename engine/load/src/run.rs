//! One run of a workload, as the main thread leads it: join, play, wait for stragglers, leave.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::Error;
use crate::record::{Effort, Record, Sample};
use crate::server::Server;
use crate::spec::Target;
use crate::tally::{Counts, Tally};
use crate::watch::StallDetector;
use crate::worker::{RunShared, Status, Worker};
use crate::workload::Workload;
use crate::{file_limit, interruption};

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// For the load threads to learn of the window, and the last handshakes to settle.
const LEAD: Duration = Duration::from_millis(200);
const MIN_SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
pub const MAX_SAMPLES: u32 = 200;
/// How long the run waits for the next unreliable straggler, and for the next reliable one.
const STRAGGLER_TIMEOUTS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
/// How long a run that was cut short waits for them.
const CUT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a stalled thread is given to come back with its histograms.
const STALL_TIMEOUT: Duration = Duration::from_secs(3);
/// The least lateness that is held against the generator.
const MIN_LAG_MS: f64 = 10.0;

/// Fails only if there could be no run. What the players met is in the record.
pub fn run(workload: &Workload, target: Target) -> Result<Record, Error> {
    let (spec, players) = (&workload.spec, workload.local_players());
    let threads = workload.threads.min(players).min(workload.sockets.unwrap_or(players));
    let sockets = file_limit::sockets(players, threads, workload.sockets)?;
    let server = Server::open(target, workload)?;
    let shared = Arc::new(RunShared {
        workload: workload.clone(),
        server: server.address(),
        links: spec.deal_links(),
        sockets,
        window: Default::default(),
        cut: Default::default(),
        leave: false.into(),
        statuses: (0..threads).map(|_| Status::default()).collect(),
    });
    let mut run = Run { shared: shared.clone(), server, threads: Vec::new() };
    for n in 0..threads {
        let (shared, builder) = (shared.clone(), thread::Builder::new());
        let handle =
            builder.name(format!("df-load-{n}")).spawn(move || Worker::new(&shared, n)?.run())?;
        run.threads.push(LoadThread { handle, detector: Default::default(), stalled: None });
    }

    let join_time = run.join()?;
    let mut window = run.open_window()?;
    let timeline = run.play(&window)?;
    let cut_short = (interruption::has_come() && Instant::now() < window.end).then(|| {
        window.end = *shared.cut.get_or_init(Instant::now);
        window.end.saturating_duration_since(window.start)
    });
    run.wait_for_stragglers(&window)?;
    let (tallies, effort) = run.finish()?;
    let mut record = Record {
        spec: spec.clone(),
        address: shared.server,
        tallies,
        join_time,
        timeline,
        // Stragglers may have been cut off too.
        cut_short: cut_short.or(interruption::has_come().then_some(spec.duration)),
        effort: Effort { threads: threads as u64, sockets: sockets as u64, ..effort },
        hint: workload.scenario.hint.clone().filter(|_| target != Target::Own),
        settings: workload.changed_settings(),
    };
    let limit_ms = spec.tick_rate.map(|rate| (500.0 / f64::from(rate)).max(MIN_LAG_MS));
    record.effort.late = limit_ms.is_some_and(|limit| record.total().lag.millis_at(0.99) > limit);
    Ok(record)
}

struct Run {
    shared: Arc<RunShared>,
    server: Server,
    threads: Vec<LoadThread>,
}

/// It is not a scoped thread, since one whose bot never returns must be left behind.
struct LoadThread {
    handle: JoinHandle<Result<(Vec<Tally>, Effort), Error>>,
    detector: StallDetector,
    /// The player whose bot stalled it.
    stalled: Option<u32>,
}

/// However the run ends, the load threads must hear of it.
impl Drop for Run {
    fn drop(&mut self) {
        self.shared.leave.store(true, Relaxed);
    }
}

impl Run {
    fn join(&mut self) -> Result<Duration, Error> {
        let (began, players) = (Instant::now(), self.shared.workload.local_players() as u64);
        let bar = self.bar("joining", players);
        while let Some(counts) = self.look(LOOK_INTERVAL / 2)? {
            bar.set_position(counts.connected + counts.failed);
            bar.set_message(format!("{} of {players} players", counts.connected));
            if counts.connected + counts.failed == players || interruption::has_come() {
                break;
            }
        }
        Ok(began.elapsed())
    }

    fn open_window(&mut self) -> Result<Range<Instant>, Error> {
        let is_playable = self.look(Duration::ZERO)?.is_some_and(|counts| counts.connected > 0);
        let spec = &self.shared.workload.spec;
        let lead = match spec.start_at.filter(|_| is_playable && !interruption::has_come()) {
            Some(at) => at.checked_sub(wall_clock()).ok_or_else(|| {
                let late = wall_clock().saturating_sub(at).as_secs_f64();
                Error::Run(format!(
                    "the players were in {late:.1} s after --start-at; set it later"
                ))
            })?,
            None if is_playable => LEAD,
            None => Duration::ZERO,
        };
        let start = Instant::now() + lead;
        Ok(self.shared.window.get_or_init(|| start..start + spec.duration).clone())
    }

    fn play(&mut self, window: &Range<Instant>) -> Result<Vec<Sample>, Error> {
        let (duration, mut timeline) = (window.end - window.start, Vec::new());
        let samples = (duration.div_duration_f64(MIN_SAMPLE_INTERVAL) as u32).clamp(1, MAX_SAMPLES);
        let bar = self.bar("playing", samples.into());
        bar.set_message("waiting for the start");
        for sample in 0..=samples {
            let due = window.start + duration * sample / samples;
            let wait = due.saturating_duration_since(Instant::now());
            // Slow answers from the server thin the timeline, and do not lengthen the run.
            if wait.is_zero() && (1..samples).contains(&sample) {
                continue;
            }
            let Some(counts) = self.look(wait)?.filter(|counts| counts.dropped < counts.connected)
            else {
                break;
            };
            let (at, wall_clock) = (window.start.elapsed(), wall_clock());
            let server = unless_interrupted(self.server.gauges())?;
            timeline.push(Sample { at, wall_clock, counts, server });
            if interruption::has_come() {
                break;
            }
            bar.set_position(sample.into());
            let (done, playing) = (at.as_secs(), counts.connected - counts.dropped);
            bar.set_message(format!("{done} of {} s, {playing} players", duration.as_secs_f32()));
        }
        Ok(timeline)
    }

    fn wait_for_stragglers(&mut self, window: &Range<Instant>) -> Result<(), Error> {
        let (mut missing, mut changed) = ([0; 2], [Instant::now(); 2]);
        // An input is known to have come only from a later snapshot, which may itself be lost.
        let rate = self.shared.workload.spec.tick_rate;
        let ticks = rate.map_or(Duration::ZERO, |rate| Duration::from_secs(4) / rate);
        let bar = self.bar("waiting", 1);
        while let Some(counts) = self.look(LOOK_INTERVAL)? {
            // The load threads' own time, so that one that is behind gets to finish.
            let reported =
                self.shared.statuses.iter().map(|status| status.counts().1).min().flatten();
            let now = reported.unwrap_or(window.start);
            let mut waiting = now < window.end + ticks / 4;
            for (kind, left) in counts.missing().into_iter().enumerate() {
                if missing[kind] != left {
                    missing[kind] = left;
                    changed[kind] = now;
                }
                waiting |= left > 0 && now < changed[kind] + STRAGGLER_TIMEOUTS[kind] + ticks;
            }
            let is_overdue = interruption::has_come() && Instant::now() > window.end + CUT_TIMEOUT;
            if !waiting || is_overdue || counts.dropped == counts.connected {
                break;
            }
            bar.set_message(format!("for {} stragglers", missing[0].saturating_add(missing[1])));
        }
        Ok(())
    }

    /// Has the players leave, and adds up what the threads saw.
    fn finish(&mut self) -> Result<(Vec<Tally>, Effort), Error> {
        self.shared.leave.store(true, Relaxed);
        let give_up = Instant::now() + STALL_TIMEOUT;
        let is_awaited = |thread: &LoadThread| thread.stalled.is_none() || Instant::now() < give_up;
        while self.threads.iter().any(|thread| is_awaited(thread) && !thread.handle.is_finished()) {
            self.pause(LOOK_INTERVAL / 4);
        }
        let mut tallies = vec![Tally::default(); self.shared.workload.spec.links.len()];
        let mut effort = Effort::default();
        for (thread, status) in self.threads.drain(..).zip(&self.shared.statuses) {
            if thread.handle.is_finished() {
                let ended = thread.handle.join();
                let (theirs, own) =
                    ended.map_err(|_| Error::Run("a load thread panicked".into()))??;
                tallies.iter_mut().zip(&theirs).for_each(|(sum, tally)| sum.merge(tally));
                effort.merge(own);
            } else {
                tallies[0].counts += status.counts().0;
            }
            // A panic comes first: printing its backtrace can look like a stall.
            let stall =
                |player| format!("the bot of player {player} stalled its thread for a second");
            effort.fault = effort.fault.or(thread.stalled.map(stall));
        }
        Ok((tallies, effort))
    }

    fn bar(&self, phase: &'static str, length: u64) -> ProgressBar {
        if self.shared.workload.quiet { ProgressBar::hidden() } else { progress_bar(phase, length) }
    }

    /// The counts after a wait; or none if a load thread has failed, which `finish` will explain.
    fn look(&mut self, wait: Duration) -> Result<Option<Counts>, Error> {
        let until = Instant::now() + wait;
        loop {
            self.pause(until.saturating_duration_since(Instant::now()).min(5 * LOOK_INTERVAL));
            unless_interrupted(self.server.check())?;
            let has_failed =
                |thread: &LoadThread| thread.stalled.is_some() || thread.handle.is_finished();
            if self.threads.iter().any(has_failed) {
                return Ok(None);
            }
            if Instant::now() >= until || interruption::has_come() {
                let mut counts = Counts::default();
                self.shared.statuses.iter().for_each(|status| counts += status.counts().0);
                return Ok(Some(counts));
            }
        }
    }

    fn pause(&mut self, time: Duration) {
        thread::sleep(time);
        for (thread, status) in self.threads.iter_mut().zip(&self.shared.statuses) {
            thread.stalled = thread.stalled.or(thread.detector.look(&status.watch, time));
        }
    }
}

/// The signal that has cut a run short may have ended our server too.
fn unless_interrupted<T: Default>(outcome: Result<T, Error>) -> Result<T, Error> {
    outcome.or_else(|error| if interruption::has_come() { Ok(T::default()) } else { Err(error) })
}

/// Drawn on stderr if that is a terminal, and cleared when dropped.
pub fn progress_bar(phase: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    let bar = ProgressBar::new(length).with_style(style).with_prefix(phase);
    bar.with_finish(ProgressFinish::AndClear)
}

pub fn wall_clock() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
