//! Files as a container gets them.

use std::fs;

use drumfire::admin::{Admin, BanTarget};
use drumfire::{Config, Server};
use drumfire_tests::harness::alone;

use crate::{ip, run};

#[test]
fn a_ban_file_that_is_mounted_by_itself_takes_bans() {
    let unshare = ["unshare", "--map-root-user", "--net", "--mount"];
    alone("mounts::a_ban_file_that_is_mounted_by_itself_takes_bans", &unshare, || {
        ip("link set lo up");
        let folder = tempfile::tempdir().unwrap();
        let [outside, inside] = ["outside", "inside"].map(|name| folder.path().join(name));
        for file in [&outside, &inside] {
            fs::write(file, r#"{"version": 1, "bans": []}"#).unwrap();
        }
        run("mount", &format!("--bind {} {}", outside.display(), inside.display()));
        let mut server = Server::bind("127.0.0.1:0", Config::default()).unwrap();
        let admin = Admin::new(&mut server).with_ban_file(&inside).unwrap();
        admin.ban(BanTarget::Account(7), None, "a reason that makes the file longer").unwrap();
        admin.ban(BanTarget::Account(8), None, "").unwrap();
        admin.unban(BanTarget::Account(7)).unwrap();
        let file: serde_json::Value = serde_json::from_slice(&fs::read(outside).unwrap()).unwrap();
        assert_eq!(
            file["bans"],
            serde_json::json!([{"account": 8, "reason": "", "expires": null}])
        );
        run("umount", &inside.display().to_string());
    });
}
