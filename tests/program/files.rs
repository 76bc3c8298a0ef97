//! The files that commands write: each is there whole, or as it was before.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{drumfire, run};

const REPORT: &str = "load --players 1 --seconds 0.1 --report";
const TUNE: &str = "tune --players 1 --seconds 0.5 --out";

/// The program, on a disk that takes so many blocks of 512 bytes in each file.
fn short_of_space(blocks: u32, args: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(format!("ulimit -c 0; ulimit -f {blocks}; exec \"$0\" {args}"));
    command.arg(env!("CARGO_BIN_EXE_drumfire")).env_clear();
    command
}

fn contents(folder: &TempDir) -> BTreeMap<String, String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let read = |it: fs::DirEntry| {
        (it.file_name().into_string().unwrap(), fs::read_to_string(it.path()).unwrap())
    };
    entries.map(read).collect()
}

#[test]
fn a_write_that_runs_out_of_space_leaves_the_folder_as_it_was() {
    for (command, blocks, earlier) in [
        (REPORT, 1, Some("the last report")),
        (REPORT, 0, None),
        (TUNE, 0, None),
        (TUNE, 0, Some("# no room for the backup")),
        (TUNE, 1, Some("# room for the backup alone")),
        ("keygen --out", 0, None),
    ] {
        let folder = TempDir::new().unwrap();
        earlier.iter().for_each(|text| fs::write(folder.path().join("out"), text).unwrap());
        let before = contents(&folder);
        let ended = run(short_of_space(blocks, &format!("{command} out")).current_dir(&folder));
        assert_eq!(contents(&folder), before, "{command}");
        ended.assert_error(1, &["cannot write out"]);
    }
}

#[test]
fn a_replaced_file_keeps_its_mode_and_the_link_that_leads_to_it() {
    let folder = TempDir::new().unwrap();
    let [page, link] = ["page.html", "latest.html"].map(|name| folder.path().join(name));
    fs::write(&page, "the last report").unwrap();
    fs::set_permissions(&page, Permissions::from_mode(0o660)).unwrap();
    symlink("page.html", &link).unwrap();

    run(drumfire(&format!("{REPORT} latest.html")).current_dir(&folder)).success();
    assert!(link.is_symlink() && contents(&folder).len() == 2);
    assert!(contents(&folder)["page.html"].contains("1 of 1 joined"));
    assert_eq!(fs::metadata(page).unwrap().permissions().mode() & 0o777, 0o660);
}

#[test]
fn a_report_may_go_to_a_stream() {
    let ended = run(&mut drumfire(&format!("{REPORT} /dev/stdout")));
    assert!(ended.code == Some(0) && ended.stdout.contains("<svg"), "{ended:#?}");
}
