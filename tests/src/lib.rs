//! What the test suites and the figures share. It also makes each Rust block of the manual a
//! documentation test.
//!
//! These are faults that users of other game transports have met, each with the filter for `cargo test`
//! that runs its test. `.ci/namespace` runs those with a star.
//!
//! | Fault | Tests |
//! |---|---|
//! | a counter wraps | `delivery::every_mode_keeps_its_guarantee` |
//! | a close overtakes queued data, or waits on a dead peer | `delivery::a_close_` |
//! | a peer sends and closes between two polls | `delivery::all_that_came_before_a_close` |
//! | a refused join looks like a timeout | `hostile::refusals`, `hostile::tickets`, `joining::` |
//! | a client stops polling | `backlog::a_client_that_stops_polling` |
//! | a peer never acknowledges | `backlog::a_peer_that_never_acknowledges` |
//! | a deep queue to a slow player holds up the others | `backlog::a_deep_queue` |
//! | players vanish by the thousand | `departures::players_who_vanish` |
//! | a map download delays snapshots | `congestion::udt_meets_every_target` |
//! | fragments conflict, or are left one piece short | `reassembly::tests::hostile_pieces`, `fragments::players_who_hoard` |
//! | a message is just at a size limit | `fragments::every_size` |
//! | a VPN drops large packets | `refusals::the_default_size`, `refusals::a_narrower_path` |
//! | a player's port or address changes | `roaming::`, `handshakes::a_join_whose_cookie` |
//! | a crashed client rejoins, and its past is replayed | `departures::a_crashed_client` |
//! | a wildcard server replies from the wrong address | `every_reply_comes_from`* |
//! | IPv4 beside IPv6, no IPv6, or a dead first address | `one_port_takes_both`*, `addresses::` |
//! | socket errors come in mid-batch | `errors_in_mid_batch`*, `writer::tests::an_error_in_mid_batch` |
//! | segmentation offload fails after its probe | `writer::tests::a_run_that_the_host_rejects` |
//! | a path narrows after the join | `path_size::a_reliable_message_arrives`, `path_size::snapshots_that_all_vanish` |
//! | one route has a small MTU | `slow_links::a_narrow_route`* |
//! | a send buffer fills, for all or through one slow route | `slow_links::`*, `full_socket::`, `fair_writer::tests` |
//! | a client's socket is taken away, or its path falls silent | `recovery::` |
//! | a player loses IPv6, is behind NAT64, or names an interface | `addresses::`* |
//! | the kernel grants a smaller buffer | `threads::a_buffer_that_the_kernel_cuts_short`, `threads::datagrams_that_meet_a_full_socket` |
//! | the process has few CPUs, gaps in their numbers, or a quota | `threads::confined_to_one_cpu`, `plans::pinning_follows_gaps`, `plans::a_quota` |
//! | an idle server burns CPU | `threads::an_idle_server_sleeps` |
//! | the game's thread blocks | `stalls::` |
//! | jitter is taken for congestion | `congestion::udt_meets_every_target` |
//! | a handshake amplifies, or leaves state | `floods::an_unproven_address`, `floods::an_accept` |
//! | abandoned handshakes keep real joins out | `floods::a_flood_of_handshakes` |
//! | data overtakes the end of the handshake | `delivery::a_join_succeeds` |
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
