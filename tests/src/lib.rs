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
    admin: "../../docs/operate/admin.md",
    bots: "../../docs/guide/bots.md",
    channels: "../../docs/guide/channels.md",
    first_game: "../../docs/guide/first-game.md",
    hosting: "../../docs/operate/hosting.md",
    metrics: "../../docs/reference/metrics.md",
    rooms: "../../docs/guide/rooms.md",
    testing_a_game: "../../docs/guide/testing-a-game.md",
    settings: "../../docs/reference/settings.md",
    relay: "../../docs/operate/relay.md",
    tickets: "../../docs/guide/tickets.md",
    web: "../../docs/operate/web.md",
}
