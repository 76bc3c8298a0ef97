//! Runs the program: to its end with [`run`], or as a server with [`Running`].

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// How long anything may take on a busy machine.
pub const MAX_WAIT: Duration = Duration::from_secs(90);

/// The program with these arguments, which are split at spaces, and an empty environment.
pub fn drumfire(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_drumfire"));
    command.args(args.split_whitespace()).env_clear();
    command
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Ended {
    Running::start(command).wait()
}

/// Starts `drumfire serve` with further arguments on a free loopback port.
pub fn serve(args: &str) -> (Running, SocketAddr) {
    listening(&mut drumfire(&format!("serve --listen 127.0.0.1:0 {args}")))
}

/// Starts a server, and waits until it says where it listens.
pub fn listening(command: &mut Command) -> (Running, SocketAddr) {
    let server = Running::start(command);
    let address = server.address_after("listening on ");
    (server, address)
}

pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for_some(what, || condition().then_some(()));
}

pub fn wait_for_some<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < MAX_WAIT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[derive(Debug)]
pub struct Ended {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn success(self) -> Ended {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    /// Asserts success, and reads stdout as one JSON value.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success().stdout).unwrap()
    }

    /// Asserts the exit status, and that there is one error message, with all of these parts.
    #[track_caller]
    pub fn assert_error(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:#?}");
        let errors: Vec<_> = self.stderr.lines().filter(|it| it.starts_with("error: ")).collect();
        assert_eq!(errors.len(), 1, "{self:#?}");
        parts.iter().for_each(|part| assert!(errors[0].contains(part), "no {part:?}: {self:#?}"));
    }
}

/// A process, which is killed when this is dropped.
pub struct Running {
    pub child: Child,
    output: [Arc<Mutex<String>>; 2],
    readers: Vec<JoinHandle<()>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output: [Arc<Mutex<String>>; 2] = Default::default();
        let readers = vec![
            collect(child.stdout.take().unwrap(), output[0].clone()),
            collect(child.stderr.take().unwrap(), output[1].clone()),
        ];
        Running { child, output, readers }
    }

    /// For a command whose stdout and stderr are already set. Nothing reads them.
    pub fn unread(command: &mut Command) -> Running {
        let child = command.stdin(Stdio::null()).spawn().unwrap();
        Running { child, output: Default::default(), readers: Vec::new() }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// A file of each of its threads, from `/proc`.
    pub fn of_each_thread(&self, file: &str) -> Vec<String> {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        tasks.filter_map(|task| std::fs::read_to_string(task.path().join(file)).ok()).collect()
    }

    pub fn stdout(&self) -> String {
        self.output[0].lock().unwrap().clone()
    }

    pub fn stderr(&self) -> String {
        self.output[1].lock().unwrap().clone()
    }

    /// Waits for `prefix` on stdout or stderr, and reads the address that follows it.
    pub fn address_after(&self, prefix: &str) -> SocketAddr {
        wait_for_some(prefix, || {
            let ended = self.readers.iter().all(JoinHandle::is_finished);
            let text = self.stdout() + &self.stderr();
            let rest = text.split_once(prefix).map(|(_, rest)| rest);
            let address = rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
            assert!(address.is_some() || !ended, "it ended without {prefix:?}: {text}");
            address
        })
    }

    /// Waits for a line of the log with all of these parts.
    pub fn logged(&self, parts: &[&str]) {
        let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
        wait_for(&format!("{parts:?}"), || self.stderr().lines().any(has_all));
    }

    /// Waits for the process to end, and for any that it left behind with its stdout or stderr.
    pub fn wait(&mut self) -> Ended {
        wait_for("the process to end", || self.child.try_wait().unwrap().is_some());
        wait_for("its output to end", || self.readers.iter().all(JoinHandle::is_finished));
        let code = self.child.wait().unwrap().code();
        Ended { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn collect(pipe: impl Read + Send + 'static, text: Arc<Mutex<String>>) -> JoinHandle<()> {
    std::thread::spawn(move || {
        for line in BufReader::new(pipe).lines().map_while(Result::ok) {
            *text.lock().unwrap() += &(line + "\n");
        }
    })
}
