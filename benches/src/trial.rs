//! One contender on one workload, once: starts the processes, measures them from outside, and turns
//! what they report into figures.

use std::time::Duration;

use anyhow::Result;

use crate::child::{Child, Listening, Role};
use crate::clock::{self, Time};
use crate::figure::{Figure, Figures};
use crate::job::{Job, Workload};
use crate::links::Links;
use crate::machine::{self, Cores};
use crate::relay::{Relay, Traffic};
use crate::veth::{self, Veth};
use crate::workload::players::{Joined, LoadReport};
use crate::workload::server::ServerReport;
use crate::workload::{Order, Window};

pub struct Trial<'a> {
    pub job: Job,
    /// The link that a relay puts between players and server, if any.
    pub link: Option<&'a Links>,
    pub warm_up: Duration,
    pub length: Duration,
    pub cores: Cores,
}

/// The running totals at one edge of the window.
struct Sample {
    at: Time,
    server: Duration,
    load: Duration,
    own: Duration,
    idle: Duration,
    traffic: Traffic,
}

impl Trial<'_> {
    pub fn run(&self) -> Result<Figures> {
        let pair = self.job.over_veth.then(Veth::create).transpose()?;
        let (job, cores) = (self.job, self.cores);
        let cpus = if job.two_cores { vec![cores.server, cores.load] } else { vec![cores.server] };
        let start_server = || Child::spawn(Role::Server, job, &cpus);
        let mut server = veth::inside(pair.as_ref().map(|it| &it.server), start_server)?;
        let Listening { mut invitation, resident_before_binding } = server.answer()?;
        let start_relay = |link| Relay::start(link, job, invitation.address, self.cores.relay);
        let relay = self.link.map(start_relay).transpose()?;
        if let Some(relay) = &relay {
            invitation.address = relay.address();
        }
        let start_load = || Child::spawn(Role::Load(invitation), job, &[cores.load]);
        let start_load = || veth::inside(pair.as_ref().map(|it| &it.load), start_load);
        let mut load = (self.job.players > 0).then(start_load).transpose()?;
        let joined: Joined = load.as_ref().map(Child::answer).transpose()?.unwrap_or_default();
        let mut joining = Figures::from([(Figure::JoinSeconds, joined.took.as_secs_f64())]);
        for (child, figure) in
            [&server].into_iter().chain(&load).zip([Figure::JoinServerCpu, Figure::JoinLoadCpu])
        {
            joining.insert(
                figure,
                100.0 * machine::cpu_time(child.id())?.div_duration_f64(joined.took),
            );
        }

        let start = clock::now() + self.warm_up;
        let window = Window { start, end: start + self.length };
        for child in load.iter_mut().chain([&mut server]) {
            child.order(&Order::Measure(window))?;
        }
        let sample = |time| self.sample(time, &server, load.as_ref(), relay.as_ref());
        let edges = sample(window.start).and_then(|first| Ok((first, sample(window.end)?)));

        // A child's own account of its failure says more than a failed measurement of it.
        let played: LoadReport = load.as_ref().map(Child::answer).transpose()?.unwrap_or_default();
        let resident = machine::resident_bytes(server.id());
        server.order(&Order::Stop)?;
        let served: ServerReport = server.answer()?;
        relay.map(Relay::stop).transpose()?;

        let (first, last) = edges?;
        let growth = resident?.saturating_sub(resident_before_binding) as f64;
        let mut figures = self.costs(&first, &last, &played);
        figures.extend(self.deliveries(&served, &played));
        figures.extend([
            (Figure::MemoryMegabytes, growth / 1e6),
            (Figure::KilobytesPerPlayer, growth / 1e3 / self.job.players as f64),
        ]);
        figures.extend(joining);
        figures.extend(served.own_figures);
        // What does not apply to this workload came out as a division by zero.
        figures.retain(|_, value| value.is_finite());
        Ok(figures)
    }

    fn sample(
        &self,
        time: Time,
        server: &Child,
        load: Option<&Child>,
        relay: Option<&Relay>,
    ) -> Result<Sample> {
        clock::sleep_until(time);
        let shares_a_core = self.cores.relay == self.cores.load;
        let own = shares_a_core.then(|| machine::cpu_time(std::process::id()));
        Ok(Sample {
            at: clock::now(),
            server: machine::cpu_time(server.id())?,
            load: load.map(|load| machine::cpu_time(load.id())).transpose()?.unwrap_or_default(),
            own: own.transpose()?.unwrap_or_default(),
            idle: self.cores.idle_time()?,
            traffic: relay.map(Relay::traffic).unwrap_or_default(),
        })
    }

    fn player_ticks(&self) -> f64 {
        let hz = self.job.workload.hz().unwrap_or(0);
        self.job.players as f64 * f64::from(hz) * self.length.as_secs_f64()
    }

    fn costs(&self, first: &Sample, last: &Sample, played: &LoadReport) -> Figures {
        let wall = (last.at - first.at).as_secs_f64();
        let share = |of: fn(&Sample) -> Duration| (of(last) - of(first)).as_secs_f64() / wall;
        let server = share(|sample| sample.server);
        // The relay is part of the load side where it shares the load's core.
        let load = share(|sample| sample.load + sample.own);
        let other = (2.0 - server - load - share(|sample| sample.idle)).max(0.0);
        let server_seconds = server * self.length.as_secs_f64();
        let echoes = played.echoes_in_window as f64 / 1e6;
        let mut figures = Figures::from([
            (Figure::ServerCpu, server * 100.0),
            (Figure::LoadCpu, load * 100.0),
            (Figure::OtherCpu, other * 100.0),
            (Figure::MicrosPerPlayerTick, server_seconds * 1e6 / self.player_ticks()),
            (Figure::EchoesPerCpuSecond, echoes / server_seconds),
            (Figure::EchoesPerSecond, echoes / self.length.as_secs_f64()),
        ]);
        if self.link.is_some() {
            let count = |of: fn(&Traffic) -> u64| (of(&last.traffic) - of(&first.traffic)) as f64;
            let up = count(|traffic| traffic.up);
            figures.extend([
                (Figure::DatagramsUp, up / self.player_ticks()),
                (Figure::DatagramsDown, count(|traffic| traffic.down) / self.player_ticks()),
                (Figure::QueueLoss, 100.0 * count(|traffic| traffic.overflowed_up) / up),
            ]);
        }
        figures
    }

    fn deliveries(&self, served: &ServerReport, played: &LoadReport) -> Figures {
        let workload = self.job.workload;
        let reliable = if workload == Workload::Latency { served.reliable } else { played.echoes };
        let shares = [
            (served.unreliable.count, played.unreliable_due as f64),
            (played.snapshots.count, self.player_ticks() * workload.snapshot_messages() as f64),
            (reliable.count, played.reliable_due as f64),
        ];
        let shares = shares.into_iter().filter(|&(_, due)| due > 0.0);
        let delivered = shares.map(|(count, due)| 100.0 * count as f64 / due).reduce(f64::min);
        let bytes = if self.job.troubled { played.downloaded } else { served.reliable_bytes };
        let megabytes = bytes as f64 / 1e6 / self.length.as_secs_f64();
        let dropped = served.left.max(self.job.players - played.connected);
        let mut figures = Figures::from([
            (Figure::MegabytesPerSecond, megabytes),
            (Figure::MegabitsPerSecond, megabytes * 8.0),
            (
                Figure::Timely,
                100.0 * served.unreliable.timely as f64 / played.unreliable_due as f64,
            ),
            (Figure::Connected, played.connected as f64),
            (Figure::Dropped, dropped as f64),
            (Figure::Corrupt, (served.corrupt + played.corrupt) as f64),
        ]);
        figures.extend(delivered.map(|share| (Figure::Delivered, share)));
        figures.extend(served.unreliable.figures(None, Figure::InputP99));
        figures.extend(played.snapshots.figures(None, Figure::SnapshotP99));
        figures.extend(played.lag.figures(None, Figure::LoadLagP99));
        figures.extend(served.reliable.figures(Some(Figure::OneWayP50), Figure::OneWayP99));
        figures.extend(played.echoes.figures(Some(Figure::RoundTripP50), Figure::RoundTripP99));
        figures
    }
}
