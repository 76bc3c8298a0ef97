//! What a careless caller meets. `.ci/clients` runs whole sessions, from C and from C#.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use drumfire::rooms::Dismissal;
use drumfire::{Channel, Pass, Refusal, TicketKey};

use crate::channels::*;
use crate::client::*;
use crate::config::*;
use crate::log::*;
use crate::ping::*;
use crate::reason::*;
use crate::relay::*;
use crate::room::*;
use crate::room_commands::*;
use crate::server::*;
use crate::server_flow::*;
use crate::server_slots::*;
use crate::status::DrumfireStatus::{self, *};
use crate::status::*;
use crate::text::c_text;
use crate::ticket::*;

fn read(text: &[c_char]) -> String {
    let bytes: Vec<u8> = text.iter().map(|byte| byte.to_ne_bytes()[0]).collect();
    CStr::from_bytes_until_nul(&bytes).unwrap().to_str().unwrap().into()
}

fn last_error() -> String {
    // SAFETY: the message is copied before another call can replace it.
    unsafe { CStr::from_ptr(drumfire_last_error()) }.to_str().unwrap().into()
}

#[track_caller]
fn fails(status: DrumfireStatus, expected: DrumfireStatus, words: &str) {
    assert_eq!(status, expected, "{}", last_error());
    assert!(last_error().contains(words), "{}", last_error());
}

fn make<T>(new: impl FnOnce(Option<&mut MaybeUninit<*mut T>>) -> DrumfireStatus) -> Box<T> {
    let mut handle = MaybeUninit::uninit();
    assert_eq!(new(Some(&mut handle)), Ok, "{}", last_error());
    // SAFETY: a call that works hands over a box.
    unsafe { Box::from_raw(handle.assume_init()) }
}

fn out<T>() -> MaybeUninit<T> {
    MaybeUninit::uninit()
}

/// A server on loopback, and its address.
fn server() -> (Box<DrumfireServer>, CString) {
    let mut info = out();
    // SAFETY: the text is a literal, and `info` is read only once it has been filled in.
    unsafe {
        let server = make(|handle| drumfire_server_bind(c"127.0.0.1:0".as_ptr(), None, handle));
        assert_eq!(drumfire_server_info(Some(&server), Some(&mut info)), Ok);
        (server, CString::new(format!("127.0.0.1:{}", info.assume_init().port)).unwrap())
    }
}

#[test]
fn every_call_refuses_a_null_handle() {
    let text = c"text".as_ptr();
    // SAFETY: every pointer is null or a literal.
    let statuses = unsafe {
        [
            drumfire_config_new(None),
            drumfire_config_set(None, text, text),
            drumfire_config_set_channel(None, 5, 0, 0, 0, 0, 0),
            drumfire_config_set_join_data(None, null(), 0),
            drumfire_config_set_pass(None, text),
            drumfire_config_set_pinned_key(None, text),
            drumfire_config_set_server_key(None, text),
            drumfire_config_add_ticket_key(None, text),
            drumfire_config_enable_vetting(None),
            drumfire_client_connect(text, None, None, None),
            drumfire_client_poll(None, 0, Some(&mut out()), Some(&mut out())),
            drumfire_client_send(None, 0, 0, 0, null(), 0),
            drumfire_client_flush(None),
            drumfire_client_close(None, 0, text),
            drumfire_client_silence(None, Some(&mut out())),
            drumfire_client_path(None, Some(&mut out())),
            drumfire_client_link(None, 0, Some(&mut out())),
            drumfire_room_join(text, None, text, 0, null(), 0, None, None),
            drumfire_room_poll(None, 0, Some(&mut out()), Some(&mut out())),
            drumfire_room_send(None, 0, 0, 0, null(), 0),
            drumfire_room_flush(None),
            drumfire_room_leave(None),
            drumfire_room_info(None, Some(&mut out())),
            drumfire_room_silence(None, Some(&mut out())),
            drumfire_room_path(None, Some(&mut out())),
            drumfire_room_link(None, 0, Some(&mut out())),
            drumfire_server_bind(text, None, None),
            drumfire_server_info(None, Some(&mut out())),
            drumfire_server_poll(None, 0, Some(&mut out()), Some(&mut out())),
            drumfire_server_send(None, 1, 0, 0, 0, null(), 0),
            drumfire_server_send_many(None, null(), 0, 0, 0, 0, null(), 0, None, None),
            drumfire_server_broadcast(None, 0, 0, 0, null(), 0, None, None),
            drumfire_server_flush(None),
            drumfire_server_accept(None, 1),
            drumfire_server_set_account(None, 1, 1),
            drumfire_server_reject(None, 1, 0, text),
            drumfire_server_close(None, 1, 0, text),
            drumfire_server_drain(None),
            drumfire_server_silence(None, 1, Some(&mut out())),
            drumfire_server_path(None, 1, Some(&mut out())),
            drumfire_server_link(None, 1, 0, Some(&mut out())),
            drumfire_server_stat(None, text, Some(&mut out())),
            drumfire_ticket_mint(null(), 0, null(), 0, null(), null(), 0, None),
            drumfire_config_load(None, null(), 0),
            drumfire_client_begin_connect(text, None, None),
            drumfire_client_abort(None, 0, text),
            drumfire_client_ticks(None, 60, Some(&mut out()), Some(&mut out())),
            drumfire_client_sendable(None, 0, 0, Some(&mut out())),
            drumfire_client_cancel(None, 0),
            drumfire_client_progress(None, 0, Some(&mut out()), Some(&mut out())),
            drumfire_server_sendable(None, 1, 0, 0, Some(&mut out())),
            drumfire_server_cancel(None, 1, 0),
            drumfire_server_progress(None, 1, 0, Some(&mut out()), Some(&mut out())),
            drumfire_server_host(None, 0, None),
            drumfire_server_is_over(None, Some(&mut out())),
            drumfire_server_metrics_port(None, Some(&mut out())),
            drumfire_server_time(None, Some(&mut out())),
            drumfire_server_limit_met(None, Some(&mut out())),
            drumfire_server_pause(None, 1),
            drumfire_server_resume(None, 1),
            drumfire_server_abort(None, 1, 0, text),
            drumfire_server_stop_receiving(None),
            drumfire_server_shutdown(None),
            drumfire_log_read(None),
            drumfire_room_begin_join(text, None, text, 0, null(), 0, None),
            drumfire_room_set(None, 0, text, 0, null(), 0, 0, None),
            drumfire_room_remove(None, 0, text, 0, 0, None),
            drumfire_room_get(None, 0, text, 0, None),
            drumfire_room_list(None, null(), 0, false, 0, 0, None),
            drumfire_room_command(None, 0, 0, None),
            drumfire_room_send_host(None, 0, 0, null(), 0),
            drumfire_room_send_group(None, 0, 0, 0, null(), 0),
            drumfire_room_send_many(None, null(), 0, 0, 0, null(), 0),
            drumfire_room_standing(None, None),
            drumfire_relay_bind(text, None, None, null_mut(), None),
            drumfire_room_set_listed_property(None, text, null(), 0, None),
            drumfire_room_remove_listed_property(None, text, None),
            drumfire_room_is_listed(None, Some(&mut out())),
            drumfire_server_keep_slot(None, 1),
            drumfire_server_accept_into(None, 1, 1),
            drumfire_server_release_slot(None, 1),
            drumfire_relay_host(None, 0, None, null_mut(), None),
            drumfire_relay_is_over(None, Some(&mut out())),
            drumfire_relay_metrics_port(None, Some(&mut out())),
            drumfire_relay_step(None, 0),
            drumfire_relay_info(None, None),
            drumfire_relay_announce(None, text),
            drumfire_room_enter(text, None, None, None, None),
            drumfire_room_begin_enter(text, None, None, None),
            drumfire_room_detail(None, null(), None),
            drumfire_ping(null(), 1, null_mut()),
        ]
    };
    assert_eq!(statuses, statuses.map(|_| InvalidArgument));
    let header = include_str!("../include/drumfire.h");
    // drumfire_log_start needs no pointer.
    assert_eq!(statuses.len() + 1, header.matches("\nDrumfireStatus drumfire_").count());
    drumfire_config_free(None);
    drumfire_client_free(None);
    drumfire_room_free(None);
    drumfire_server_free(None);
}

#[test]
fn a_bad_setting_is_named_and_leaves_the_config_as_it_was() {
    let config = make(|handle| drumfire_config_new(handle));
    let config = Some(&*config);
    // SAFETY: every pointer is null or a literal.
    unsafe {
        let set =
            |key: &CStr, value: &CStr| drumfire_config_set(config, key.as_ptr(), value.as_ptr());
        assert_eq!(set(c"game.id", c"kept"), Ok);
        assert_eq!(set(c"web.listen", c"off"), Ok);
        fails(set(c"game.name", c"x"), BadSetting, "game.name: no such setting");
        fails(set(c"game.version", c"-1"), BadSetting, "game.version: must be");
        fails(set(c"game.id", c"\xff"), InvalidArgument, "value is not UTF-8");
        fails(drumfire_config_set(config, null(), null()), InvalidArgument, "key is null");
        fails(drumfire_config_set_pass(config, c"x".as_ptr()), InvalidArgument, "not a ticket");
    }
    for (channel, delivery, priority, weight, budget, fault) in [
        (69, 0, 0, 0, 0, "channel 69"),
        (256 + 5, 0, 0, 0, 0, "channel 261"),
        (5, 5, 0, 0, 0, "delivery 5"),
        (5, 0, -129, 0, 0, "priority -129"),
        (5, 0, 0, 256, 0, "weight 256"),
        (5, 0, 0, 0, (512 << 20) + 1, "budget 536870913"),
    ] {
        let status =
            drumfire_config_set_channel(config, channel, delivery, priority, weight, budget, 0);
        fails(status, InvalidArgument, fault);
    }
    assert_eq!(copy(config).unwrap().get("game.id").unwrap().trim_matches('"'), "kept");
}

#[test]
fn a_bad_send_is_refused_with_its_cause() {
    let (server, address) = server();
    let large = vec![0; 2 << 20];
    // SAFETY: every pointer is null, or has the size given with it unless that size is impossible.
    unsafe {
        let client = make(|handle| drumfire_client_connect(address.as_ptr(), None, handle, None));
        let send =
            |channel, data, size| drumfire_client_send(Some(&client), channel, 0, 0, data, size);
        assert_eq!(send(3, null(), 0), Ok);
        fails(send(3, null(), 1), InvalidArgument, "data is null");
        fails(send(3, large.as_ptr(), usize::MAX), InvalidArgument, "impossible size");
        fails(send(5, null(), 0), InvalidArgument, "channel 5 is not defined");
        fails(send(127, null(), 0), InvalidArgument, "channel 127 is out of range");
        fails(send(3, large.as_ptr(), large.len()), TooLarge, "over the limit");
        let mut sends = (0..10).map(|_| send(3, large.as_ptr(), 1 << 20));
        fails(sends.find(|status| *status != Ok).unwrap(), Full, "full");

        let server = Some(&*server);
        for nobody in [0, 1, 1 << 22, u64::MAX] {
            fails(drumfire_server_send(server, nobody, 0, 0, 0, null(), 0), NotConnected, "not");
            fails(drumfire_server_silence(server, nobody, Some(&mut out())), NotConnected, "not");
            fails(drumfire_server_path(server, nobody, Some(&mut out())), NotConnected, "not");
            fails(drumfire_server_link(server, nobody, 0, Some(&mut out())), NotConnected, "not");
            assert_eq!(
                drumfire_server_send_many(server, &nobody, 1, 0, 0, 0, null(), 0, None, None),
                Ok
            );
            assert_eq!(drumfire_server_accept(server, nobody), Ok);
            assert_eq!(drumfire_server_close(server, nobody, 0, c"".as_ptr()), Ok);
        }
        let half = drumfire_server_broadcast(server, 0, 0, 0, null(), 0, Some(&mut out()), None);
        fails(half, InvalidArgument, "count is null");
    }
}

#[test]
fn a_failure_leaves_a_null_handle_and_an_empty_array() {
    let (server, address) = server();
    assert_eq!(drumfire_server_drain(Some(&server)), Ok);
    let (mut second, mut client, mut why) = (out(), out(), out());
    let mut count = MaybeUninit::new(7);
    // SAFETY: the text is valid, and each result is read only after a call that must fill it in.
    unsafe {
        fails(
            drumfire_server_bind(address.as_ptr(), None, Some(&mut second)),
            CannotBind,
            "listen",
        );
        let mut connect = |to: &CStr| {
            drumfire_client_connect(to.as_ptr(), None, Some(&mut client), Some(&mut why))
        };
        fails(connect(c"127.0.0.1"), Unresolved, "cannot resolve");
        fails(connect(&address), CannotConnect, "draining");
        assert!(second.assume_init().is_null() && client.assume_init().is_null());
        let why = why.assume_init();
        assert_eq!(
            (why.cause, why.code),
            (DrumfireCause::Refused, DrumfireRefusal::Draining as u32)
        );
        fails(
            drumfire_server_poll(Some(&server), 0, None, Some(&mut count)),
            InvalidArgument,
            "events",
        );
        assert_eq!(count.assume_init(), 0);
    }
}

#[test]
fn a_panic_becomes_a_status_and_retires_the_handle() {
    let state = Mutex::new(0);
    let status = call(|| lock(&state).map(|held| panic!("out of {}", *held)));
    fails(status, Internal, "a bug in drumfire: out of 0");
    fails(call(|| lock(&state).map(drop)), Internal, "an earlier call");
}

#[test]
fn each_thread_has_its_own_last_error() {
    drumfire_client_flush(None);
    let other = std::thread::spawn(|| (last_error(), drumfire_room_flush(None)));
    assert_eq!(other.join().unwrap(), (String::new(), InvalidArgument));
    assert_eq!(last_error(), "client is null");
}

#[test]
fn text_is_cut_between_characters_and_cannot_end_early() {
    assert_eq!(read(&c_text::<5>("aéé")), "aé");
    assert_eq!(read(&c_text::<6>("aéé")), "aéé");
    assert_eq!(read(&c_text::<8>("a\0b")), "a\u{fffd}b");
}

#[test]
fn the_largest_ticket_fits_its_pass() {
    let [key, name] =
        [TicketKey::generate().reveal(), "n".repeat(63)].map(|text| CString::new(text).unwrap());
    let (key, name, data, mut pass) = (key.as_ptr(), name.as_ptr(), [0; 128].as_ptr(), out());
    // SAFETY: the text and data are valid, and the pass is read only once it has been filled in.
    let text = unsafe {
        let mut mint =
            |size| drumfire_ticket_mint(key, 1, name, 60, name, data, size, Some(&mut pass));
        fails(mint(128), InvalidArgument, "at most 127 bytes");
        assert_eq!(mint(127), Ok);
        read(&pass.assume_init().text)
    };
    assert_eq!(text.parse::<Pass>().unwrap().reveal(), text);
    assert_eq!(text.len(), "drumfire-ticket-1-".len() + 2 * (32 + 337));
}

#[test]
fn the_header_s_numbers_are_the_engine_s() {
    macro_rules! agree {
        ($ours:ident, $theirs:ident: $($name:ident)*) => {
            $(assert_eq!($ours::$name as u32, $theirs::$name as u32, stringify!($name));)*
        };
    }
    agree!(DrumfireRefusal, Refusal: Other Full Draining Busy WireVersion Game GameVersion Channels
        TicketRequired TicketInvalid TicketExpired TicketUsed TicketAudience);
    agree!(DrumfireDismissal, Dismissal: BadRequest WrongRoom RoomFull TooManyRooms TooSlow
        BadMessage TooLarge Overloaded);
    for (ours, theirs) in [
        (DrumfireChannel::Unreliable, Channel::UNRELIABLE),
        (DrumfireChannel::Sequenced, Channel::SEQUENCED),
        (DrumfireChannel::Reliable, Channel::RELIABLE),
        (DrumfireChannel::Ordered, Channel::ORDERED),
        (DrumfireChannel::Latest, Channel::LATEST),
        (DrumfireChannel::Custom, Channel::custom(0)),
    ] {
        assert_eq!(ours as u8, theirs.id());
    }
}

#[test]
fn every_way_to_start_a_server_reads_the_key_files_and_skips_foreign_arguments() {
    let config = make(|handle| drumfire_config_new(handle));
    let config = Some(&*config);
    let arguments =
        [c"caf\xe9", c"--set=serve.listen=127.0.0.1:0", c"--set=serve.key_file=absent.key"];
    let address = c"127.0.0.1:0".as_ptr();
    // SAFETY: every pointer is null or a literal.
    unsafe {
        assert_eq!(drumfire_config_load(config, arguments.map(CStr::as_ptr).as_ptr(), 3), Ok);
        let starts: [&dyn Fn() -> DrumfireStatus; 4] = [
            &|| drumfire_server_bind(address, config, Some(&mut out())),
            &|| drumfire_server_host(config, 0, Some(&mut out())),
            &|| drumfire_relay_bind(address, config, None, null_mut(), Some(&mut out())),
            &|| drumfire_relay_host(config, 0, None, null_mut(), Some(&mut out())),
        ];
        starts.iter().for_each(|start| fails(start(), BadSetting, "absent.key"));
    }
}

#[test]
fn a_call_on_a_relay_does_not_wait_out_another_threads_step() {
    // SAFETY: every pointer is null or a literal.
    let relay = make(|handle| unsafe {
        drumfire_relay_bind(c"127.0.0.1:0".as_ptr(), None, None, null_mut(), handle)
    });
    let began = std::time::Instant::now();
    std::thread::scope(|scope| {
        let announcer = scope.spawn(|| {
            for _ in 0..100 {
                std::thread::sleep(std::time::Duration::from_millis(1));
                // SAFETY: the text is a literal.
                assert_eq!(unsafe { drumfire_relay_announce(Some(&relay), c"soon".as_ptr()) }, Ok);
            }
        });
        while !announcer.is_finished() {
            assert!(began.elapsed().as_secs() < 60, "the calls are held up");
            assert_eq!(drumfire_relay_step(Some(&relay), 1000), Ok);
        }
    });
}
