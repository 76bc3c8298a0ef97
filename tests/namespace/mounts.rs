//! Files as a container gets them.

use std::fs;

use drumfire::admin::{Admin, BanTarget};
use drumfire::{Config, Server};
use drumfire_tests::harness::alone;

use crate::{ip, run};

#[test]
fn a_ban_file_that_is_mounted_by_itself_takes_bans() {
    let unshare = ["unshare", "--map-root-user", "--net", "--mount"];
    alone(&unshare, || {
        ip("link set lo up");
        let folder = tempfile::tempdir().unwrap();
        let [outside, inside] = ["outside", "inside"].map(|name| folder.path().join(name));
        for file in [&outside, &inside] {
            fs::write(file, r#"{"version": 1, "bans": []}"#).unwrap();
        }
        run("mount", &format!("--bind {} {}", outside.display(), inside.display()));
        let mut server = Server::bind("127.0.0.1:0", Config::default()).unwrap();
        let admin = Admin::new(&mut server).with_ban_file(&inside).unwrap();
        // Whatever can be read, a crash could leave. A read that overlaps a write is read again.
        let is_whole = || {
            let text = fs::read(&outside).unwrap();
            serde_json::from_slice::<serde_json::Value>(&text).is_ok()
                || text != fs::read(&outside).unwrap()
        };
        std::thread::scope(|scope| {
            let ban = |length: usize| {
                admin.ban(BanTarget::Account(7), None, &"x".repeat(length % 2 * 200))
            };
            let writer =
                scope.spawn(move || (0..100).try_for_each(|length| ban(length).map(drop)).unwrap());
            while !writer.is_finished() {
                assert!(is_whole());
            }
        });
        admin.ban(BanTarget::Account(8), None, "").unwrap();
        admin.unban(BanTarget::Account(7)).unwrap();
        let file: serde_json::Value = serde_json::from_slice(&fs::read(&outside).unwrap()).unwrap();
        assert_eq!(
            file["bans"],
            serde_json::json!([{"account": 8, "reason": "", "expires": null}])
        );

        fs::remove_file(&outside).unwrap();
        let error = admin.ban(BanTarget::Account(9), None, "").unwrap_err().to_string();
        assert!(error.contains("mount its folder"), "{error}");
        run("umount", &inside.display().to_string());
    });
}
