//! The `drumfire` program.

fn main() {}
