//! `link.simulate` on a client: directions, and traces read from files.

use std::path::Path;
use std::time::Instant;

use drumfire::simulator::SERVER;
use drumfire::{Channel, Config, ThreadlessClient};
use drumfire_proto::link_model::PRESETS;
use drumfire_tests::scenarios::{config, secs, server_on};

fn with_trace(path: &Path) -> Config {
    config(&[("link.simulate", &format!("down.trace={},queue=100kb", path.display()))])
}

#[test]
fn a_trace_file_limits_the_direction_that_names_it() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("Ten-A-Second.down");
    std::fs::write(&file, "100\n").unwrap();
    let (mut sim, path) = server_on(1, &Config::default(), "rtt=2ms");
    let (client, player) = sim.join(path, &with_trace(&file));
    for _ in 0..25 {
        sim.server.send(player, Channel::ORDERED, &[0; 1000]).unwrap();
        sim.client_send(client, Channel::UNRELIABLE, &[0; 1000]).unwrap();
    }
    sim.server.flush();
    sim.run(secs(1));
    assert_eq!(sim.server.poll().unwrap().iter().count(), 25);
    assert!((10..=15).contains(&sim.client(client).poll().iter().count()));
}

#[test]
fn a_trace_that_cannot_be_used_is_an_error_that_says_why() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(folder.join("not-a-trace"), "1\nhunter2\n").unwrap();
    for (name, why) in [("not-a-trace", "line 2 is not"), ("", "not a file"), ("none", "os error")]
    {
        let client = ThreadlessClient::new(SERVER, &with_trace(&folder.join(name)), Instant::now());
        let error = client.unwrap_err().to_string();
        assert!(error.starts_with("link.simulate: ") && error.contains(why), "{error}");
        assert!(!error.contains("hunter2"));
    }
}

#[test]
fn the_manual_gives_the_parameters_of_every_preset() {
    let manual = include_str!("../../docs/guide/links.md");
    for (name, parameters) in PRESETS {
        assert!(manual.contains(&format!("| `{name}` | `{parameters}` |")), "{name}");
    }
}
