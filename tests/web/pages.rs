//! What the gateway answers over HTTP, whose pages it lets in, and what it will not start with.

use std::time::Duration;

use drumfire_tests::browser::Dial;
use drumfire_tests::harness::{config, serve};
use drumfire_web::{Gateway, WebConfig};

use crate::site::{Site, each_transport, web_config};

#[test]
fn the_description_has_the_port_the_hashes_and_the_key_and_only_allowed_pages_can_read_it() {
    let site = Site::start(web_config().with_origin("https://game.test"));
    let description = site.description();
    assert_eq!(description["webtransport_port"], site.address.port());
    assert_eq!(description["server_key"], site.server.public_key().to_string());
    assert_eq!(description["certificate_hashes"][1].as_str().unwrap().len(), 64);
    let head = site.get("/drumfire.json", "Origin: https://game.test\r\n").head;
    assert!(head.contains("cache-control: no-store"), "{head}");
    assert!(head.contains("access-control-allow-origin: https://game.test"), "{head}");
    assert!(!site.get("/drumfire.json", "Origin: https://other.test\r\n").head.contains("allow"));
}

#[test]
fn a_session_opens_for_the_own_page_a_listed_one_and_a_program_and_for_no_other() {
    each_transport(|transport| {
        let site = Site::start(web_config().with_origin("https://game.test"));
        let (dial, port) = (site.dial(transport), site.address.port());
        let open = |origin: Option<&str>, host: &str| {
            let (origin, host) = (origin.map(String::from), format!("{host}:{port}"));
            let opened = site.wait(Dial { origin, host, ..dial.clone() }.open());
            opened.map(drop).map_err(|error| error.to_string())
        };
        open(Some(&format!("http://localhost:{port}")), "localhost").unwrap();
        open(Some("https://game.test"), "server.test").unwrap();
        open(None, "server.test").unwrap();
        for (origin, host) in [
            ("https://other.test", "localhost"),
            ("null", "localhost"),
            (&format!("http://rebound.test:{port}"), "rebound.test"),
        ] {
            assert!(open(Some(origin), host).unwrap_err().contains("403"), "{origin}");
        }
        assert_eq!(site.refusals("origin"), 3);
    });
}

#[test]
fn files_come_from_the_root_and_then_from_the_program() {
    let (root, large) = (tempfile::tempdir().unwrap(), "0123456789".repeat(50_000));
    std::fs::create_dir(root.path().join("level 1")).unwrap();
    for (name, text) in [("game.wasm", &*large), ("level 1/index.html", "one"), ("a.js", "disk")] {
        std::fs::write(root.path().join(name), text).unwrap();
    }
    let built_in = web_config().with_file("index.html", "home").with_file("/a.js", "program");
    let site = Site::start(built_in.with_root(root.path()));
    for (path, body) in [("/?x=1", "home"), ("/a.js", "disk"), ("/level%201/", "one")] {
        assert_eq!(site.get(path, "").body, body);
    }
    let wasm = site.get("/game.wasm", "");
    assert!(wasm.body == large && wasm.head.contains("content-type: application/wasm"));
    let tag = wasm.head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    let again = || site.get("/game.wasm", &format!("If-None-Match: {tag}\r\n"));
    assert_eq!(again().status, 304);
    std::fs::write(root.path().join("game.wasm"), "new").unwrap();
    assert_eq!(again().body, "new");
    assert!(site.get("/level%201?x", "").head.contains("location: /level%201/?x"));
    let head = site.ask("HEAD /a.js HTTP/1.1\r\nHost: localhost\r\n");
    assert!(head.body.is_empty() && head.head.contains("content-length: 4"));
    assert_eq!(site.ask("POST / HTTP/1.1\r\nHost: localhost\r\n").status, 405);
    assert_eq!([site.get("/none", "").status, site.get("/drumfire", "").status], [404, 400]);
}

#[cfg(unix)]
#[test]
fn no_path_link_or_rebound_name_reads_what_is_not_meant_to_be_served() {
    let outer = tempfile::tempdir().unwrap();
    let (root, secret) = (outer.path().join("site"), outer.path().join("site-secret"));
    std::fs::create_dir(&root).unwrap();
    for file in [&secret, &root.join(".env"), &root.join("open")] {
        std::fs::write(file, "x").unwrap();
    }
    for (target, link) in [(&*secret, "out"), (outer.path(), "up"), (&root.join("open"), "in")] {
        std::os::unix::fs::symlink(target, root.join(link)).unwrap();
    }
    let site = Site::start(web_config().with_root(&root));
    assert_eq!(site.get("/in", "").status, 200);
    let absolute = format!("/{}", secret.display());
    let paths = ["/../site-secret", "/%2e%2e%2fsite-secret", "/out", "/up/site-secret", "/.env"];
    for path in paths.into_iter().chain([&*absolute, "/up", "/open%00"]) {
        assert_eq!(site.get(path, "").status, 404, "{path}");
    }
    let rebound = site.ask("GET /open HTTP/1.1\r\nHost: rebound.test\r\n");
    assert!(rebound.status == 403 && rebound.body.contains("web.origins"));
}

#[test]
fn a_gateway_that_cannot_work_says_why_and_leaves_the_server_free_for_another() {
    let (server, empty) = (serve(&config("auto")), tempfile::tempdir().unwrap());
    let error = |address: &str, web| Gateway::start(&server, address, web).unwrap_err().to_string();
    let (web, missing) = (WebConfig::default, empty.path().join("missing"));
    assert!(error(&server.local_addr().to_string(), web()).contains("other than the game's"));
    for (web, key) in [
        (web().with_root(&missing), "web.root"),
        (web().with_origin("game.test"), "web.origins"),
        (web().with_certificate(&missing, &missing), "web.certificate_file"),
        (web().with_threads(0), "web.threads"),
        (web().with_handshake_timeout(Duration::MAX), "web.handshake_timeout"),
    ] {
        assert!(error("127.0.0.1:0", web).contains(key), "{key}");
    }
    Gateway::start(&server, "127.0.0.1:0", web()).unwrap();
    assert!(error("127.0.0.1:0", web()).contains("already has a gateway"));
}

#[test]
fn ranges_and_conditions_are_answered_by_the_rfc() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("disk"), "0123456789").unwrap();
    let site = Site::start(web_config().with_root(root.path()).with_file("memory", "0123456789"));
    for path in ["/disk", "/memory"] {
        let head = site.get(path, "").head;
        let tag = head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
        for (headers, status, body) in [
            ("Range: bytes=2-4".into(), 206, "234"),
            ("Range: bytes=7-".into(), 206, "789"),
            ("Range: bytes=-2".into(), 206, "89"),
            ("Range: bytes=-20".into(), 200, "0123456789"),
            ("Range: bytes=8-99".into(), 206, "89"),
            ("Range: bytes=10-".into(), 416, "the file is shorter than that\n"),
            ("Range: bytes=0-1,4-5".into(), 200, "0123456789"),
            (format!("Range: bytes=2-4\r\nIf-Range: {tag}"), 206, "234"),
            ("Range: bytes=2-4\r\nIf-Range: \"old\"".into(), 200, "0123456789"),
            (format!("If-None-Match: \"old\", W/{tag}"), 304, ""),
        ] {
            let response = site.get(path, &format!("{headers}\r\n"));
            assert_eq!((response.status, &*response.body), (status, body), "{path} {headers}");
        }
    }
}
