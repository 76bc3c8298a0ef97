//! What is read from files: the program's settings and keys, Thundernetes' configuration, and the
//! kernel's description of the machine. Also the messages of game `arena`.

#![no_main]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use drumfire::fuzzing::thundernetes_port;
use drumfire::plan::Machine;
use drumfire::settings::{Layers, read_keys};
use drumfire::{Config, TicketKey};
use drumfire_fuzz::Script;
use drumfire_server::failure::Failure;
use drumfire_server::payload;
use drumfire_server::serve::arena::wire as arena;

const TOPOLOGY: &str = "sys/devices/system/cpu/cpu1/topology";
const DIGITS: &str = "5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a";

static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = std::env::temp_dir().join(format!("drumfire-fuzz-{}", std::process::id()));
    fs::create_dir(&root).unwrap();
    for folder in [TOPOLOGY, "sys/fs/cgroup", "proc/self"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    root
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = &mut Script(input);
    match script.byte() % 8 {
        0..=2 => settings_file(script.0),
        3 => key_file(&with_keys(script.0)),
        4 => message(&String::from_utf8_lossy(&with_keys(script.0))),
        5 => thundernetes(script),
        6 => machine(script),
        _ => arena_message(script),
    }
});

fn saved(name: impl AsRef<Path>, bytes: &[u8]) -> PathBuf {
    let path = ROOT.join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// Puts a whole key in place of each `$`, since the fuzzer would take long to spell one.
fn with_keys(bytes: &[u8]) -> Vec<u8> {
    let key = format!("drumfire-ticket-key-1-{DIGITS}");
    bytes.split(|byte| *byte == b'$').collect::<Vec<_>>().join(key.as_bytes())
}

fn settings_file(bytes: &[u8]) {
    let layers = Layers { config: vec![saved("settings", bytes)], set: Vec::new() };
    match layers.load(Config::default()) {
        Ok(settings) => {
            assert!(settings.entries().iter().all(|entry| !entry.value.contains('\u{fffd}')))
        }
        Err(failure) => assert!(!failure.to_string().contains(char::is_control)),
    }
}

fn key_file(bytes: &[u8]) {
    match read_keys::<TicketKey>(&saved("keys", bytes)) {
        Ok(keys) => assert!(!keys.is_empty()),
        Err(error) => assert!(!error.to_string().contains(&DIGITS[..16]), "an error quotes a key"),
    }
}

/// Whatever an error quotes, it is printed as one line and without a key.
fn message(text: &str) {
    let printed = Failure::Usage(text.into()).to_string();
    assert!(!printed.contains(char::is_control) && !printed.contains(&format!("key-1-{DIGITS}")));
}

fn thundernetes(script: &mut Script<'_>) {
    let raw = script.flag();
    let [endpoint, id, ports] = [(); 3].map(|()| String::from_utf8_lossy(script.bytes()));
    let fields = format!(r#""heartbeatEndpoint":"{endpoint}","sessionHostId":"{id}""#);
    let text = if raw { ports.into() } else { format!(r#"{{{fields},"gamePorts":{{{ports}}}}}"#) };
    assert_ne!(thundernetes_port(&text), Ok(Some(0)));
}

fn machine(script: &mut Script<'_>) {
    saved(Path::new(TOPOLOGY).join("thread_siblings_list"), script.bytes());
    saved("sys/fs/cgroup/cpu.max", script.bytes());
    // Without dots and slashes it names no file outside the root.
    let groups: Vec<_> = script.0.iter().copied().filter(|byte| !b"./".contains(byte)).collect();
    saved("proc/self/cgroup", &groups);
    let machine = Machine::read(&ROOT, &[0, 1]);
    assert!(machine.cpus() == [0, 1] && (1..=2).contains(&machine.budget()));
}

/// A message is read only at its own size, and with its checksum right.
fn arena_message(script: &mut Script<'_>) {
    let size = script.pick(&[arena::Input::SIZE, arena::Snapshot::SIZE, payload::CHECKSUM]);
    let (sealed, mut bytes) = (script.flag(), script.0.to_vec());
    if sealed {
        bytes.resize(size, 0);
        payload::seal(&mut bytes);
    }
    let read = [arena::Input::read(&bytes).is_some(), arena::Snapshot::read(&bytes).is_some()];
    let fits = [arena::Input::SIZE, arena::Snapshot::SIZE].map(|size| bytes.len() == size);
    assert!(read == fits || (!sealed && read == [false; 2]));
}
