//! The server process that `load` starts. It is killed when this is dropped, and its watchdog ends it
//! if `load` dies first.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use drumfire::settings::{Settings, printable};

use super::gauges::Gauges;
use super::parent_watchdog::MARK;
use crate::error::Error;
use crate::system::apart_from_ctrl_c;
use crate::workload::Workload;

const LISTENING: &str = "listening on ";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Child {
    process: process::Child,
    address: SocketAddr,
    answers: Receiver<String>,
    /// What it said as it failed. Its logs pass through to our stderr.
    errors: Receiver<String>,
}

impl Child {
    pub fn start(workload: &Workload) -> Result<Child, Error> {
        // The settings go through variables, which other users cannot read. The rest of our
        // environment may matter to the game.
        let is_setting =
            |name: &OsStr| name.to_string_lossy().to_uppercase().starts_with("DRUMFIRE_");
        let mut process = apart_from_ctrl_c(&mut Command::new(std::env::current_exe()?))
            .args(["serve", "--watch-parent"])
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !is_setting(name)))
            .envs(settings_for(workload)?.variables())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| Error::Run(format!("cannot start the server: {error}")))?;
        let answers = lines(process.stdout.take().expect("stdout is piped"), |line| {
            (line.starts_with(LISTENING) || line.contains(MARK)).then_some(line)
        })?;
        let errors = lines(process.stderr.take().expect("stderr is piped"), |line| {
            let error = line.strip_prefix("error: ").map(String::from);
            if error.is_none() {
                let _ = writeln!(io::stderr(), "server: {}", printable(&line));
            }
            error
        })?;
        let mut child = Child { process, address: ([0; 4], 0).into(), answers, errors };
        child.address = child.answer(|line| line.strip_prefix(LISTENING)?.parse().ok())?;
        Ok(child)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn check(&mut self) -> Result<(), Error> {
        self.process.try_wait()?.map_or(Ok(()), |_| Err(self.ending()))
    }

    pub fn gauges(&mut self) -> Result<Gauges, Error> {
        // If it has ended, the wait for its answer says so.
        let _ = self.process.stdin.as_mut().map(|pipe| pipe.write_all(b"\n"));
        self.answer(|line| serde_json::from_str(line.split_once(MARK)?.1).ok())
    }

    /// The next line on its stdout that can be read so.
    fn answer<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
        loop {
            match self.answers.recv_timeout(ANSWER_TIMEOUT).map(|line| read(&line)) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.ending()),
                Err(RecvTimeoutError::Timeout) => {
                    return Err(Error::Run("the server process has stopped answering".into()));
                }
            }
        }
    }

    fn ending(&mut self) -> Error {
        let has_listened = self.address.port() != 0;
        match (self.process.wait(), self.errors.recv().ok()) {
            (Ok(status), Some(error)) if status.code() == Some(2) && !has_listened => {
                Error::Usage(error)
            }
            (_, Some(error)) => Error::Run(format!("the server failed: {error}")),
            (Ok(status), None) => Error::Run(format!("the server process ended ({status})")),
            (Err(error), None) => error.into(),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn settings_for(workload: &Workload) -> Result<Settings, Error> {
    let mut settings = workload.settings.clone();
    let mut set = |key: &str, value: &str| settings.set(key, value, "load");
    workload.scenario.server_settings.iter().try_for_each(|[key, value]| set(key, value))?;
    // This server must not report to a fleet, or take the ports of a real one.
    set("fleet.enabled", "false")?;
    set("serve.listen", "127.0.0.1:0")?;
    set("serve.beacon", "off")?;
    set("web.listen", "off")?;
    // The settings may be those of a live server, whose socket and bans are its own.
    set("admin.socket", "")?;
    set("admin.ban_file", "")?;
    if workload.settings.origin("log.level").is_none() {
        set("log.level", "warn")?;
    }
    // In a container, the variable's port belongs to the server that is already there.
    let origin = workload.settings.origin("metrics.listen");
    if origin.is_none_or(|origin| origin.ends_with("METRICS_SERVER_PORT")) {
        set("metrics.listen", "off")?;
    }
    let room =
        workload.settings.engine.get("limits.max_players").and_then(|text| text.parse().ok());
    if workload.settings.origin("limits.max_players").is_none()
        && room < Some(workload.spec.players)
    {
        set("limits.max_players", &workload.spec.players.to_string())?;
    }
    Ok(settings)
}

/// Reads a pipe on a thread of its own, and passes on the lines that `keep` returns.
fn lines(
    pipe: impl Read + Send + 'static,
    keep: fn(String) -> Option<String>,
) -> io::Result<Receiver<String>> {
    let (sender, receiver) = channel();
    let lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
    let lines = lines.filter_map(move |line| keep(String::from_utf8_lossy(&line).into_owned()));
    std::thread::Builder::new().spawn(move || lines.for_each(|line| _ = sender.send(line)))?;
    Ok(receiver)
}
