//! What the relay says of the room, on [`Channel::ORDERED`](crate::Channel::ORDERED).

use super::fields::{self, MAX_PROFILE, flag, id, name, varint16};
use crate::rooms::command::{Denial, RoomLimit};
use crate::rooms::listing::{Listing, Page};
use crate::rooms::member::{Departure, Member, MemberId};
use crate::rooms::secret::Secret;
use crate::rooms::state::{Change, Owner};
use crate::wire::bytes::{Reader, Writer};

const WELCOME: u8 = 0x10;
const JOINED: u8 = 0x11;
const LEFT: u8 = 0x12;
const CHANGES: u8 = 0x14;
const AWAY: u8 = 0x15;
const BACK: u8 = 0x16;
const LOCKED: u8 = 0x17;
const ANSWER: u8 = 0x18;
const PAGE: u8 = 0x19;
const PROBE: u8 = 0x1a;
const RECONFIGURED: u8 = 0x1b;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Welcome(Box<Welcome>),
    Joined(Member),
    Left {
        member: MemberId,
        departure: Departure,
        host: MemberId,
    },
    Changes(Vec<Change>),
    Away(MemberId),
    Back(MemberId),
    Locked(bool),
    Reconfigured {
        capacity: u16,
        listed: bool,
    },
    Answer {
        command: u32,
        outcome: Result<(), Denial>,
        limit: Option<RoomLimit>,
    },
    Page {
        command: u32,
        page: Page,
    },
    /// Means nothing. Its acknowledgement shows the relay that the member is still there, and has
    /// all that came before it on its channel.
    Probe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Welcome {
    pub room: String,
    pub capacity: u16,
    pub you: MemberId,
    pub host: MemberId,
    pub members: Vec<Member>,
    /// The largest unreliable message that the relay passes on, with its header.
    pub max_unreliable: Option<u32>,
    /// It is sent only after `max_unreliable`.
    pub details: Option<WelcomeDetails>,
}

/// The optional end of a welcome, which a relay of 0.1.0 does not send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WelcomeDetails {
    pub secret: Secret,
    /// Empty unless the room is private.
    pub code: String,
    pub locked: bool,
    pub away: Vec<MemberId>,
    /// So many changes follow at once, and are the room's state.
    pub entries: u32,
    pub listed: bool,
}

pub fn member(id: MemberId, account: Option<u64>, profile: &[u8]) -> Member {
    Member { id, account, profile: profile.into() }
}

impl Notice {
    /// Names the host: nobody has id 0, so this departure changes nothing else.
    pub fn host(host: MemberId) -> Notice {
        Notice::Left { member: MemberId(0), departure: Departure::Quit, host }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut begin = |kind, number: u32| {
            out.push(kind);
            out.put_varint(number.into());
        };
        match self {
            Notice::Welcome(welcome) => put_welcome(&mut out, welcome),
            Notice::Joined(member) => {
                out.push(JOINED);
                put_member(&mut out, member);
            }
            Notice::Left { member, departure, host } => {
                begin(LEFT, member.0);
                out.push(*departure as u8);
                out.put_varint(host.0.into());
            }
            Notice::Changes(changes) => {
                begin(CHANGES, changes.len() as u32);
                changes.iter().for_each(|change| put_change(&mut out, change));
            }
            Notice::Away(member) => begin(AWAY, member.0),
            Notice::Back(member) => begin(BACK, member.0),
            Notice::Locked(locked) => out.extend([LOCKED, (*locked).into()]),
            Notice::Reconfigured { capacity, listed } => {
                begin(RECONFIGURED, (*capacity).into());
                out.push((*listed).into());
            }
            Notice::Answer { command, outcome, limit } => {
                begin(ANSWER, *command);
                out.push(outcome.err().map_or(0, |denial| denial as u8));
                out.extend(limit.map(|limit| limit as u8));
            }
            Notice::Page { command, page } => {
                begin(PAGE, *command);
                out.extend(page.next.unwrap_or(0).to_be_bytes());
                out.push(page.rooms.len() as u8);
                page.rooms.iter().for_each(|room| put_listing(&mut out, room));
            }
            Notice::Probe => out.push(PROBE),
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Option<Notice> {
        let reader = &mut Reader(bytes);
        Some(match reader.u8()? {
            WELCOME => Notice::Welcome(Box::new(welcome(reader)?)),
            JOINED => Notice::Joined(read_member(reader)?),
            LEFT => Notice::Left {
                member: id(reader)?,
                departure: Departure::from_wire(reader.u8()?),
                host: id(reader)?,
            },
            CHANGES => Notice::Changes(several(reader, change)?),
            AWAY => Notice::Away(id(reader)?),
            BACK => Notice::Back(id(reader)?),
            LOCKED => Notice::Locked(flag(reader)?),
            ANSWER => Notice::Answer {
                command: reader.varint32()?,
                outcome: match reader.u8()? {
                    0 => Ok(()),
                    code => Err(Denial::from_wire(code)),
                },
                limit: reader.u8().and_then(RoomLimit::from_wire),
            },
            PAGE => Notice::Page {
                command: reader.varint32()?,
                page: Page {
                    next: Some(reader.u64()?).filter(|next| *next != 0),
                    rooms: (0..reader.u8()?).map(|_| listing(reader)).collect::<Option<_>>()?,
                },
            },
            PROBE => Notice::Probe,
            RECONFIGURED => {
                Notice::Reconfigured { capacity: varint16(reader)?, listed: flag(reader)? }
            }
            _ => return None,
        })
    }
}

fn several<T>(reader: &mut Reader<'_>, one: fn(&mut Reader<'_>) -> Option<T>) -> Option<Vec<T>> {
    (0..varint16(reader)?).map(|_| one(reader)).collect()
}

fn put_welcome(out: &mut Vec<u8>, welcome: &Welcome) {
    let Welcome { room, capacity, you, host, members, max_unreliable, details } = welcome;
    out.push(WELCOME);
    out.put_sized(room.as_bytes());
    for number in [u32::from(*capacity), you.0, host.0, members.len() as u32] {
        out.put_varint(number.into());
    }
    members.iter().for_each(|member| put_member(out, member));
    let Some(limit) = max_unreliable else { return };
    out.put_varint((*limit).into());
    let Some(WelcomeDetails { secret, code, locked, away, entries, listed }) = details else {
        return;
    };
    out.extend(secret.to_bytes());
    out.put_sized(code.as_bytes());
    out.push((*locked).into());
    out.put_varint(away.len() as u64);
    away.iter().for_each(|member| out.put_varint(member.0.into()));
    out.put_varint((*entries).into());
    out.extend(listed.then_some(1));
}

fn welcome(reader: &mut Reader<'_>) -> Option<Welcome> {
    let (room, capacity, you, host) = (name(reader)?, varint16(reader)?, id(reader)?, id(reader)?);
    let (members, max_unreliable) = (several(reader, read_member)?, reader.varint32());
    let details = max_unreliable.and_then(|_| {
        Some(WelcomeDetails {
            secret: Secret::from_bytes(reader.array()?),
            code: name(reader)?,
            locked: flag(reader)?,
            away: several(reader, id)?,
            entries: reader.varint32()?,
            listed: flag(reader).unwrap_or(false),
        })
    });
    Some(Welcome { room, capacity, you, host, members, max_unreliable, details })
}

fn put_member(out: &mut Vec<u8>, member: &Member) {
    out.put_varint(member.id.0.into());
    out.push(member.account.is_some().into());
    out.extend(member.account.into_iter().flat_map(u64::to_be_bytes));
    out.put_sized(&member.profile);
}

fn read_member(reader: &mut Reader<'_>) -> Option<Member> {
    let id = id(reader)?;
    let account = if flag(reader)? { Some(reader.u64()?) } else { None };
    Some(member(id, account, fields::at_most(reader, MAX_PROFILE)?))
}

fn put_change(out: &mut Vec<u8>, change: &Change) {
    let owner = if let Owner::Member(member) = change.owner { member.0 } else { 0 };
    [owner.into(), change.by.0.into(), change.version]
        .into_iter()
        .for_each(|number| out.put_varint(number));
    fields::put_key(out, &change.key);
    fields::put_value(out, change.value.as_ref());
}

fn change(reader: &mut Reader<'_>) -> Option<Change> {
    Some(Change {
        owner: id(reader).map(|id| if id.0 == 0 { Owner::Room } else { Owner::Member(id) })?,
        by: id(reader)?,
        version: reader.varint()?,
        key: fields::key(reader)?,
        value: fields::value(reader)?,
    })
}

fn put_listing(out: &mut Vec<u8>, room: &Listing) {
    out.put_sized(room.name.as_bytes());
    out.put_varint(room.capacity.into());
    out.put_varint(room.free.into());
    out.push(room.locked.into());
    fields::put_properties(out, &room.properties);
}

fn listing(reader: &mut Reader<'_>) -> Option<Listing> {
    Some(Listing {
        name: name(reader)?,
        capacity: varint16(reader)?,
        free: varint16(reader)?,
        locked: flag(reader)?,
        properties: fields::properties(reader)?,
    })
}
