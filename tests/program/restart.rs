//! A server that is killed and starts again.

use std::time::Duration;

use drumfire::{Client, Reason};

use crate::harness::{drumfire, listening, wait_for};
use crate::player::end;
use crate::rooms::patient;

#[test]
fn a_client_sees_the_silence_grow_and_is_then_reset_by_the_restarted_server() {
    let folder = tempfile::tempdir().unwrap();
    let key = drumfire::ServerKey::generate().reveal();
    std::fs::write(folder.path().join("server.key"), key).unwrap();
    let serve = |listen: &str| {
        let args = format!("serve --game echo --listen {listen} --set serve.key_file=server.key");
        listening(drumfire(&args).current_dir(&folder))
    };
    let (server, address) = serve("127.0.0.1:0");
    let mut client = Client::connect(address, patient()).unwrap();
    drop(server);
    wait_for("silence", || client.link().unwrap().silence() > Duration::from_millis(300));

    let _restarted = serve(&address.to_string());
    assert_eq!(end(&mut client), Reason::Reset);
}
