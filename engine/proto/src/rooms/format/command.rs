//! A member's commands, always on [`Channel::ORDERED`](crate::Channel::ORDERED).

use super::fields::{self, MAX_LISTED, MAX_LISTED_VALUE, MAX_NAME, MAX_VALUE, Properties};
use crate::SendError;
use crate::rooms::command::{Command, Scope};
use crate::rooms::listing::Query;
use crate::rooms::state::Key;
use crate::wire::bytes::{Reader, Writer};

const COMMAND: u8 = 0x08;

const WRITE: u8 = 1;
const LIST: u8 = 2;
const SUBSCRIBE: u8 = 3;
const UNSUBSCRIBE: u8 = 4;
const KICK: u8 = 5;
const BAN: u8 = 6;
const LOCK: u8 = 7;
const HAND_OVER: u8 = 8;
/// A kind of its own, so that a relay without this scope answers that it does not support it.
const WRITE_AS_HOST: u8 = 9;
const SET_CAPACITY: u8 = 10;
const SET_LISTED: u8 = 11;
const SET_LISTED_PROPERTY: u8 = 12;

/// A command, with the number that its answer will carry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbered {
    pub number: u32,
    /// `None` is a kind that a later version has added.
    pub command: Option<Command>,
}

/// A [`Query`], as the relay reads it.
#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    pub properties: &'a Properties,
    pub open: bool,
    pub limit: u8,
    pub after: u64,
}

impl<'a> From<&'a Query> for Filter<'a> {
    fn from(query: &'a Query) -> Filter<'a> {
        let Query { ref properties, open, limit, after } = *query;
        Filter { properties, open, limit, after }
    }
}

impl Numbered {
    /// Replaces what `out` holds. It fails for a command that the relay would not read.
    pub fn encode(number: u32, command: &Command, out: &mut Vec<u8>) -> Result<(), SendError> {
        let within = |size, limit| match size <= limit {
            true => Ok(()),
            false => Err(SendError::TooLarge { size, limit }),
        };
        out.clear();
        out.push(COMMAND);
        out.put_varint(number.into());
        let mut about = |kind, target: u32| {
            out.push(kind);
            out.put_varint(target.into());
        };
        match command {
            Command::Write { scope, key, value, expected } => {
                within(if let Key::Property(name) = key { name.len() } else { 0 }, MAX_NAME)?;
                within(value.as_ref().map_or(0, |value| value.len()), MAX_VALUE)?;
                match scope {
                    Scope::Host => out.push(WRITE_AS_HOST),
                    _ => out.extend([WRITE, (*scope == Scope::Me).into()]),
                }
                fields::put_key(out, key);
                fields::put_value(out, value.as_ref());
                out.push(expected.is_some().into());
                out.extend(expected.iter().flat_map(|version| version.to_be_bytes()));
            }
            Command::List(query) => {
                within(query.properties.len(), MAX_LISTED)?;
                for (name, value) in &query.properties {
                    within(name.len(), MAX_NAME).and(within(value.len(), MAX_LISTED_VALUE))?;
                }
                out.extend([LIST, query.open.into(), query.limit]);
                out.extend(query.after.to_be_bytes());
                fields::put_properties(out, &query.properties);
            }
            Command::Subscribe(group) => out.extend([SUBSCRIBE, *group]),
            Command::Unsubscribe(group) => out.extend([UNSUBSCRIBE, *group]),
            Command::Lock(locked) => out.extend([LOCK, (*locked).into()]),
            Command::Kick(member) => about(KICK, member.0),
            Command::Ban(member) => about(BAN, member.0),
            Command::HandOver(member) => about(HAND_OVER, member.0),
            Command::SetCapacity(capacity) => about(SET_CAPACITY, (*capacity).into()),
            Command::SetListed(listed) => out.extend([SET_LISTED, (*listed).into()]),
            Command::SetListedProperty { name, value } => {
                within(name.len(), MAX_NAME)?;
                within(value.as_ref().map_or(0, |value| value.len()), MAX_VALUE)?;
                out.push(SET_LISTED_PROPERTY);
                out.put_sized(name.as_bytes());
                fields::put_value(out, value.as_ref());
            }
        }
        Ok(())
    }

    pub fn decode(bytes: &[u8]) -> Option<Numbered> {
        let reader = &mut Reader(bytes.strip_prefix(&[COMMAND])?);
        let number = reader.varint32()?;
        let command = match reader.u8()? {
            kind @ (WRITE | WRITE_AS_HOST) => Command::Write {
                scope: match kind {
                    WRITE_AS_HOST => Scope::Host,
                    _ if fields::flag(reader)? => Scope::Me,
                    _ => Scope::Room,
                },
                key: fields::key(reader)?,
                value: fields::value(reader)?,
                expected: if fields::flag(reader)? { Some(reader.u64()?) } else { None },
            },
            LIST => Command::List(Query {
                open: fields::flag(reader)?,
                limit: reader.u8()?,
                after: reader.u64()?,
                properties: fields::properties(reader)?,
            }),
            SUBSCRIBE => Command::Subscribe(reader.u8()?),
            UNSUBSCRIBE => Command::Unsubscribe(reader.u8()?),
            LOCK => Command::Lock(fields::flag(reader)?),
            KICK => Command::Kick(fields::id(reader)?),
            BAN => Command::Ban(fields::id(reader)?),
            HAND_OVER => Command::HandOver(fields::id(reader)?),
            SET_CAPACITY => Command::SetCapacity(fields::varint16(reader)?),
            SET_LISTED => Command::SetListed(fields::flag(reader)?),
            SET_LISTED_PROPERTY => Command::SetListedProperty {
                name: fields::name(reader)?,
                value: fields::value(reader)?,
            },
            _ => return Some(Numbered { number, command: None }),
        };
        Some(Numbered { number, command: Some(command) })
    }
}
