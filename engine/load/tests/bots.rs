//! A game's own bots, against an echo in this process.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use clap::Parser;
use drumfire::settings::Settings;
use drumfire::{Channel, Config, Event, Server};
use drumfire_load::command::Load;
use drumfire_load::{Bot, Error, Scenario, Traffic, Turn};

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    load: Load,
}

struct Played {
    verdict: Result<(), Error>,
    page: String,
    join_data: Vec<Vec<u8>>,
}

fn play(scenario: Scenario, args: &str) -> Played {
    let mut server = Server::bind("127.0.0.1:0", Config::default()).unwrap();
    let (address, is_over) = (server.local_addr(), &AtomicBool::new(false));
    let folder = tempfile::TempDir::new().unwrap();
    let page = folder.path().join("page.html");
    let args = format!("load {address} --report {} {args}", page.display());
    let load = Cli::parse_from(args.split_whitespace()).load;
    let mut settings = Settings::default();
    settings.set("connection.connect_timeout", "60s", "the test").unwrap();
    thread::scope(|scope| {
        let echo = scope.spawn(move || {
            let mut join_data = Vec::new();
            while !is_over.load(Relaxed) {
                for event in &server.wait(Duration::from_millis(10)).unwrap() {
                    match event {
                        Event::Connected { join, .. } => join_data.push(join.data().to_vec()),
                        Event::Message { player, channel, data, .. } => {
                            let _ = server.send(player, channel, data);
                        }
                        _ => {}
                    }
                }
                server.flush();
            }
            join_data
        });
        let verdict = load.run(&scenario, settings);
        is_over.store(true, Relaxed);
        let page = std::fs::read_to_string(&page).unwrap_or_default();
        Played { verdict, page, join_data: echo.join().unwrap() }
    })
}

/// Has a message echoed each tick, and does one more thing.
struct Echoer<F> {
    account: u64,
    also: F,
}

impl<F: Fn(u64, &mut Turn<'_>)> Bot for Echoer<F> {
    fn join(&mut self, config: Config) -> Result<Config, drumfire::Error> {
        Ok(config.with_join_data(&[self.account as u8]))
    }

    fn tick(&mut self, turn: &mut Turn<'_>) {
        turn.expect(Traffic::Reliable, 1);
        turn.send(Channel::ORDERED, b"ping").unwrap();
        (self.also)(self.account, turn);
    }

    fn event(&mut self, event: Event<'_>, turn: &mut Turn<'_>) {
        if let Event::Message { .. } = event {
            turn.delivered(Traffic::Reliable, 1);
        }
    }
}

fn echoers(
    name: &str,
    also: impl Fn(u64, &mut Turn<'_>) + Clone + Send + Sync + 'static,
) -> Scenario {
    let new_bot =
        move |role: drumfire_load::Role| Echoer { account: role.account, also: also.clone() };
    Scenario::new(name, new_bot).with_players(4).with_tick_rate(20)
}

#[test]
fn bots_bring_their_join_data_and_their_own_figures_add_up_over_threads() {
    let scenario = echoers("own", |_, turn| {
        turn.count("points", 3);
        turn.time("thinking", Duration::from_millis(2));
        turn.check("all is well", true);
    });
    let mut played = play(scenario, "--seconds 0.5 --threads 2");
    played.verdict.unwrap();
    played.join_data.sort();
    assert_eq!(played.join_data, [[0], [1], [2], [3]]);
    for row in
        ["points</td><td>120<", "thinking</td><td>p50 2.00", "well</td><td>40 passed", "(40 of 40)"]
    {
        assert!(played.page.contains(row), "no {row:?}: {}", played.page);
    }
}

#[test]
fn a_failed_check_fails_the_run_and_names_from_a_bot_stay_text() {
    const NAME: &str = "<script>\u{1b}[2J&";
    let scenario = echoers(NAME, |account, turn| {
        turn.count(NAME, 1);
        turn.time(NAME, Duration::from_millis(1));
        turn.check(NAME, account > 0 || turn.tick() > 1);
    });
    let Played { verdict, page, .. } = play(scenario, "--seconds 0.5");
    let error = verdict.unwrap_err().to_string();
    assert_eq!(error, "the check \"<script>\\u{1b}[2J&\" failed 2 times");
    assert!(page.contains("<td>&lt;script&gt;\\u{1b}[2J&amp;</td>"), "{page}");
    assert!(!page.contains("<script") && !page.contains('\u{1b}'), "{page}");
}

#[test]
fn a_check_can_demand_a_share() {
    let verdict = |least| {
        let scenario = echoers("share", move |account, turn| {
            turn.check_share("on time", account > 0, least);
        });
        play(scenario, "--seconds 0.5").verdict
    };
    verdict(0.7).unwrap();
    let error = verdict(0.8).unwrap_err().to_string();
    assert!(error.contains("on time") && error.contains("75"), "{error}");
}

#[test]
fn a_bot_that_panics_is_the_generators_fault() {
    let scenario =
        echoers("panic", |account, turn| assert!(account != 2 || turn.tick() < 3, "<oops>"));
    for more in ["", "--ramp"] {
        let played = play(scenario.clone(), &format!("--seconds 600 --threads 2 {more}"));
        assert_eq!(
            played.verdict.unwrap_err().to_string(),
            "the generator failed, not the server: the bot of player 2 panicked: <oops>"
        );
        assert!(!played.page.contains("<oops>"));
    }
}

#[test]
fn a_bot_that_panics_as_it_is_made_is_the_generators_fault_too() {
    let scenario = Scenario::new("unmade", |_| -> Echoer<fn(u64, &mut Turn<'_>)> { panic!("no") });
    let error = play(scenario, "--players 1").verdict.unwrap_err().to_string();
    assert!(error.ends_with("not the server: the bot of player 0 panicked: no"), "{error}");
}

#[test]
fn a_bot_that_never_returns_is_the_generators_fault_and_the_run_still_ends() {
    let lock = Arc::new(Mutex::new(()));
    let (_held, wanted) = (lock.lock().unwrap(), lock.clone());
    let scenario = echoers("stall", move |account, turn| {
        if account == 1 && turn.tick() == 3 {
            drop(wanted.lock());
        }
    });
    let Played { verdict, page, .. } = play(scenario, "--seconds 600 --threads 2");
    let error = verdict.unwrap_err().to_string();
    assert!(error.starts_with("the generator failed, not the server: the bot of player 1 stalled"));
    assert!(page.contains("say nothing of the server") && !error.contains("lost"), "{page}");
}

#[test]
fn a_bot_that_leaves_is_replaced_by_one_with_a_new_account_and_is_owed_nothing() {
    let scenario = echoers("leave", |account, turn| {
        if account < 4 {
            turn.leave();
        }
    });
    let mut played = play(scenario, "--seconds 3");
    played.verdict.unwrap();
    played.join_data.sort();
    assert_eq!(played.join_data.concat(), [0, 1, 2, 3, 4, 5, 6, 7]);
}
