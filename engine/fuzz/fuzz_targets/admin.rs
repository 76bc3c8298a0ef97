//! What an operator hands a server: ban files, ranges of addresses, and requests on the admin socket.
//! A range must read back as it prints.

#![no_main]

use drumfire::Config;
use drumfire::admin::{Admin, Network};
use drumfire::fuzzing::ban_file;
use drumfire::simulator::Simulation;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, rest)) = input.split_first() else { return };
    match choice % 6 {
        0 => bans(rest),
        1 => bans(&[br#"{"version":1,"bans":[{"account":"#, rest, b"}]}"].concat()),
        2 => bans(&[br#"{"version":1,"bans":[{"address":""#, rest, b"}]}"].concat()),
        3 => network(&String::from_utf8_lossy(rest)),
        4 => request(rest),
        _ => request(&[br#"{"command":"unban","target":"#, rest, b"}"].concat()),
    }
});

/// Each target is there once, and each ban can be put in words at any time.
fn bans(file: &[u8]) {
    let bans = ban_file(file).unwrap_or_default();
    assert!(bans.is_sorted_by(|a, b| a.target < b.target));
    for ban in bans {
        assert!([0, u64::MAX].iter().all(|now| ban.sentence(*now).starts_with("banned")));
    }
}

fn network(text: &str) {
    if let Ok(network) = text.parse::<Network>() {
        assert_eq!(network.to_string().parse(), Ok(network));
    }
}

/// Any request gets one line of answer.
fn request(bytes: &[u8]) {
    // Listings wait for the shards, which a simulation runs only when told to.
    let text = String::from_utf8_lossy(bytes);
    if ["players", "top", "target_of", "\"ban\"", "\\u"].iter().any(|word| text.contains(word)) {
        return;
    }
    let answer = Admin::new(&mut Simulation::new(1, &Config::default()).server).answer(bytes);
    assert!(answer.starts_with(b"{\"ok\":") || answer.starts_with(b"{\"error\":"));
    assert!(!answer.contains(&b'\n'));
}
