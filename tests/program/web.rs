//! `serve --web`.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::process::Command;

use rustix::process::Signal;
use socket2::{Domain, Socket, Type};

use crate::harness::{MAX_WAIT, Running, drumfire, run, serve};
use crate::metrics::{endpoint_of, get};

#[test]
fn serve_says_where_browsers_are_taken_and_follows_the_settings() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("note.txt"), "from the root").unwrap();
    let settings =
        format!("--set web.root={} --set web.origins=http://a.test", root.path().display());
    let (mut server, _) = serve(&format!("--metrics off --web 127.0.0.1:0 {settings}"));
    let mut stream = TcpStream::connect(server.address_after("web on http://")).unwrap();
    let request = b"GET /note.txt HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n";
    stream.write_all(request).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.ends_with("from the root"), "{response}");
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code, Some(0));
}

#[test]
fn wrong_web_and_admin_values_have_status_2_from_config_and_from_serve() {
    let free = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (key, value) in [
        ("web.listen", &*free.to_string()),
        ("web.key_file", "key.pem"),
        ("web.root", "/no/such/folder"),
        ("web.origins", "game.example.com"),
        ("web.trusted_proxies", "0.0.0.0/0"),
        ("admin.socket", "/no/such/folder/admin.sock"),
        ("admin.ban_file", "/no/such/folder/bans.json"),
    ] {
        let settings = format!("--set serve.listen={free} --set web.listen=127.0.0.1:0");
        for command in ["config", "serve --metrics off"] {
            run(&mut drumfire(&format!("{command} {settings} --set {key}={value}")))
                .assert_error(2, &[key]);
        }
    }
}

#[test]
fn stalled_downloads_leave_files_for_newcomers_and_for_the_rest_of_the_process() {
    let root = tempfile::tempdir().unwrap();
    std::fs::File::create(root.path().join("large")).unwrap().set_len(1 << 30).unwrap();
    std::fs::write(root.path().join("small"), "").unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 256 && exec "$@""#, "-", env!("CARGO_BIN_EXE_drumfire")]);
    command.args("serve --listen 127.0.0.1:0 --web 127.0.0.1:0 --metrics 0 --set".split(' '));
    let server = Running::start(command.arg(format!("web.root={}", root.path().display())));
    let gateway = server.address_after("web on http://");
    let stall = |_| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        socket.set_read_timeout(Some(MAX_WAIT)).unwrap();
        socket.connect(&gateway.into()).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.write_all(b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        stream
    };
    let _stalled: Vec<_> = (0..300).map(stall).collect();
    assert_eq!(get(endpoint_of(&server), "/healthz").0, 200);
    assert_eq!(get(gateway, "/small").0, 200);
}
