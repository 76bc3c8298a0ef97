//! Runs one shard against two. See the README beside this file.

fn main() -> anyhow::Result<()> {
    drumfire_benches::scaling()
}
