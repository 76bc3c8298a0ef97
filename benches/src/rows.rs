//! The rows of the comparison: who runs what, what is shown, and drumfire's targets.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use drumfire_proto::link_model::Trace;
use serde::Serialize;

use crate::contender::{COMPACT, Contender, DEDICATED, ENET, FLOOR, QUINN, RENET};
use crate::figure::Figure::{self, *};
use crate::job::{Job, Workload};
use crate::links::{INTERNET_LOSS_PERCENT, Links};
use crate::results::Entry;
use crate::target::Target;
use crate::transport::{enet, renet};

const ARENA: Workload = Workload::Arena { hz: 30, reliable: true, keyed: false };
pub const NEIGHBOURS: &str = "neighbours";
pub const TRACE_PREFIX: &str = "trace-";
/// Seven points under the share of timely snapshots that drumfire 0.1.0 had on the first 30 s of these.
const LEAST_TIMELY: [(&str, f64); 3] =
    [("Verizon-LTE-short", 88.0), ("TMobile-LTE-driving", 73.0), ("TMobile-UMTS-driving", 70.0)];
const CLEAN_LINK: &str = "rtt=0ms";
const LAYOUTS: [Contender; 2] = [DEDICATED, COMPACT];
const EVERYONE: [Contender; 6] = [FLOOR, DEDICATED, COMPACT, ENET, RENET, QUINN];
const ARENA_COLUMNS: &[Figure] = &[
    MicrosPerPlayerTick,
    Delivered,
    InputP99,
    SnapshotP99,
    RoundTripP99,
    KilobytesPerPlayer,
    ServerCpu,
    LoadCpu,
];

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub about: &'static str,
    pub link: Option<Links>,
    pub warm_up: Duration,
    pub seconds: u64,
    /// How many trials run side by side. More than one suits only a row that measures no CPU time.
    pub at_once: usize,
    #[serde(skip)]
    pub jobs: Vec<Job>,
    /// The tables. The first column of each is plotted.
    #[serde(skip)]
    pub tables: Vec<&'static [Figure]>,
    #[serde(skip)]
    pub targets: Vec<Target>,
}

impl Row {
    fn new(name: &str, about: &'static str, columns: &'static [Figure]) -> Self {
        let (jobs, tables, targets) = (Vec::new(), vec![columns], Vec::new());
        let warm_up = Duration::from_millis(500);
        Self {
            name: name.into(),
            about,
            link: None,
            warm_up,
            seconds: 2,
            at_once: 1,
            jobs,
            tables,
            targets,
        }
    }

    fn run(mut self, workload: Workload, players: usize, contenders: &[Contender]) -> Self {
        let job = |&contender| Job::new(contender, workload, players);
        self.jobs.extend(contenders.iter().map(job));
        self
    }

    fn through(mut self, link: &str) -> Self {
        self.jobs.iter_mut().for_each(|job| job.impaired = link != CLEAN_LINK);
        Self { link: Some(Links::Alike(link.into())), ..self }
    }

    fn on_the_internet(mut self) -> Self {
        for job in &mut self.jobs {
            job.impaired = true;
            job.loss = INTERNET_LOSS_PERCENT;
        }
        Self { link: Some(Links::Internet), ..self }
    }

    fn prompt(mut self) -> Self {
        self.jobs.iter_mut().for_each(|job| job.prompt = true);
        self
    }

    fn timed(self, warm_up_ms: u64, seconds: u64) -> Self {
        Self { warm_up: Duration::from_millis(warm_up_ms), seconds, ..self }
    }

    fn table(mut self, columns: &'static [Figure]) -> Self {
        self.tables.push(columns);
        self
    }

    fn target(mut self, target: Target) -> Self {
        self.targets.push(target);
        self
    }
}

pub fn all() -> Vec<Row> {
    vec![
        arena_1000(),
        arena_500(),
        small_arena("arena-100", 100, 0.9),
        small_arena("arena-16", 16, 1.25),
        clean_arena("clean-1000", 1000),
        clean_arena("clean-100", 100),
        clean_arena("clean-16", 16),
        two_cores("two-cores-1000", 1000),
        two_cores("two-cores-16", 16),
        neighbours(),
        keyed(),
        veth(),
        datagrams(),
        crowd(),
        scale(),
        messages(),
        bulk(),
        latency(),
        burst_loss(),
        bottleneck(),
        lossy_bottleneck(),
        short_stalls(),
        long_stalls(),
        heavy_loss(),
        thin_reverse_path(),
        sequenced(),
        echo(),
        joins(),
        empty(),
    ]
}

fn arena_1000() -> Row {
    let about = "1,000 players at 30 Hz. Each sends a 64 B input per tick and a 32 B reliable \
        message a second, which is echoed, and gets a 400 B snapshot per tick. Both sides poll once \
        a tick, so a delay includes up to a tick of waiting each way, as the floor's shows.";
    Row::new("arena-1000", about, ARENA_COLUMNS)
        .run(ARENA, 1000, &EVERYONE)
        .on_the_internet()
        .timed(2000, 4)
        .target(Target::new(MicrosPerPlayerTick, DEDICATED, 0.75).times(ENET))
        .target(Target::new(RoundTripP99, DEDICATED, 1.0).times(ENET))
}

fn arena_500() -> Row {
    let about = "The arena with 500 players. The second table is time inside the transport, which \
        only drumfire and the floor measure.";
    Row::new("arena-500", about, ARENA_COLUMNS)
        .table(&[FlushP50, FlushP99, ReceiveP50, ReceiveP99])
        .run(ARENA, 500, &EVERYONE)
        .on_the_internet()
        .timed(2000, 2)
        .target(Target::new(MicrosPerPlayerTick, LAYOUTS, 0.3).times(RENET))
        .target(Target::new(MicrosPerPlayerTick, LAYOUTS, 0.3).times(QUINN))
        .target(Target::new(FlushP50, DEDICATED, 1.5).times(FLOOR))
}

fn small_arena(name: &'static str, players: usize, times_enet: f64) -> Row {
    Row::new(name, "The arena at the size of one match.", ARENA_COLUMNS)
        .run(ARENA, players, &[FLOOR, DEDICATED, COMPACT, ENET])
        .on_the_internet()
        .timed(2000, 4)
        .target(Target::new(MicrosPerPlayerTick, DEDICATED, times_enet).times(ENET))
}

fn clean_arena(name: &'static str, players: usize) -> Row {
    Row::new(name, "The arena on bare loopback, with no loss or delay.", ARENA_COLUMNS)
        .run(ARENA, players, &[FLOOR, DEDICATED, ENET])
        .timed(1000, 3)
}

fn two_cores(name: &'static str, players: usize) -> Row {
    let about = "The arena, with a server that may also use the load's core, so that its threads \
        run side by side.";
    let mut row = Row::new(name, about, ARENA_COLUMNS)
        .table(&[FlushP50, FlushP99, ReceiveP50, ReceiveP99])
        .run(ARENA, players, &[FLOOR, DEDICATED, COMPACT, ENET])
        .on_the_internet()
        .timed(2000, 3);
    row.jobs.iter_mut().for_each(|job| job.two_cores = true);
    row
}

fn neighbours() -> Row {
    let about = "In a troubled arena one player loses 5%, one downloads as fast as their link \
        allows, and a newcomer joins each second. If that costs the others nothing, it adds as much \
        to an arena of 100 as to one of 3.";
    let mut row =
        Row::new(NEIGHBOURS, about, &[ServerCpu, MegabitsPerSecond, InputP99, SnapshotP99])
            .run(ARENA, 100, &[DEDICATED; 2])
            .run(ARENA, 3, &[DEDICATED; 2])
            .prompt()
            .timed(2000, 4);
    row.jobs.iter_mut().step_by(2).for_each(|job| job.troubled = true);
    Row { link: Some(Links::Broadband), ..row }
}

fn keyed() -> Row {
    let about = "The arena with 1,000 players on bare loopback. A snapshot is 100 sequenced \
        messages of 8 B, each with a key of its own where the transport has keys.";
    Row::new("keyed", about, ARENA_COLUMNS)
        .run(
            Workload::Arena { hz: 30, reliable: true, keyed: true },
            1000,
            &[FLOOR, DEDICATED, ENET],
        )
        .timed(1000, 2)
        .target(Target::new(MicrosPerPlayerTick, DEDICATED, 12.0))
}

fn veth() -> Row {
    let about = "The arena with 1,000 players, over a veth pair between two network namespaces. \
        AF_XDP is in copy mode there.";
    let mut row = Row::new("veth", about, ARENA_COLUMNS)
        .run(ARENA, 1000, &[FLOOR, ENET, DEDICATED, Contender::Xdp])
        .timed(1000, 2)
        .target(Target::new(MicrosPerPlayerTick, Contender::Xdp, 0.45).times(ENET))
        .target(Target::new(MicrosPerPlayerTick, Contender::Xdp, 1.0).times(FLOOR));
    row.jobs.iter_mut().for_each(|job| job.over_veth = true);
    row
}

fn datagrams() -> Row {
    let about = "The arena with 100 players, through a relay that only counts.";
    Row::new("datagrams", about, &[DatagramsDown, DatagramsUp, Delivered, InputP99, SnapshotP99])
        .run(ARENA, 100, &[FLOOR, DEDICATED, ENET, RENET, QUINN])
        .through(CLEAN_LINK)
        .prompt()
        .timed(1000, 1)
        .target(Target::new(DatagramsDown, DEDICATED, 1.1))
        .target(Target::new(DatagramsUp, DEDICATED, 1.1))
}

fn crowd() -> Row {
    let about = "The arena at 2 Hz with 15,000 players, or the most that a library allows. quinn \
        has no fixed limit and is not run.";
    let columns = &[
        Connected,
        Dropped,
        KilobytesPerPlayer,
        MicrosPerPlayerTick,
        Delivered,
        InputP99,
        SnapshotP99,
        ServerCpu,
        LoadCpu,
    ];
    let arena = Workload::Arena { hz: 2, reliable: true, keyed: false };
    Row::new("crowd", about, columns)
        .run(arena, 15_000, &[DEDICATED])
        .run(arena, enet::MOST_PLAYERS, &[ENET])
        .run(arena, renet::MOST_PLAYERS, &[RENET])
        .prompt()
        .timed(1000, 2)
        .target(Target::new(Connected, DEDICATED, 15_000.0))
        .target(Target::new(KilobytesPerPlayer, DEDICATED, 3.0))
}

fn scale() -> Row {
    let about = "The arena without reliable messages, at 30,000 player-ticks a second however many \
        share them. A player-tick is one datagram each way. Memory is at most linear in players if \
        the share of each does not rise with their number.";
    let columns = &[
        MicrosPerPlayerTick,
        MemoryMegabytes,
        KilobytesPerPlayer,
        Delivered,
        InputP99,
        SnapshotP99,
        ServerCpu,
        LoadCpu,
    ];
    let (few, many) = ((DEDICATED, 1500), (DEDICATED, 15_000));
    let arena = |hz| Workload::Arena { hz, reliable: false, keyed: false };
    Row::new("scale", about, columns)
        .run(arena(20), 1500, &[DEDICATED])
        .run(arena(4), 7500, &[DEDICATED])
        .run(arena(2), 15_000, &[DEDICATED])
        .prompt()
        .timed(1000, 2)
        .target(Target::new(MicrosPerPlayerTick, many, 1.5).times(few))
        .target(Target::new(KilobytesPerPlayer, many, 1.0).times(few))
}

fn messages() -> Row {
    let about = "16 players each keep 256 reliable, ordered messages of 32 B in flight, and the \
        server echoes them.";
    let columns =
        &[EchoesPerCpuSecond, EchoesPerSecond, Delivered, RoundTripP99, ServerCpu, LoadCpu];
    Row::new("messages", about, columns)
        .run(Workload::Messages, 16, &[DEDICATED, COMPACT, ENET, RENET, QUINN])
        .target(Target::new(EchoesPerCpuSecond, DEDICATED, 2.0).times(QUINN))
}

fn bulk() -> Row {
    let about = "One player sends reliable messages of 64 KiB over clean loopback, and the server \
        confirms each in 16 B. Some transports do better with little in flight and some with \
        much, so each runs both ways and is judged by its better.";
    Row::new("bulk", about, &[MegabytesPerSecond, Delivered, RoundTripP99, ServerCpu, LoadCpu])
        .run(Workload::Bulk { in_flight: 3 }, 1, &[DEDICATED, ENET, RENET, QUINN])
        .run(Workload::Bulk { in_flight: 16 }, 1, &[DEDICATED, COMPACT, ENET, RENET, QUINN])
        .timed(400, 1)
        .target(Target::new(MegabytesPerSecond, DEDICATED, 1.25).times([ENET, RENET, QUINN]))
}

fn latency() -> Row {
    let about = "A player sends a reliable, ordered message of 100 B at 60 Hz, timed one way. Eight \
        do so at once, each over a link of their own, so that enough losses fall in the window. The \
        floor does not resend. renet resending after 15 ms, less than the round trip, sends every \
        message three times whether or not the link loses any: it is shown, but is not the reference.";
    let (tuned, repeating) =
        (Contender::Renet { resend_ms: 45 }, Contender::Renet { resend_ms: 15 });
    Row::new("latency", about, &[OneWayP99, OneWayP50, Delivered, DatagramsUp, LoadCpu])
        .run(Workload::Latency, 8, &[FLOOR, DEDICATED, ENET, tuned, repeating, QUINN])
        .through("rtt=40ms,loss=2%")
        .timed(1500, 3)
        .target(Target::new(OneWayP99, DEDICATED, 0.6).times([ENET, tuned, QUINN]))
}

fn burst_loss() -> Row {
    let about = "The workload of `latency`, on a link whose losses come in runs of three.";
    Row::new("burst-loss", about, &[OneWayP99, OneWayP50, Delivered, DatagramsUp, LoadCpu])
        .run(Workload::Latency, 8, &[DEDICATED, ENET, QUINN])
        .through("rtt=40ms,loss=2%,burst=3")
        .timed(3000, 8)
        .target(Target::new(OneWayP99, DEDICATED, 0.7).times(ENET))
}

fn through_a_bottleneck(name: &'static str, about: &'static str, link: &'static str) -> Row {
    let contenders = [DEDICATED, ENET, QUINN, Contender::Quinn { bbr: true }];
    Row::new(name, about, &[MegabitsPerSecond, QueueLoss, Delivered, RoundTripP99, LoadCpu])
        .run(Workload::Bulk { in_flight: 6 }, 1, &contenders)
        .through(link)
        .timed(1500, 3)
}

fn bottleneck() -> Row {
    let about = "The bulk transfer through a bottleneck whose queue holds one bandwidth-delay \
        product. renet has no congestion control and is not run.";
    through_a_bottleneck("bottleneck", about, "rtt=40ms,rate=20mbit").target(Target::new(
        MegabitsPerSecond,
        DEDICATED,
        18.0,
    ))
}

fn lossy_bottleneck() -> Row {
    let about = "The same bottleneck with random loss as well.";
    through_a_bottleneck("lossy-bottleneck", about, "rtt=40ms,rate=20mbit,loss=1%")
        .target(Target::new(MegabitsPerSecond, DEDICATED, 17.0))
        .target(Target::new(QueueLoss, DEDICATED, 2.0))
}

fn mixed(name: &str, link: &str) -> Row {
    let about = "One player sends a reliable transfer in 8 KiB messages, beside 400 B unreliable \
        snapshots at 60 Hz. A snapshot is timely if it arrives within 100 ms. Several trials run side \
        by side, each on a link of its own.";
    let row = Row::new(name, about, &[MegabitsPerSecond, Timely, QueueLoss]).run(
        Workload::Mixed,
        1,
        &[DEDICATED, ENET, QUINN],
    );
    Row { at_once: 6, ..row.through(link).timed(0, 30) }
}

fn mixed_at_20_mbit(name: &str, fault: &str) -> Row {
    mixed(name, &format!("rtt=40ms,rate=20mbit,queue=100kb,{fault}")).target(Target::new(
        MegabitsPerSecond,
        DEDICATED,
        16.0,
    ))
}

fn short_stalls() -> Row {
    mixed_at_20_mbit("short-stalls", "stall=30ms/100ms")
        .target(Target::new(QueueLoss, DEDICATED, 3.0))
}

fn long_stalls() -> Row {
    mixed_at_20_mbit("long-stalls", "stall=100ms/1s")
}

fn heavy_loss() -> Row {
    let mut row = mixed_at_20_mbit("heavy-loss", "loss=10%");
    row.jobs.push(Job { contender: Contender::Quinn { bbr: true }, ..row.jobs[0] });
    row
}

fn thin_reverse_path() -> Row {
    let row = mixed("thin-way-back", "rtt=40ms,up.rate=10mbit,down.rate=100kbit");
    Row { at_once: 9, ..row }.target(Target::new(MegabitsPerSecond, DEDICATED, 7.0))
}

/// The mixed workload on every 30 s of each `*.down` file in a directory of Mahimahi traces. The
/// stretches are written to `out`.
pub fn traces(directory: &Path, out: &Path) -> Result<Vec<Row>> {
    let entries = directory.read_dir()?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "down"));
    files.sort();
    fs::create_dir_all(out)?;
    let mut rows = Vec::new();
    for file in files {
        let recording = file.file_stem().unwrap_or_default().to_string_lossy();
        for (index, text) in Trace::read(File::open(&file)?)?.stretches(30_000).enumerate() {
            let name = format!("{TRACE_PREFIX}{recording}-{}s", index * 30);
            let stretch = out.join(&name);
            fs::write(&stretch, text)?;
            let link = format!("rtt=40ms,up.trace={},queue=500kb", stretch.display());
            let mut row = Row { at_once: 9, ..mixed(&name, &link) };
            let least = LEAST_TIMELY.iter().find(|(known, _)| *known == recording && index == 0);
            row.targets.extend(least.map(|(_, least)| Target::new(Timely, DEDICATED, *least)));
            rows.push(row);
        }
    }
    ensure!(!rows.is_empty(), "it has no trace of 15 s or more whose name ends in .down");
    Ok(rows)
}

fn sequenced() -> Row {
    let about = "40 players each send four sequenced datagrams a tick, and 5% are held back 3 ms. \
        Everyone polls at 30 Hz, the players' phases spread evenly against the server's. renet and \
        quinn have no sequenced mode, so their game keeps only the newest.";
    let holding = Contender::Drumfire { compact: false, hold_ms: 5 };
    Row::new("sequenced", about, &[Delivered, InputP99, LoadCpu])
        .run(Workload::Sequenced, 40, &[DEDICATED, holding, ENET, RENET, QUINN])
        .through("rtt=0ms,reorder=5%,reorder_delay=3ms")
        .prompt()
        .target(Target::new(Delivered, DEDICATED, 99.0))
        .target(Target::new(Delivered, holding, 100.0))
}

fn echo() -> Row {
    let about = "One player sends a reliable message of 100 B every 10 ms to a server that is \
        otherwise idle, and it is echoed. The time runs from when the message was due, so it \
        includes waking the player.";
    Row::new("echo", about, &[RoundTripP50, RoundTripP99, Delivered])
        .run(Workload::Echo, 1, &[FLOOR, DEDICATED, COMPACT])
        .timed(200, 1)
        .target(Target::new(RoundTripP50, DEDICATED, 0.5))
}

fn joins() -> Row {
    let about = "10,000 players join as fast as one core can start their handshakes. The time runs \
        until the last is in, and includes the players' half of the work. The server has both \
        cores, since on one it limits joins for its game's sake.";
    let mut row = Row::new("joins", about, &[JoinSeconds, Connected, JoinServerCpu, JoinLoadCpu])
        .run(Workload::Joins, 10_000, &[DEDICATED])
        .timed(0, 1)
        .target(Target::new(JoinSeconds, DEDICATED, 2.0));
    row.jobs[0].two_cores = true;
    row
}

fn empty() -> Row {
    let about = "The arena's server with no players, polling and flushing at 30 Hz.";
    Row::new("empty", about, &[ServerCpu])
        .run(ARENA, 0, &[DEDICATED])
        .target(Target::new(ServerCpu, DEDICATED, 0.5))
}

#[derive(Serialize)]
pub struct RowResults {
    #[serde(flatten)]
    pub row: Row,
    pub entries: Vec<Entry>,
}

impl RowResults {
    pub fn new(row: Row) -> Self {
        let counts_differ = row.jobs.iter().any(|job| job.players != row.jobs[0].players);
        let workloads_differ = row.jobs.iter().any(|job| job.workload != row.jobs[0].workload);
        let entries = row.jobs.iter().map(|&job| {
            let detail = match job.workload {
                _ if job.troubled => format!(", {} players, troubled", job.players),
                _ if counts_differ => format!(", {} players", job.players),
                Workload::Bulk { in_flight } if workloads_differ => {
                    format!(", {in_flight} in flight")
                }
                _ => String::new(),
            };
            Entry {
                label: job.contender.label() + &detail,
                job,
                rounds: Vec::new(),
                skipped: job.check_runnable().err().map(|error| format!("{error:#}")),
                failures: Vec::new(),
            }
        });
        Self { entries: entries.collect(), row }
    }
}
