//! Text from a user or a backend: the values of settings, link specs and their traces, keys and tickets.

#![no_main]

use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use drumfire::{Config, Pass, PublicKey, ServerKey, ThreadlessClient, TicketKey};
use drumfire_fuzz::Script;
use drumfire_proto::link_model::{Link, PathSpec, Trace};
use drumfire_proto::time::Time;

static DEFAULTS: LazyLock<Config> = LazyLock::new(Config::default);
static KEYS: LazyLock<Vec<&str>> =
    LazyLock::new(|| DEFAULTS.entries().iter().map(|entry| entry.key).collect());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = &mut Script(input);
    let (kind, key) = (script.byte() % 8, script.pick(&KEYS));
    let text = &*String::from_utf8_lossy(script.0);
    match kind {
        0 => secret(text, "server-key", ServerKey::reveal),
        1 => secret(text, "public-key", PublicKey::to_string),
        2 => secret(text, "ticket-key", TicketKey::reveal),
        3 => secret(text, "ticket", Pass::reveal),
        4 => link(text),
        5 => setting(text, "1"),
        6 => link(&format!("trace=x\n{text}")),
        _ => setting(key, text),
    }
});

/// What is accepted reads back from its own text and can start a client. What is not gets a
/// message of one line.
fn setting(key: &str, value: &str) {
    match DEFAULTS.clone().with(key, value) {
        Ok(config) => {
            let shown = config.get(key).expect("the key was accepted");
            DEFAULTS.clone().with(key, &shown).expect("a value's own text is allowed");
            // A client would open whatever file the input names.
            if shown.contains("trace=") {
                return;
            }
            let (server, now) = (([127, 0, 0, 1], 1).into(), Instant::now());
            let mut client = ThreadlessClient::new(server, &config, now).expect("a sound setting");
            client.transmit(now, &mut Vec::new());
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

/// The first line is a spec, and the rest is any trace that it names.
fn link(text: &str) {
    let (terms, trace) = text.split_once('\n').unwrap_or((text, ""));
    setting("link.simulate", terms);
    let read = |_: &str| Trace::read(trace.as_bytes()).map(Arc::new);
    let path = terms.parse::<PathSpec>().ok().and_then(|path| path.load(read).ok());
    for spec in path.into_iter().flat_map(|path| [path.up, path.down]) {
        let mut link = Link::new(spec, 1);
        (0..8).for_each(|n| link.send(Time(n * 1000), &[0; 1200][..n as usize * 170], ()));
        assert!(std::iter::from_fn(|| link.receive(Time::NEVER)).count() <= 16);
    }
}

/// Tries the text as it is, behind the label, and as hexadecimal digits behind the label.
fn secret<T: FromStr>(text: &str, label: &str, reveal: fn(&T) -> String) {
    let label = format!("drumfire-{label}-1-");
    let digits: String = text.bytes().map(|byte| format!("{byte:02X}")).collect();
    for text in [text.to_owned(), label.clone() + text, label + &digits] {
        if let Ok(parsed) = text.parse() {
            assert_eq!(reveal(&parsed), text.trim_start_matches('\u{feff}').trim().to_lowercase());
        }
    }
}
