//! A gateway behind a reverse proxy, or on a port that is published under another number.

use std::time::Duration;

use drumfire_tests::browser::Dial;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::site::{Site, web_config};

fn forwarded(site: &Site, from: [u8; 4], addresses: &str) -> Dial {
    Dial { from: from.into(), forwarded_for: Some(addresses.into()), ..site.dial_tcp() }
}

#[test]
fn only_a_trusted_proxy_is_believed_and_only_in_what_it_wrote() {
    let mut site = Site::start(web_config().with_trusted_proxy("127.0.0.2"));
    let players = [2, 3]
        .map(|last| site.join(forwarded(&site, [127, 0, 0, last], "198.51.100.1, 192.0.2.7")));
    let mut address = |player| site.server.sender().address(player).unwrap().ip().to_string();
    assert_eq!(players.each_ref().map(|it| address(it.id)), ["192.0.2.7", "127.0.0.3"]);
}

#[test]
fn the_limit_for_an_address_falls_on_the_player_and_not_on_the_proxy() {
    let web = web_config().with_trusted_proxy("127.0.0.2").with_connections_per_address(2);
    let site = Site::start(web);
    let open = |client: &str| site.wait(forwarded(&site, [127, 0, 0, 2], client).open());
    let _many: Vec<_> = (1..=100).map(|last| open(&format!("192.0.2.{last}")).unwrap()).collect();
    let _second = open("192.0.2.1").unwrap();
    assert!(open("192.0.2.1").is_err_and(|error| error.to_string().contains("429")));
}

#[test]
fn a_proxys_idle_connection_outlasts_the_time_that_others_get() {
    let web = web_config().with_handshake_timeout(Duration::from_secs(1));
    let site = Site::start(web.with_trusted_proxy("127.0.0.2").with_file("a", "body"));
    site.wait(async {
        let mut stream = forwarded(&site, [127, 0, 0, 2], "").tcp().await.unwrap();
        for _ in 0..2 {
            tokio::time::sleep(Duration::from_millis(1500)).await;
            stream.write_all(b"GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
            let mut response = Vec::new();
            while !response.ends_with(b"body") {
                response.push(stream.read_u8().await.unwrap());
            }
        }
    });
}

#[test]
fn pages_are_told_the_port_that_they_used_or_a_stated_one_or_none() {
    let told = |web, headers: &str| {
        let request = format!("GET /drumfire.json HTTP/1.1\r\nHost: 192.0.2.1:31000\r\n{headers}");
        let description: Value =
            serde_json::from_str(&Site::start(web).ask(&request).body).unwrap();
        description["webtransport_port"].clone()
    };
    assert_eq!(told(web_config(), ""), 31000);
    assert_eq!(told(web_config().with_webtransport_port(Some(4433)), ""), 4433);
    assert_eq!(told(web_config().with_webtransport_port(None), ""), json!(null));
    assert_eq!(told(web_config(), "X-Forwarded-For: 192.0.2.7\r\n"), json!(null));
}
