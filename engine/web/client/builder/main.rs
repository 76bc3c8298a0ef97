//! `cargo web-client`: compiles the client to WebAssembly, writes its glue into the npm package, and
//! copies the package and the arena page to where the program's next build picks them up.
//!
//! It links wasm-bindgen's generator, so that no tool need be installed in a matching version.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use wasm_bindgen_cli_support::Bindgen;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const TARGET: &str = "wasm32-unknown-unknown";
const NEEDS_CLANG: &str = "ring's C code needs a clang that can compile to WebAssembly. Apple's \
    cannot: set CC_wasm32_unknown_unknown and AR_wasm32_unknown_unknown to LLVM's clang and llvm-ar";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => build_package(),
        ["--example", name] => build_example(name),
        _ => Err("usage: cargo web-client [--example NAME]".into()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn build_package() -> Outcome {
    let (js, arena) = (client_folder().join("js"), client_folder().join("arena"));
    let module = compile(&["--package", "drumfire-js"])?.join("drumfire_js.wasm");
    generate_glue(&module, &js.join("wasm"))?;

    let page = client_folder().join("../../../server-bin/page/built");
    remove(&page)?;
    copy_for_browsers(&arena, &page)?;
    copy_for_browsers(&js, &page.join("client"))?;
    println!("built; now run: cargo run --release -- serve --game arena --web 127.0.0.1:8080");
    Ok(())
}

fn build_example(name: &str) -> Outcome {
    // With the package's features, so that their dependencies are compiled once.
    let examples = compile(&["-p", "drumfire-js", "-p", "drumfire-browser", "--example", name])?;
    let site = target_folder()?.join("sites").join(name);
    generate_glue(&examples.join(format!("examples/{name}.wasm")), &site)?;
    let script = "import init from './drumfire.js'; init();";
    let page = format!("<!doctype html><script type=module>{script}</script>\n");
    fs::write(site.join("index.html"), page)?;
    println!("built; serve it with --set web.root={}", site.display());
    Ok(())
}

fn client_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the builder lies inside the client")
}

/// The one that this program was built in.
fn target_folder() -> Outcome<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(3).ok_or("run this through cargo")?.into())
}

/// Returns the folder of the results.
fn compile(what: &[&str]) -> Outcome<PathBuf> {
    let target = target_folder()?;
    add_target_if_missing()?;
    let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .current_dir(client_folder())
        .args(["build", "--release", "--target", TARGET, "--target-dir"])
        .arg(&target)
        .args(what)
        .status()?;
    if !status.success() {
        return Err(format!("the build failed; {NEEDS_CLANG}").into());
    }
    Ok(target.join(TARGET).join("release"))
}

fn add_target_if_missing() -> Outcome {
    // They may name a sysroot that has it.
    let flags = env::var("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS").unwrap_or_default();
    let libraries = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--print", "target-libdir", "--target", TARGET])
        .args(flags.split_whitespace())
        .output()?;
    if Path::new(String::from_utf8(libraries.stdout)?.trim_end()).is_dir() {
        return Ok(());
    }
    eprintln!("running: rustup target add {TARGET}");
    match Command::new("rustup").args(["target", "add", TARGET]).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err(format!("Rust's target {TARGET} is missing, and rustup could not add it").into()),
    }
}

fn generate_glue(module: &Path, folder: &Path) -> Outcome {
    remove(folder)?;
    let mut generator = Bindgen::new();
    generator.input_path(module).out_name("drumfire").web(true)?.typescript(true);
    generator.omit_default_module_path(false).remove_name_section(true);
    Ok(generator.remove_producers_section(true).generate(folder)?)
}

fn remove(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

fn copy_for_browsers(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, copy) = (entry.path(), to.join(entry.file_name()));
        let extension = source.extension().and_then(|extension| extension.to_str());
        if source.is_dir() {
            copy_for_browsers(&source, &copy)?;
        } else if matches!(extension, Some("html" | "css" | "js" | "svg" | "wasm")) {
            fs::copy(source, copy)?;
        }
    }
    Ok(())
}
