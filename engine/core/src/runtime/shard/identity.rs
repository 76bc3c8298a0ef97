//! Who a player is, for bans, listings and the log.

use std::time::Duration;

use drumfire_proto::time::Time;

/// What a shard keeps of a player for the operator alone, in 16 bytes.
#[derive(Debug)]
pub struct Identity {
    account: u64,
    has_account: bool,
    pub join_recorded: bool,
    /// In seconds since the server started.
    joined: u32,
}

impl Identity {
    pub fn new(account: Option<u64>, now: Time) -> Identity {
        Identity {
            account: account.unwrap_or(0),
            has_account: account.is_some(),
            join_recorded: false,
            joined: (now - Time::ZERO).as_secs() as u32,
        }
    }

    pub fn account(&self) -> Option<u64> {
        self.has_account.then_some(self.account)
    }

    pub fn set_account(&mut self, account: u64) {
        self.account = account;
        self.has_account = true;
    }

    /// The time since they joined, to the second.
    pub fn age(&self, now: Time) -> Duration {
        Duration::from_secs((now - Time::ZERO).as_secs().saturating_sub(self.joined.into()))
    }
}
