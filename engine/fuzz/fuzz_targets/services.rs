//! What is built on the engine: the rooms format in both directions, the beacon's requests and the
//! names of regions.

#![no_main]

use std::time::Instant;

use drumfire::Channel;
use drumfire::beacon::Region;
use drumfire::fuzzing::beacon_answer;
use drumfire::rooms::{Room, RoomEvent, Secret};
use drumfire_fuzz::Script;
use drumfire_proto::frame::message_event;
use drumfire_proto::rooms::format::{
    Application, Notice, Numbered, Relayed, Submission, parse_code,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = &mut Script(input);
    match script.byte() % 6 {
        0 | 1 => rooms_format(script.0),
        2 | 3 => room(script),
        4 => beacon(script.0),
        _ => region(&String::from_utf8_lossy(script.0)),
    }
});

/// Whatever decodes means the same once encoded again, and takes no more room.
fn rooms_format(bytes: &[u8]) {
    let mut out = Vec::new();
    if let Some(application) = Application::decode(bytes) {
        assert!(application.room.len() <= 63 && application.profile.len() <= 255);
        assert_eq!(Application::decode(&application.encode()), Some(application));
    }
    if let Some(submission) = Submission::decode(bytes) {
        submission.encode(&mut out);
        assert_eq!(Submission::decode(&out), Some(submission));
    }
    if let Some(Numbered { number, command: Some(command) }) = Numbered::decode(bytes) {
        assert!(out.is_empty(), "a command can be taken for a message");
        Numbered::encode(number, &command, &mut out).expect("what was read is within the limits");
        assert_eq!(Numbered::decode(&out), Some(Numbered { number, command: Some(command) }));
    }
    if let Some(code) = parse_code(&String::from_utf8_lossy(bytes)) {
        assert_eq!(parse_code(&code), Some(code));
    }
    if let Ok(secret) = String::from_utf8_lossy(bytes).parse::<Secret>() {
        assert!(secret.to_string().as_bytes().eq_ignore_ascii_case(bytes));
    }
    if let Some(relayed) = Relayed::decode(bytes) {
        relayed.encode(&mut out);
        assert_eq!(Relayed::decode(&out), Some(relayed));
    }
    if let Some(notice) = Notice::decode(bytes) {
        assert!(out.is_empty(), "a notice can be taken for a message");
        out = notice.encode();
        assert_eq!(Notice::decode(&out), Some(notice));
    }
    assert!(out.len() <= bytes.len());
}

/// A member's view, fed by a relay that says anything.
fn room(script: &mut Script<'_>) {
    let (mut room, now, mut fed, mut handed) = (Room::new(), Instant::now(), 0, 0);
    while !script.is_over() {
        let (channel, data) =
            (script.pick(&[Channel::ORDERED, Channel::SEQUENCED]), script.bytes());
        if Relayed::decode(data).is_some() {
            fed += 1;
        }
        let events = room.handle(message_event(channel, data, now));
        handed += events.filter(|event| matches!(event, RoomEvent::Message { .. })).count();
        assert!(handed <= fed, "a message was handed over twice");
    }
}

fn beacon(request: &[u8]) {
    let is_ping = request.len() <= 32 && request.starts_with(&[0xff, 0xff]);
    assert_eq!(beacon_answer(request), is_ping.then(|| [&[0, 0], &request[2..]].concat()));
}

fn region(text: &str) {
    match text.parse::<Region>() {
        Ok(region) => assert!(region.port() > 0 && !region.host().is_empty()),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}
