//! The server and load processes of a trial. Each is this program again, and talks to its parent in
//! lines of JSON over its standard input and output.

use std::io::{BufRead, BufReader, Write};
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::contender::Contender;
use crate::job::Job;
use crate::machine;
use crate::transport::drumfire::{DrumfireClients, DrumfireHost};
use crate::transport::enet::{EnetClients, EnetHost};
use crate::transport::floor::{FloorClients, FloorHost};
use crate::transport::quinn::{QuinnClients, QuinnHost};
use crate::transport::renet::{RenetClients, RenetHost};
use crate::transport::{Clients, Host, Invitation, socket};
use crate::veth;
use crate::workload::players::Load;
use crate::workload::server::World;
use crate::workload::{Order, Orders};

/// Longer than the load may take to join.
const ANSWER_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub enum Role {
    Server,
    Load(Invitation),
}

/// A server's first answer.
#[derive(Serialize, Deserialize)]
pub struct Listening {
    pub invitation: Invitation,
    pub resident_before_binding: u64,
}

/// The parent's handle. Dropping it ends the process.
pub struct Child {
    name: &'static str,
    process: process::Child,
    answers: mpsc::Receiver<String>,
}

impl Child {
    pub fn spawn(role: Role, job: Job, cpus: &[usize]) -> Result<Self> {
        let name = if matches!(role, Role::Server) { "server" } else { "load" };
        // This path stays valid if a build replaces the program in mid-run.
        let mut process = Command::new("/proc/self/exe")
            .args(["--child", &serde_json::to_string(&(role, job, cpus))?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(process.stdout.take().expect("it was piped"));
        let (answered, answers) = mpsc::channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|l| answered.send(l))
        });
        Ok(Self { name, process, answers })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn order(&mut self, order: &Order) -> Result<()> {
        let input = self.process.stdin.as_mut().expect("it was piped");
        writeln!(input, "{}", serde_json::to_string(order)?)
            .with_context(|| format!("the {} has gone", self.name))
    }

    pub fn answer<T: DeserializeOwned>(&self) -> Result<T> {
        match self.answers.recv_timeout(ANSWER_DEADLINE) {
            Ok(line) => serde_json::from_str::<Result<T, String>>(&line)?
                .map_err(|error| anyhow::anyhow!("the {} failed: {error}", self.name)),
            Err(RecvTimeoutError::Timeout) => bail!("the {} did not answer", self.name),
            Err(RecvTimeoutError::Disconnected) => bail!("the {} died", self.name),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Either fails only if the process has already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

static ORDERS: Orders = Orders::new();

/// The whole life of a child.
pub fn run(argument: &str) -> Result<()> {
    let (role, job, cpus): (Role, Job, Vec<usize>) = serde_json::from_str(argument)?;
    machine::confine(&cpus)?;
    if job.over_veth {
        socket::set_local_ip(if matches!(role, Role::Server) { veth::SERVER } else { veth::LOAD });
    }
    thread::spawn(|| ORDERS.listen());
    let outcome = match job.contender {
        Contender::Floor => play::<FloorHost, FloorClients>(role, &job),
        Contender::Drumfire { .. } | Contender::Xdp => {
            play::<DrumfireHost, DrumfireClients>(role, &job)
        }
        Contender::Enet => play::<EnetHost, EnetClients>(role, &job),
        Contender::Renet { .. } => play::<RenetHost, RenetClients>(role, &job),
        Contender::Quinn { .. } => play::<QuinnHost, QuinnClients>(role, &job),
    };
    outcome.or_else(|error| answer(Err::<(), _>(format!("{error:#}"))))?;
    linger()
}

fn play<H: Host, C: Clients>(role: Role, job: &Job) -> Result<()> {
    match role {
        Role::Server => {
            let world = World::new(job);
            let resident_before_binding = machine::resident_bytes(process::id())?;
            let (mut host, invitation) = H::bind(job)?;
            answer(Ok(Listening { invitation, resident_before_binding }))?;
            answer(Ok(world.run(&mut host, &ORDERS)?))
        }
        Role::Load(invitation) => {
            let mut load = Load::new(C::new(job, invitation)?, job);
            answer(Ok(load.join()?))?;
            answer(Ok(load.play(&ORDERS)?))?;
            // Closing the connections now would look to the server like players dropping.
            linger()
        }
    }
}

fn answer<T: Serialize>(answer: Result<T, String>) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(&answer)?)?)
}

/// Waits for the parent to end this process.
fn linger() -> ! {
    loop {
        thread::park();
    }
}
