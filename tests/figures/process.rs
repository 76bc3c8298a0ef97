//! The programs that a benchmark starts.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A child process that is killed when this is dropped, even if it is stopped.
pub struct Process(pub Child);

impl Process {
    pub fn start(program: &str, arguments: &str) -> Result<Process> {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Process(command.spawn().map_err(|error| format!("cannot run {program}: {error}"))?))
    }

    /// Starts a quiet server on loopback, and returns it with its address.
    pub fn serve(program: &str, arguments: &str) -> Result<(Process, String)> {
        // With `--watch-parent` the server ends when its stdin closes, however this process does.
        let serve = format!(
            "serve --watch-parent --listen 127.0.0.1:0 --set metrics.listen=off \
             --set serve.beacon=off --set log.level=error {arguments}"
        );
        let mut server = Process::start(program, &serve)?;
        let mut lines = BufReader::new(server.0.stdout.as_mut().expect("it is piped")).lines();
        let address =
            lines.find_map(|line| Some(line.ok()?.strip_prefix("listening on ")?.to_owned()));
        Ok((server, address.ok_or("the server did not start")?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
