//! What a connection borrows from its shard, with default settings.

use drumfire::internals::protocol::context::{Commons, Context, Rules};
use drumfire::internals::protocol::entropy::Entropy;
use drumfire::internals::protocol::mail::Mail;
use drumfire::internals::protocol::time::Time;
use drumfire::{Config, internals};

const MEMORY_BYTES: usize = 64 << 20;

pub struct Surroundings {
    rules: Rules,
    commons: Commons,
    mail: Mail,
}

impl Surroundings {
    pub fn new() -> Self {
        Self {
            rules: internals::server_rules(&Config::default()).expect("the defaults are valid"),
            commons: Commons::new(MEMORY_BYTES, MEMORY_BYTES, Entropy::System),
            mail: Mail::default(),
        }
    }

    /// The context of one call, cleared of what the last one left for the shard.
    pub fn context(&mut self) -> Context<'_> {
        self.commons.refunds.clear();
        let Self { rules, commons, mail } = self;
        Context { now: Time::ZERO, rules, commons, mail, mail_limit: MEMORY_BYTES }
    }
}
