//! A join on its way from the thread that steps the relay to the worker that owns its room.

use std::net::IpAddr;

use drumfire_core::{Join, KeptSlot, PlayerId, Refusal};
use drumfire_proto::fairness::network;
use drumfire_proto::rooms::format::{Application, Mode, parse_code};

use crate::{Dismissal, MemberId};

/// Rises in the order of creation, and is never used twice.
pub type RoomId = u64;

/// What a player asks for, as far as their ticket allows it.
#[derive(Clone, Debug)]
pub struct Applicant {
    pub asked: Application,
    pub account: Option<u64>,
    pub address: IpAddr,
    /// The room that their ticket names.
    pub ticket_room: Option<String>,
}

/// Whom a ban or a limit falls on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    Account(u64),
    Address(IpAddr),
}

/// An applicant for whom a slot is reserved.
#[derive(Debug)]
pub struct Admission {
    pub applicant: Applicant,
    pub room: RoomId,
    pub claim: Option<Claim>,
    /// The slot on the server of the connection that they have ended, in a room without a hold.
    pub inherited: Option<KeptSlot>,
    /// One for a new member. A player who claims a slot on a full server has none.
    pub own_slot: Option<KeptSlot>,
}

/// Why a join is turned down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    ByRelay(Dismissal),
    ByServer(Refusal),
}

impl From<Dismissal> for Rejection {
    fn from(cause: Dismissal) -> Rejection {
        Rejection::ByRelay(cause)
    }
}

/// The slot that a player may take over.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub member: MemberId,
    /// The connection that they may end for it. With the secret, they may end any.
    pub holder: Option<PlayerId>,
}

impl Applicant {
    pub fn read(join: &Join) -> Result<Applicant, Dismissal> {
        let mut asked = Application::decode(join.data()).ok_or(Dismissal::BadRequest)?;
        let ticket_room = join.ticket().and_then(|ticket| ticket.room()).map(String::from);
        match (asked.mode, &ticket_room) {
            (Mode::Lobby | Mode::Return(_), _) => {}
            (Mode::Code, None) => {
                asked.room = parse_code(&asked.room).ok_or(Dismissal::NoSuchRoom)?
            }
            (_, None) => {}
            (Mode::JoinOrCreate | Mode::Create | Mode::Existing, Some(room))
                if asked.room.is_empty() || asked.room == *room =>
            {
                asked.room = room.clone();
                // The first to arrive must not be able to invite strangers to the match.
                asked.options.listed = false;
            }
            (_, Some(_)) => return Err(Dismissal::WrongRoom),
        }
        let account = join.ticket().map(|ticket| ticket.account());
        Ok(Applicant { asked, account, address: join.address().ip().to_canonical(), ticket_room })
    }

    /// Their account; or else their address, of which so many bits count if it is IPv6.
    pub fn identity(&self, prefix: u32) -> Identity {
        self.account.map_or(Identity::Address(network(self.address, prefix)), Identity::Account)
    }

    pub fn ban_identity(&self) -> Identity {
        self.identity(64)
    }
}
