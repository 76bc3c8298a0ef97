//! Lists the files that `cargo web-client` has left in `page/built`, if any, for `serve` to build in.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // The parent, since Cargo would take a missing folder for a changed one on every build.
    println!("cargo::rerun-if-changed=page");
    let mut paths = Vec::new();
    list(Path::new("page/built"), "", &mut paths)?;
    paths.sort();
    let folder = r#"env!("CARGO_MANIFEST_DIR"), "/page/built/""#;
    let entry = |path| format!("({path:?}, include_bytes!(concat!({folder}, {path:?}))),\n");
    let entries: String = paths.iter().map(entry).collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    fs::write(out.join("page.rs"), format!("&[\n{entries}]\n"))
}

fn list(folder: &Path, prefix: &str, paths: &mut Vec<String>) -> io::Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
        match entry.path().is_dir() {
            true => list(&entry.path(), &format!("{path}/"), paths)?,
            false => paths.push(path),
        }
    }
    Ok(())
}
