//! The engine's threads, as the kernel lists them. Each test has a process to itself.

use std::fs;
use std::net::UdpSocket;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use drumfire::plan::Machine;
use drumfire::{Channel, Error, PlayerId, Reason, Server};
use drumfire_tests::harness::*;
use rustix::thread::{CpuSet, sched_setaffinity};

#[derive(Debug)]
struct Thread {
    name: String,
    cpus: String,
    sleeps: u64,
    cpu_time: Duration,
}

/// The engine's threads, by name.
fn threads() -> Vec<Thread> {
    let read = |task: fs::DirEntry| {
        let [status, stat] = ["status", "stat"].map(|it| fs::read_to_string(task.path().join(it)));
        let (status, stat) = (status.ok()?, stat.ok()?);
        let field = |key| status.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        // User and system time, in hundredths of a second.
        let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        Some(Thread {
            name: field("Name:").filter(|name| name.starts_with("df-"))?.into(),
            cpus: field("Cpus_allowed_list:")?.into(),
            sleeps: field("voluntary_ctxt_switches:")?.parse().ok()?,
            cpu_time: Duration::from_millis(ticks.map(|it| it.parse::<u64>().unwrap() * 10).sum()),
        })
    };
    let mut all: Vec<_> =
        fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(read).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

#[track_caller]
fn expect_threads(names: &str) {
    let now = || threads().into_iter().map(|it| it.name).collect::<Vec<_>>().join(" ");
    eventually(&format!("the threads are [{names}], not [{}]", now()), || now() == names);
}

#[test]
fn threads_are_named_and_a_drop_stops_them_all() {
    each_backend_alone(|config| {
        let batched = config.get("network.backend").unwrap() != "portable";
        let receivers = if batched { "df-recv-0 df-recv-1" } else { "df-recv-0" };
        let dedicated = format!("{receivers} df-send-0 df-send-1 ");
        for (layout, others) in [("dedicated", dedicated.as_str()), ("compact", "")] {
            let counts = ["threads.receivers", "threads.shards", "threads.senders"];
            let config = &with(config, &counts.map(|key| (key, "2")));
            let mut server = serve(&with(config, &[("threads.layout", layout)]));
            let (mut client, player) = join(&mut server, config);
            expect_threads(&format!("df-client df-control {others}df-shard-0 df-shard-1"));

            let (address, mut sender) = (server.local_addr(), server.sender().clone());
            let _handles = (server.monitor(), server.new_inbox());
            server.send(player, Channel::ORDERED, &numbered(1, 100_000)).unwrap();
            drop(server);
            let last = client.take(2);
            assert_eq!(numbers(&last, Channel::ORDERED), [1]);
            assert_eq!(last[1], Seen::Disconnected(PlayerId::SERVER, Reason::Shutdown));
            expect_threads("");
            on_host_of(address.ip(), || UdpSocket::bind(address))
                .expect("handles that live on must not keep the port");
            assert!(sender.send(player, Channel::ORDERED, b"late").is_err());
        }
    });
}

#[test]
fn threads_run_on_the_cores_that_are_named() {
    each_backend_alone(|config| {
        let cpus = Machine::detect().cpus();
        let [first, last] = [cpus[0], cpus[cpus.len() - 1]].map(|cpu| cpu.to_string());
        let settings = [
            ("threads.receivers", "1"),
            ("threads.shards", "2"),
            ("threads.senders", "1"),
            ("affinity.controller", &first),
            ("affinity.receivers", &last),
            ("affinity.senders", &first),
            ("affinity.shards", &format!("{last},{first}")),
        ];
        let _server = serve(&with(config, &settings));
        let wanted = [&first, &last, &first, &last, &first];
        eventually("each is pinned", || threads().iter().map(|it| &it.cpus).eq(wanted));
        assert_eq!(Machine::detect().cpus(), cpus, "the game's thread was pinned");

        let error = Server::bind("127.0.0.1:0", with(config, &[("affinity.shards", "8191")]));
        assert!(matches!(error, Err(Error::Config(it)) if it.key() == "affinity.shards"));
    });
}

#[test]
fn on_a_single_cpu_one_thread_runs_every_stage_and_its_timers() {
    alone(&[], || {
        let mut cpu = CpuSet::new();
        cpu.set(Machine::detect().cpus()[0]);
        sched_setaffinity(None, &cpu).unwrap();
        each_backend(|config| {
            // Only a server's only shard is lent.
            let one_of_each = [("threads.receivers", "1"), ("threads.shards", "1")];
            let mut server = serve(&with(config, &one_of_each));
            // Only the server's timers can repair what this link loses.
            let (mut client, player) =
                join(&mut server, &with(config, &[("link.simulate", "rtt=2ms,loss=20%")]));
            std::thread::sleep(Duration::from_millis(1200));
            let sleeps = |name| threads().iter().find(|it| it.name == name).unwrap().sleeps;
            let counts = || ["df-recv-0", "df-shard-0", "df-send-0"].map(sleeps);
            let before = counts();
            for number in 0..40 {
                download(&mut server, player, &mut client, number, 2000);
            }
            let [receive, shard, send] = std::array::from_fn(|it| counts()[it] - before[it]);
            assert!(receive > 2 * (shard + send), "{receive} against {shard} and {send}");
        });
    });
}

#[test]
fn a_panic_in_a_stage_is_an_error_from_every_poll() {
    alone(&[], || {
        // A shard logs each join, which is where the application's code runs on its thread.
        capture_log(|line| assert!(!line.contains("joined"), "the log is broken"));
        each_backend(|config| {
            let mut server = serve(&with(config, &[("threads.shards", "1")]));
            let mut room = server.new_inbox();
            let waiter = std::thread::spawn(move || room.wait(MAX_WAIT).map(drop));
            let mut crowd = Crowd::new(Crowd::socket("127.0.0.1"), server.local_addr());
            crowd.dial(config);
            eventually("the poll fails", || crowd.news().is_empty() && server.poll().is_err());
            for result in [server.poll().map(drop), waiter.join().unwrap()] {
                let error = result.unwrap_err().to_string();
                assert_eq!(error, "thread df-shard-0 failed: the log is broken");
            }
            expect_threads("");
            assert!(server.monitor().stalled(MAX_WAIT).is_some());
        });
    });
}

#[test]
fn a_stalled_shards_queue_is_bounded_and_its_players_go_on_afterwards() {
    alone(&[], || {
        static STALL: Mutex<()> = Mutex::new(());
        capture_log(|line| drop(line.contains("left").then(|| STALL.lock())));
        each_backend(|config| {
            // A pinned shard always runs on its own thread, so the receive stage goes on.
            let cpu = Machine::detect().cpus()[0].to_string();
            let settings =
                [("threads.shards", "1"), ("threads.queue_depth", "1"), ("affinity.shards", &cpu)];
            let mut server = serve(&with(config, &settings));
            let [(mut stays, _), (mut leaves, _)] = [(); 2].map(|()| join(&mut server, config));
            let (stall, stranger) = (STALL.lock(), Crowd::socket("127.0.0.1"));
            leaves.close(0, "");
            eventually("the shard is stalled", || server.monitor().players() == 1);
            eventually("datagrams are dropped", || {
                (0..20).for_each(|_| _ = stranger.send_to(&[0; 1200], server.local_addr()));
                stat(&server, "dropped_shard_queue") > 0
            });
            stays.send(Channel::ORDERED, &numbered(1, 5000)).unwrap();
            stays.flush();
            drop(stall);
            assert_eq!(numbers(&server.take(2), Channel::ORDERED), [1]);
        });
    });
}

/// A server has no players, and then thousands of idle ones.
#[test]
fn an_idle_server_sleeps_and_idle_players_cost_only_keepalives() {
    each_backend_alone(|config| {
        let mut server = serve(&with(config, &[("connection.close_deadline", "0")]));
        let began = Instant::now();
        std::thread::sleep(Duration::from_secs(2));
        let (idle, seconds) = (threads(), began.elapsed().as_secs() + 1);
        assert!(idle.len() >= 4);
        for thread in idle {
            assert!(thread.sleeps <= 10 + 2 * seconds, "{thread:?}");
            assert!(thread.cpu_time < Duration::from_millis(100), "{thread:?}");
        }

        let (mut crowd, players) = Crowd::of(2000, &mut server, config);
        let mut rest = |time| {
            let began = Instant::now();
            eventually("the time is up", || {
                assert_eq!(crowd.news(), []);
                began.elapsed() >= time
            });
        };
        rest(Duration::from_secs(1));
        let counts = || stats(&server, ["datagrams_sent", "datagrams_received"]);
        let (began, before) = (Instant::now(), counts());
        rest(Duration::from_secs(2));
        let (after, seconds) = (counts(), began.elapsed().as_secs_f64());
        for datagrams in [after[0] - before[0], after[1] - before[1]] {
            let each = datagrams as f64 / players.len() as f64;
            assert!(each > 0.0 && each < 1.5 + seconds * 1.1, "{each} datagrams in {seconds} s");
        }
        assert_eq!(stats(&server, ["players", "messages_received"]), [2000, 0]);
    });
}
