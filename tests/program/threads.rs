//! A running server's threads and sockets, as Linux shows them.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::process::Command;

use drumfire::plan::Machine;
use rustix::process::Signal;
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::harness::{Running, drumfire, serve, wait_for};
use crate::metrics::{endpoint_of, sample};
use crate::player::join;

/// Each thread whose name begins `df-`, and the CPUs that it may run on.
fn threads(server: &Running) -> BTreeMap<String, String> {
    let fields = server.of_each_thread("status").into_iter().map(|status| {
        let field =
            |name| status.lines().find_map(|it| it.strip_prefix(name)).unwrap().trim().into();
        (field("Name:"), field("Cpus_allowed_list:"))
    });
    fields.filter(|(name, _): &(String, String)| name.starts_with("df-")).collect()
}

/// A thread names and pins itself just after it starts.
fn wait_for_threads(server: &Running, expected: &[(&str, Option<usize>)]) {
    wait_for(&format!("the threads {expected:?}"), || {
        let found = threads(server);
        let is_there = |(name, cpu): &(&str, Option<usize>)| {
            found.get(*name).is_some_and(|cpus| cpu.is_none_or(|cpu| *cpus == cpu.to_string()))
        };
        found.len() == expected.len() && expected.iter().all(is_there)
    });
}

/// As `taskset -c` does: a process inherits the CPUs of the thread that starts it.
fn start_on(cpu: usize, mut command: Command) -> Running {
    let start = move || {
        let mut set = CpuSet::new();
        set.set(cpu);
        sched_setaffinity(None, &set).unwrap();
        Running::start(&mut command)
    };
    std::thread::spawn(start).join().unwrap()
}

fn first_and_last_cpu() -> (usize, usize) {
    let cpus = Machine::detect().cpus();
    (cpus[0], cpus[cpus.len() - 1])
}

#[test]
fn each_stage_has_a_named_thread_on_the_core_named_for_it() {
    let (a, b) = first_and_last_cpu();
    let (server, _) = serve(&format!(
        "--metrics off --set threads.receivers=2 --set threads.shards=3 --set threads.senders=2 \
         --set affinity.receivers={a} --set affinity.shards={b},{a} --set affinity.senders={b} \
         --set affinity.controller={a}"
    ));
    let expected = [
        ("df-recv-0", a),
        ("df-recv-1", a),
        ("df-shard-0", b),
        ("df-shard-1", a),
        ("df-shard-2", b),
        ("df-send-0", b),
        ("df-send-1", b),
        ("df-control", a),
    ];
    wait_for_threads(&server, &expected.map(|(name, cpu)| (name, Some(cpu))));
}

#[test]
fn the_compact_layout_has_only_shard_threads_and_the_controller() {
    let (server, _) = serve("--metrics off --set threads.layout=compact --set threads.shards=2");
    wait_for_threads(&server, &[("df-shard-0", None), ("df-shard-1", None), ("df-control", None)]);
}

#[test]
fn confined_to_one_cpu_the_plan_keeps_to_it_and_another_is_an_error() {
    let (_, cpu) = first_and_last_cpu();
    let command = |more| drumfire(&format!("serve --listen 127.0.0.1:0 --metrics off {more}"));
    let server = start_on(cpu, command(String::new()));
    let names = ["df-recv-0", "df-shard-0", "df-send-0", "df-control"];
    wait_for_threads(&server, &names.map(|name| (name, Some(cpu))));

    let other = usize::from(cpu == 0);
    let ended = start_on(cpu, command(format!("--set affinity.shards={other}"))).wait();
    let parts = ["affinity.shards (from --set)", &format!("CPU {other}"), &format!("[{cpu}]")];
    ended.assert_error(2, &parts);
}

#[test]
fn a_buffer_that_the_kernel_cuts_short_is_one_warning_with_both_sizes_and_the_sysctl() {
    // A network namespace may hide the limit, so the server says what it got.
    let warnings = |size| {
        let (mut server, _) = serve(&format!(
            "--set threads.receivers=3 --set network.receive_buffer={size} \
             --set network.send_buffer=16KiB"
        ));
        server.signal(Signal::TERM);
        let stderr = server.wait().stderr;
        stderr.lines().filter(|it| it.contains("WARN")).map(String::from).collect::<Vec<_>>()
    };
    let [warning] = &warnings("1GiB")[..] else { panic!("not one warning") };
    assert!(warning.contains("sysctl -w net.core.rmem_max=1073741824"), "{warning}");
    let granted = warning.split_once("1073741824 bytes and got ").unwrap().1.split(' ').next();
    assert!(warnings(granted.unwrap()).is_empty());
}

#[test]
fn datagrams_that_meet_a_full_socket_are_exported_as_the_kernels_drops() {
    const SENT: usize = 200;
    let (server, address) = serve("--metrics 0 --set network.receive_buffer=4KiB");
    let (metrics, socket) = (endpoint_of(&server), UdpSocket::bind("127.0.0.1:0").unwrap());
    server.signal(Signal::STOP);
    wait_for("the server to stop", || {
        server.of_each_thread("status").iter().all(|status| status.contains("(stopped)"))
    });
    (0..SENT).for_each(|_| _ = socket.send_to(&[0; 1000], address).unwrap());
    server.signal(Signal::CONT);
    let dropped = || sample(metrics, "drumfire_datagrams_dropped_total{cause=\"kernel\"}");
    wait_for("every datagram to be read or counted", || {
        dropped() + sample(metrics, "drumfire_datagrams_received_total") >= SENT as f64
    });
    assert!(dropped() > 0.0);
}

#[test]
fn two_servers_on_one_host_never_pin_to_the_same_cpu() {
    // The second setting overrules the guess that a container's cores are shared.
    for more in ["", "--set affinity.shared=false"] {
        let args = format!("--game echo --metrics off --set threads.layout=compact {more}");
        let servers = [serve(&args), serve(&args)];
        let [first, second] = servers.each_ref().map(|(server, address)| {
            // A thread has pinned itself by the time that it answers.
            join(*address);
            threads(server)["df-shard-0"].parse::<usize>().ok()
        });
        let has_choice = Machine::detect().cpus().len() > 1;
        assert!(first.is_none() || first != second || !has_choice, "both are on {first:?}");
    }
}
