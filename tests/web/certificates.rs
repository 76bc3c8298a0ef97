//! Certificates from files.

use std::path::Path;

use drumfire_tests::browser::{Dial, Transport};
use drumfire_tests::harness::{config, eventually, exchange, serve};
use drumfire_web::{Gateway, WebConfig};

use crate::site::{Site, web_config};

/// Writes a new pair of files, and returns the certificate's hash.
fn issue(chain_file: &Path, key_file: &Path) -> String {
    let issued = rcgen::generate_simple_self_signed(["game.test".to_owned()]).unwrap();
    let pem = |label, der: &[u8]| {
        let text = data_encoding::BASE64.encode(der);
        format!("-----BEGIN {label}-----\n{text}\n-----END {label}-----\n")
    };
    std::fs::write(chain_file, pem("CERTIFICATE", issued.cert.der())).unwrap();
    std::fs::write(key_file, pem("PRIVATE KEY", &issued.signing_key.serialize_der())).unwrap();
    Dial::hash(issued.cert.der())
}

#[test]
fn new_files_take_effect_once_they_match_and_those_who_are_playing_go_on() {
    let directory = tempfile::tempdir().unwrap();
    let [chain, key, new_key] = ["chain", "key", "new"].map(|it| directory.path().join(it));
    let pinned = Some(issue(&chain, &key));
    let mut site = Site::start(web_config().with_certificate(&chain, &key));
    site.pinned = pinned;
    assert_eq!(site.description()["certificate_hashes"], serde_json::json!([]));
    let mut players = Transport::BOTH.map(|transport| site.join(site.dial(transport)));

    let renewed = issue(&chain, &new_key);
    std::thread::sleep(std::time::Duration::from_millis(2500));
    let old = Transport::BOTH.map(|transport| site.dial(transport));
    assert!(old.iter().all(|dial| site.wait(dial.open()).is_ok()));

    std::fs::rename(new_key, key).unwrap();
    eventually("the old one is gone", || old.iter().all(|dial| site.wait(dial.open()).is_err()));
    site.pinned = Some(renewed);
    let _new = Transport::BOTH.map(|transport| site.join(site.dial(transport)));
    players.iter_mut().for_each(|it| exchange(&mut site.server, it.id, &mut it.client));
}

#[test]
fn a_name_in_the_certificate_is_the_gateways_own() {
    let directory = tempfile::tempdir().unwrap();
    let [chain, key] = ["chain", "key"].map(|it| directory.path().join(it));
    let pinned = Some(issue(&chain, &key));
    let mut site = Site::start(web_config().with_certificate(&chain, &key));
    site.pinned = pinned;
    for transport in Transport::BOTH {
        let opens = |host: &str| {
            let (origin, host) = (Some(format!("https://{host}")), host.to_owned());
            let dial = Dial { origin, host, ..site.dial(transport) };
            site.wait(dial.open()).is_ok()
        };
        assert!(opens("game.test") && opens("game.test:8443") && !opens("rebound.test"));
    }
}

#[test]
fn files_that_were_saved_on_windows_read_the_same() {
    let directory = tempfile::tempdir().unwrap();
    let [chain, key] = ["chain", "key"].map(|it| directory.path().join(it));
    let encodings: [fn(String) -> Vec<u8>; 2] =
        [String::into_bytes, |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        issue(&chain, &key);
        for file in [&chain, &key] {
            let text = std::fs::read_to_string(file).unwrap().replace('\n', "\r\n");
            std::fs::write(file, encode(format!("\u{feff}{text}"))).unwrap();
        }
        let web = WebConfig::default().with_certificate(&chain, &key);
        Gateway::start(&serve(&config("auto")), "127.0.0.1:0", web).unwrap();
    }
}

#[test]
fn files_that_are_swapped_or_do_not_match_are_named_and_never_quoted() {
    let (server, directory) = (serve(&config("auto")), tempfile::tempdir().unwrap());
    let [chain, key, other] = ["chain", "key", "other"].map(|it| directory.path().join(it));
    issue(&chain, &other);
    issue(&chain, &key);
    for (chain, key, words) in [
        (&key, &chain, "is not a certificate chain in PEM"),
        (&chain, &chain, "is not an unencrypted private key in PEM"),
        (&chain, &other, "is not the certificate's key"),
    ] {
        let web = WebConfig::default().with_certificate(chain, key);
        let error = Gateway::start(&server, "127.0.0.1:0", web).unwrap_err().to_string();
        assert!(error.ends_with(words) && !error.contains("BEGIN"), "{error}");
    }
}
