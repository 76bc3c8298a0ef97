//! The host's role goes by who is really playing, and comes back to its owner.

use drumfire::rooms::{Command, Denial, Request};

use super::world::*;

#[test]
fn the_role_leaves_a_game_that_has_stopped_polling_and_returns_with_it() {
    let mut world = World::new("rtt=40ms,loss=10%");
    let [host, second, third] = world.party(&Request::new("den"));
    [host, second].into_iter().for_each(|who| world.players[who].is_frozen = true);
    world.run(20 * SECOND);
    assert_eq!(world.story(third), [""; 0]);
    world.until(|it| it.room(third).host() == Some(it.id(third)));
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
    world.until(|it| it.room(second).host() == Some(it.id(second)));
    for (stand_in, next) in [(second, third), (third, second)] {
        for removal in [Command::Kick, Command::Ban] {
            assert_eq!(world.ask(stand_in, removal(world.id(host))), Err(Denial::Forbidden));
        }
        world.ask(stand_in, Command::HandOver(world.id(next))).unwrap();
    }
    world.forget();
    let back = world.join(&Request::returning(world.room(host).secret().unwrap())).unwrap();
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
    world.until(|it| it.room(second).members().len() == 2);
    world.crash(second);
    world.until(|it| it.room(third).host() == Some(it.id(third)));
    let back = world.join(&Request::returning(world.room(second).secret().unwrap())).unwrap();
    assert_eq!(world.room(back).host(), Some(world.id(back)));
}
