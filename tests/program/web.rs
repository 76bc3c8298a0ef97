//! `serve --web`.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};

use rustix::process::Signal;

use crate::harness::{drumfire, run, serve};

#[test]
fn serve_says_where_browsers_are_taken_and_follows_the_settings() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("note.txt"), "from the root").unwrap();
    let settings =
        format!("--set web.root={} --set web.origins=http://a.test", root.path().display());
    let (mut server, _) = serve(&format!("--metrics off --web 127.0.0.1:0 {settings}"));
    let mut stream = TcpStream::connect(server.address_after("web on http://")).unwrap();
    stream
        .write_all(b"GET /note.txt HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.ends_with("from the root"), "{response}");
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code, Some(0));
}

#[test]
fn the_games_own_port_and_half_a_certificate_are_errors() {
    let free = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    run(&mut drumfire(&format!("serve --listen {free} --web {free}")))
        .assert_error(1, &["other than the game's"]);
    run(&mut drumfire("serve --listen 127.0.0.1:0 --web 127.0.0.1:0 --set web.key_file=key.pem"))
        .assert_error(1, &["web.certificate_file"]);
}
