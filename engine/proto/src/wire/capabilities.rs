//! The list that follows the fixed transport parameters: what an end can do beyond the base
//! protocol. Each entry is an id and a sized value. A connection uses only what both ends listed.

use super::bytes::{Reader, Writer};
use super::reset::ResetToken;
use super::{MAX_DATAGRAM, MIN_DATAGRAM};

const RESET: u64 = 1;
const PATH_SIZE: u64 = 2;
const PARITY: u64 = 3;
const ANNOUNCEMENTS: u64 = 4;
const ABANDONMENT: u64 = 5;
const TIMESTAMPS: u64 = 6;

/// The default is the empty list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// Stateless resets. A client lists them bare, and a server with the connection's token.
    pub reset: Option<Option<ResetToken>>,
    /// Datagrams that change size with the path, and the largest that this end takes.
    pub path_size: Option<u16>,
    /// Parity for fragmented messages.
    pub parity: bool,
    pub announcements: bool,
    /// Giving up a reliable message that is half sent.
    pub abandonment: bool,
    /// Both ends' clocks beside acknowledgements, and the server's reports of when datagrams arrived.
    pub timestamps: bool,
}

impl Capabilities {
    /// All that this implementation can do.
    pub const SUPPORTED: Capabilities = Capabilities {
        reset: Some(None),
        path_size: Some(MAX_DATAGRAM as u16),
        parity: true,
        announcements: true,
        abandonment: true,
        timestamps: true,
    };

    /// Skips unknown ids and the unknown end of a value, and stops at an entry that is cut short.
    pub fn read(reader: &mut Reader<'_>) -> Capabilities {
        let mut listed = Capabilities::default();
        while let Some((id, value)) = reader.varint().zip(reader.sized()) {
            match id {
                RESET => listed.reset = Some(Reader(value).array().map(ResetToken)),
                PATH_SIZE => {
                    let limit =
                        Reader(value).u16().filter(|size| usize::from(*size) >= MIN_DATAGRAM);
                    listed.path_size = limit.map(|limit| limit.min(MAX_DATAGRAM as u16));
                }
                PARITY => listed.parity = true,
                ANNOUNCEMENTS => listed.announcements = true,
                ABANDONMENT => listed.abandonment = true,
                TIMESTAMPS => listed.timestamps = true,
                _ => {}
            }
        }
        listed
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        if let Some(token) = &self.reset {
            out.put_varint(RESET);
            out.put_sized(token.as_ref().map_or(&[], |token| &token.0));
        }
        if let Some(limit) = self.path_size {
            out.put_varint(PATH_SIZE);
            out.put_sized(&limit.to_be_bytes());
        }
        let bare = [
            (PARITY, self.parity),
            (ANNOUNCEMENTS, self.announcements),
            (ABANDONMENT, self.abandonment),
            (TIMESTAMPS, self.timestamps),
        ];
        for (id, _) in bare.into_iter().filter(|(_, is_listed)| *is_listed) {
            out.put_varint(id);
            out.put_sized(&[]);
        }
    }
}
