//! What the test suites and the figures share. It also makes each Rust block of the manual a
//! documentation test.
#![allow(missing_docs, reason = "the tests show how each helper is used")]

pub mod browser;
pub mod harness;
pub mod scenarios;

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!($path)]
            mod $name {}
        )*
    };
}

pages! {
    readme: "../../README.md",
    admin: "../../docs/admin.md",
    bots: "../../docs/bots.md",
    channels: "../../docs/channels.md",
    first_game: "../../docs/first-game.md",
    hosting: "../../docs/hosting.md",
    metrics: "../../docs/metrics.md",
    rooms: "../../docs/rooms.md",
    testing_a_game: "../../docs/testing-a-game.md",
    settings: "../../docs/settings.md",
    relay: "../../docs/relay.md",
    tickets: "../../docs/tickets.md",
    web: "../../docs/web.md",
}
