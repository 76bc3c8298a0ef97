//! Listings as tables and as JSON. Names and profiles come from players, so in neither form can
//! they steer a terminal, break a line or reorder it.

use std::time::{SystemTime, UNIX_EPOCH};

use drumfire::admin::{
    AbsentInfo, Ban, BanTarget, Banned, MemberInfo, PlayerInfo, PlayerRates, RoomInfo, Top,
};
use serde::Serialize;

use crate::failure::printable;

/// A wider cell pushes the rest of its own row aside, and not the whole column.
const MAX_WIDTH: usize = 48;

/// On one line. JSON itself escapes only the first 32 control characters.
pub fn json(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).expect("listings hold only text and numbers");
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match (' '..='~').contains(&c) || printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            true => safe.push(c),
            false => safe += &format!("\\u{:04x}", u32::from(c)),
        }
    }
    safe
}

pub fn players(players: &[PlayerInfo]) -> String {
    let row =
        |player: &PlayerInfo| row_of(player, [player.bytes_received, player.bytes_sent].map(size));
    table(heading(["received", "sent"]), players.iter().map(row))
}

pub fn top(top: &Top) -> String {
    let rate = |bytes| format!("{}/s", size(bytes));
    let row = |rates: &PlayerRates| {
        row_of(&rates.player, [rates.received_per_s, rates.sent_per_s].map(rate))
    };
    let [worst, heaviest] = [&top.worst_links, &top.heaviest_senders]
        .map(|ranking| table(heading(["receiving", "sending"]), ranking.iter().map(row)));
    format!(
        "players {}, receiving {}, sending {}{}{}\n\nWorst links\n{worst}\n\nHeaviest senders\n{heaviest}",
        top.players,
        rate(top.received_per_s),
        rate(top.sent_per_s),
        if top.overloaded { ", overloaded" } else { "" },
        if top.draining { ", draining" } else { "" },
    )
}

fn heading([from, to]: [&str; 2]) -> [&str; 11] {
    ["id", "account", "address", "time", "rtt", "loss", "silent", from, to, "queued", "room"]
}

fn row_of(player: &PlayerInfo, [from, to]: [String; 2]) -> [String; 11] {
    [
        player.id.to_string(),
        player.account.map_or("-".into(), |account| account.to_string()),
        player.address.to_string(),
        span(player.connected_s),
        format!("{:.1}ms", player.rtt_ms),
        format!("{:.1}%", player.loss * 100.0),
        format!("{:.1}s", player.silence_ms / 1e3),
        from,
        to,
        size(player.bytes_queued),
        player.room.as_ref().map_or("-".into(), |room| format!("{room:?}")),
    ]
}

pub fn rooms(rooms: &[RoomInfo]) -> String {
    let person = |id: String, profile: &str| match profile {
        "" => id,
        profile => format!("{id} {profile:?}"),
    };
    let present = |member: &MemberInfo| person(member.id.to_string(), &member.profile);
    let absent = |member: &AbsentInfo| person(format!("#{}", member.member), &member.profile);
    let row = |room: &RoomInfo| {
        let is_host = |member: u32| Some(member) == room.host;
        let host = room.members.iter().filter(|member| is_host(member.member)).map(present);
        let absent_host = room.absent.iter().filter(|member| is_host(member.member)).map(absent);
        let flags = [(room.listed, "listed"), (room.locked, "locked")];
        [
            format!("{:?}", room.name),
            format!("{}/{}", room.members.len() + room.absent.len(), room.capacity),
            list(room.code.iter().cloned()),
            list(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, word)| word.into())),
            list(host.chain(absent_host)),
            list(room.properties.iter().map(|(name, value)| format!("{name:?}={value:?}"))),
            list(room.absent.iter().map(absent)),
            list(room.members.iter().map(present)),
        ]
    };
    let heading = ["room", "places", "code", "state", "host", "properties", "absent", "players"];
    table(heading, rooms.iter().map(row))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.reduce(|list, item| list + ", " + &item).unwrap_or("-".into())
}

pub fn bans(bans: &[Ban]) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let ends = |end: u64| format!("in {}", span(end.saturating_sub(now)));
    let row = |ban: &Ban| {
        [ban.target.to_string(), ban.expires.map_or("never".into(), ends), ban.reason.clone()]
    };
    table(["banned", "ends", "reason"], bans.iter().map(row))
}

pub fn banned(Banned { ban, players: closed, .. }: &Banned) -> String {
    let whom = match (closed.as_deref(), ban.target) {
        (None, _) => "The server could not say whom it hit.".into(),
        (Some([]), BanTarget::Account(_)) => "No player is known by this account now. One is known only by a ticket, or if the game names it.".into(),
        (Some([]), _) => "No player is there now.".into(),
        (Some(closed), _) => format!("Disconnected {}:\n{}", closed.len(), players(closed)),
    };
    format!("{}\n\n{whom}", bans(std::slice::from_ref(ban)))
}

fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let lines: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH)
    });
    let line = |cells: &[String; N]| {
        let padded = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        padded.collect::<String>().trim_end().to_owned()
    };
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes}B"),
        1000..1_000_000 => format!("{:.1}kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1}MB", bytes as f64 / 1e6),
        _ => format!("{:.1}GB", bytes as f64 / 1e9),
    }
}

fn span(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}min", (seconds + 30) / 60),
        7200..172_800 => format!("{}h", (seconds + 1800) / 3600),
        _ => format!("{}d", seconds.saturating_add(43_200) / 86_400),
    }
}
