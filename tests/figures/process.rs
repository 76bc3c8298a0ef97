//! The programs that a benchmark starts.

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use drumfire_tests::harness::process::Process;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub fn start(program: &str, arguments: &str) -> Result<Process> {
    Ok(Process::start(Command::new(program).env_clear().stdin(Stdio::piped()), arguments)?)
}

/// Starts a quiet server on loopback, and returns it with its address.
pub fn serve(program: &str, arguments: &str) -> Result<(Process, String)> {
    // With `--watch-parent` the server ends when its stdin closes, however this process does.
    let serve = format!(
        "serve --watch-parent --listen 127.0.0.1:0 --set metrics.listen=off \
             --set serve.beacon=off --set log.level=error {arguments}"
    );
    let mut server = start(program, &serve)?;
    let mut lines = BufReader::new(server.0.stdout.as_mut().expect("it is piped")).lines();
    let address = lines.find_map(|line| Some(line.ok()?.strip_prefix("listening on ")?.to_owned()));
    Ok((server, address.ok_or("the server did not start")?))
}
