//! A player's join data, and the text of a join code.

use std::time::Duration;

use super::fields::{self, MAX_PROFILE, Properties};
use crate::rooms::secret::Secret;
use crate::wire::bytes::{Reader, Writer};

/// A relay that knows only the short form refuses the long one, and so never takes it for less.
const SHORT: u8 = 1;
const LONG: u8 = 2;

/// Crockford's base 32, which leaves out the letters that are misread.
const CODE_ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const CODE_LENGTH: usize = 9;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Application {
    pub mode: Mode,
    /// A name, or a join code as it was typed.
    pub room: String,
    pub profile: Vec<u8>,
    pub options: Options,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    JoinOrCreate,
    Create,
    Existing,
    Quick,
    Private,
    Code,
    Lobby,
    Return(Secret),
}

/// What a room's creator asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub capacity: u16,
    pub listed: bool,
    pub hold: Duration,
    pub linger: Duration,
    pub properties: Properties,
}

/// By their numbers on the wire. `Return` is the next.
const MODES: [Mode; 7] = [
    Mode::JoinOrCreate,
    Mode::Create,
    Mode::Existing,
    Mode::Quick,
    Mode::Private,
    Mode::Code,
    Mode::Lobby,
];

impl Application {
    pub fn encode(&self) -> Vec<u8> {
        let Application { mode, room, profile, options } = self;
        let plain = Options { capacity: options.capacity, ..Options::default() };
        let short = *mode == Mode::JoinOrCreate && *options == plain;
        let mut out = vec![if short { SHORT } else { LONG }];
        out.put_varint(options.capacity.into());
        out.put_sized(room.as_bytes());
        out.put_sized(profile);
        if !short {
            out.push(MODES.iter().position(|known| known == mode).unwrap_or(MODES.len()) as u8);
            if let Mode::Return(secret) = mode {
                out.extend(secret.to_bytes());
            }
            out.push(options.listed.into());
            for span in [options.hold, options.linger] {
                out.put_varint(span.as_millis().min(u32::MAX.into()) as u64);
            }
            fields::put_properties(&mut out, &options.properties);
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Option<Application> {
        let (reader, mut application) = (&mut Reader(bytes), Application::default());
        let version = match reader.u8() {
            None => return Some(application),
            Some(version @ (SHORT | LONG)) => version,
            Some(_) => return None,
        };
        application.options.capacity = fields::varint16(reader)?;
        application.room = fields::name(reader)?;
        application.profile = fields::at_most(reader, MAX_PROFILE)?.into();
        if version == LONG {
            application.mode = match usize::from(reader.u8()?) {
                number if number == MODES.len() => {
                    Mode::Return(Secret::from_bytes(reader.array()?))
                }
                number => *MODES.get(number)?,
            };
            application.options.listed = fields::flag(reader)?;
            application.options.hold = Duration::from_millis(reader.varint32()?.into());
            application.options.linger = Duration::from_millis(reader.varint32()?.into());
            application.options.properties = fields::properties(reader)?;
        }
        Some(application)
    }
}

/// The code that the lowest 45 bits make.
pub fn code_text(bits: u64) -> String {
    (0..CODE_LENGTH).map(|at| char::from(CODE_ALPHABET[(bits >> (5 * at)) as usize % 32])).collect()
}

/// A typed code as [`code_text`] would have written it.
pub fn parse_code(typed: &str) -> Option<String> {
    let letters = typed.chars().filter(|letter| letter.is_alphanumeric());
    let read = letters.map(|letter| match u8::try_from(letter).ok()?.to_ascii_uppercase() {
        b'O' => Some('0'),
        b'I' | b'L' => Some('1'),
        other => CODE_ALPHABET.contains(&other).then_some(char::from(other)),
    });
    read.collect::<Option<String>>().filter(|code| code.len() == CODE_LENGTH)
}
