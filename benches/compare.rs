//! Runs drumfire and its peers on the same workloads. See the README beside this file.

fn main() -> anyhow::Result<std::process::ExitCode> {
    drumfire_benches::compare()
}
