//! `drumfire ping`.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use serde_json::Value;

use crate::beacon::beacon;
use crate::harness::{MAX_WAIT, drumfire, run};

/// A way to `beacon` that is longer by `delay`, for the ten pings of one run.
fn behind(delay: Duration, beacon: SocketAddr) -> SocketAddr {
    let [front, back] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let address = front.local_addr().unwrap();
    front.set_read_timeout(Some(MAX_WAIT)).unwrap();
    std::thread::spawn(move || -> std::io::Result<()> {
        let mut buffer = [0; 64];
        for _ in 0..10 {
            let (length, player) = front.recv_from(&mut buffer)?;
            std::thread::sleep(delay);
            back.send_to(&buffer[..length], beacon)?;
            let length = back.recv(&mut buffer)?;
            front.send_to(&buffer[..length], player)?;
        }
        Ok(())
    });
    address
}

#[test]
fn regions_are_ranked_by_latency_with_the_dead_last() {
    let beacons = [(); 3].map(|()| beacon("127.0.0.1:0"));
    let [near, middle, far] =
        [0, 1, 2].map(|n| behind(Duration::from_millis([5, 60, 120][n]), beacons[n].1));
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let dead = silent.local_addr().unwrap();
    let args = format!("ping --json dead={dead} far={far} near={near} {middle}");
    let rows: Vec<Value> = serde_json::from_value(run(&mut drumfire(&args)).json()).unwrap();
    let names: Vec<_> = rows.iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["near", &middle.to_string(), "far", "dead"]);
    for (row, delay) in rows.iter().zip([5.0, 60.0, 120.0]) {
        assert!(row["reachable"] == true && row["error"].is_null(), "{row}");
        assert!(row["latency_ms"].as_f64().unwrap() >= delay && row["jitter_ms"].is_number());
    }
    assert!(rows[3]["reachable"] == false && rows[3]["latency_ms"].is_null());
    assert!(rows[3]["loss"] == 1.0 && rows[3]["error"].as_str().unwrap().contains("timed out"));
}

#[test]
fn when_none_answers_the_table_says_why_and_the_status_is_1() {
    // A connected socket keeps the port, and the kernel refuses everybody else on its behalf.
    let closed = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = closed.local_addr().unwrap();
    closed.connect(address).unwrap();
    let ended = run(drumfire("ping").arg(format!("a\x1b[2J\nb={address}")));
    ended.assert_error(1, &["no region answered"]);
    let lines: Vec<_> = ended.stdout.lines().collect();
    assert_eq!(lines.len(), 2, "{ended:#?}");
    assert!(lines[1].starts_with("a\\u{1b}[2J\\nb ") && lines[1].contains("100%  refused"));
}

#[test]
fn a_region_that_cannot_be_read_is_wrong_usage() {
    run(&mut drumfire("ping eu=127.0.0.1:beacon"))
        .assert_error(2, &["eu=127.0.0.1:beacon", "port"]);
    assert_eq!(run(&mut drumfire("ping")).code, Some(2));
}
