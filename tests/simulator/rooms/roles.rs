//! The host's role goes by who is really playing, and comes back to its owner.

use drumfire::Config;
use drumfire::rooms::{Command, Denial, Request};

use super::world::*;

#[test]
fn the_role_leaves_a_game_that_has_stopped_polling_and_returns_with_it() {
    let mut world = World::new("rtt=40ms,loss=10%");
    let [host, second, third] = world.party(&Request::new("den"));
    [host, second].into_iter().for_each(|who| world.players[who].is_frozen = true);
    world.run(20 * SECOND);
    assert_eq!(world.story(third), [""; 0]);
    world.until(|world| world.room(third).host() == Some(world.id(third)));
    world.forget();
    assert_eq!(world.ask(third, Command::HandOver(world.id(second))), Err(Denial::NoSuchMember));
    world.players[second].is_frozen = false;
    world.run(5 * SECOND);
    assert_eq!(world.story(third), [""; 0]);
    world.players[host].is_frozen = false;
    world.run(5 * SECOND);
    assert_eq!(world.story(third), ["host 1"]);
}

#[test]
fn a_host_who_comes_back_has_the_role_again_and_no_stand_in_can_remove_them() {
    let mut world = World::new(LAN);
    let [host, second, third] = world.party(&Request::new("den").with_hold(60 * SECOND));
    world.crash(host);
    world.until(|world| world.room(second).host() == Some(world.id(second)));
    for (stand_in, next) in [(second, third), (third, second)] {
        for removal in [Command::Kick, Command::Ban] {
            assert_eq!(world.ask(stand_in, removal(world.id(host))), Err(Denial::Forbidden));
        }
        world.ask(stand_in, Command::HandOver(world.id(next))).unwrap();
    }
    world.forget();
    let back = world.join(&world.returning(host)).unwrap();
    assert_eq!(world.story(third), ["1 back", "host 1"]);

    // A hand-over is for good.
    world.ask(back, Command::HandOver(world.id(third))).unwrap();
    world.ask(third, Command::Kick(world.id(back))).unwrap();
}

#[test]
fn a_stand_in_inherits_the_role_when_the_hold_runs_out() {
    let mut world = World::new(LAN);
    let [host, second, third] = world.party(&Request::new("den").with_hold(5 * SECOND));
    world.crash(host);
    world.until(|world| world.room(second).members().len() == 2);
    world.crash(second);
    world.until(|world| world.room(third).host() == Some(world.id(third)));
    let back = world.join(&world.returning(second)).unwrap();
    assert_eq!(world.room(back).host(), Some(world.id(back)));
}

#[test]
fn a_host_who_comes_back_to_much_state_has_the_role_once_they_have_loaded_it() {
    let mut world = World::roomy(Config::default());
    let [host, guest] = world.party(&Request::new("den").with_hold(60 * SECOND));
    world.furnish(host, 20);
    world.crash(host);
    world.link = "rtt=40ms,rate=500kbit";
    let request = world.returning(host);
    let back = world.start(&request, Config::default());
    world.run(2 * SECOND);
    assert_eq!((world.room(back).me(), world.room(guest).host()), (None, Some(world.id(guest))));
    world.outcome(back).unwrap();
    world.run(SECOND);
    assert_eq!([guest, back].map(|who| world.room(who).host()), [Some(world.id(host)); 2]);
}
