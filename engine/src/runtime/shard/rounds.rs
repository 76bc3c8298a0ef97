//! A shard's deliveries: one round for each inbox that has any of its players.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::protocol::mail::Mail;
use crate::runtime::post::{MAILS_OUT, Post};

/// The round of the server's own inbox, where every player starts.
pub const LOBBY: usize = 0;
/// A mail that cannot be delivered yet is closed at this weight, and another begun.
const MAX_WEIGHT: usize = 4 << 20;

#[derive(Debug)]
pub struct Rounds {
    shard: usize,
    rounds: Vec<Option<Round>>,
    #[expect(clippy::vec_box, reason = "mail travels boxed, which keeps the channels small")]
    spares: Vec<Box<Mail>>,
    /// The fewest spares that there have been since the last were shed.
    unneeded: usize,
}

#[derive(Debug)]
pub struct Round {
    pub post: Arc<Post>,
    /// The mail being written.
    pub mail: Box<Mail>,
    /// Closed mails that wait for the inbox to return others.
    waiting: VecDeque<Box<Mail>>,
    out: usize,
    /// The weight of the mails that are waiting or out.
    pub weight: usize,
    pub members: usize,
}

impl Rounds {
    pub fn new(shard: usize, lobby: Arc<Post>) -> Rounds {
        let mut rounds = Rounds { shard, rounds: Vec::new(), spares: Vec::new(), unneeded: 0 };
        rounds.to(&lobby);
        rounds
    }

    /// The round to this inbox; a new one if there is none.
    pub fn to(&mut self, post: &Arc<Post>) -> usize {
        let known = self
            .rounds
            .iter()
            .position(|round| round.as_ref().is_some_and(|it| Arc::ptr_eq(&it.post, post)));
        known.unwrap_or_else(|| {
            let index = self.rounds.iter().position(Option::is_none).unwrap_or(self.rounds.len());
            self.rounds.resize_with(self.rounds.len().max(index + 1), || None);
            let (post, mail, waiting) = (post.clone(), Box::default(), VecDeque::new());
            self.rounds[index] = Some(Round { post, mail, waiting, out: 0, weight: 0, members: 0 });
            index
        })
    }

    #[inline]
    pub fn get(&mut self, index: usize) -> &mut Round {
        self.rounds[index].as_mut().expect("a round stays while it has members")
    }

    pub fn count(&self) -> usize {
        self.rounds.len()
    }

    /// The rounds whose inboxes were dropped.
    pub fn retired(&self) -> Vec<usize> {
        let is_retired = |round: &Round| round.post.is_retired();
        (0..self.count())
            .filter(|index| self.rounds[*index].as_ref().is_some_and(is_retired))
            .collect()
    }

    /// The weight of all the mail that the game has not finished with.
    pub fn weight(&self) -> usize {
        self.rounds.iter().flatten().map(|round| round.weight + round.mail.weight()).sum()
    }

    pub fn mails_out(&self) -> usize {
        self.rounds.iter().flatten().map(|round| round.out + round.waiting.len()).sum()
    }

    /// Delivers what has been written. One that has too much out keeps writing to the same mail.
    pub fn deliver(&mut self) {
        for round in self.rounds.iter_mut().flatten() {
            let room = round.out + round.waiting.len() < MAILS_OUT;
            if round.mail.weight() > 0 && (room || round.mail.weight() >= MAX_WEIGHT) {
                let mail =
                    std::mem::replace(&mut round.mail, self.spares.pop().unwrap_or_default());
                self.unneeded = self.unneeded.min(self.spares.len());
                round.close(mail);
            }
            let count = round.waiting.len().min(MAILS_OUT - round.out);
            for mut mail in round.waiting.drain(..count) {
                mail.shard = self.shard;
                let delivered = round.post.mail.0.try_send(mail);
                debug_assert!(
                    delivered.is_ok(),
                    "an inbox holds all that every shard may have out"
                );
            }
            if count > 0 {
                round.out += count;
                round.post.bell.ring();
                round.post.return_unread();
            }
        }
    }

    /// Takes one mail that an inbox is done with. A dropped inbox is done with all of them.
    pub fn collect(&mut self, index: usize) -> Option<Box<Mail>> {
        let round = self.rounds[index].as_mut()?;
        if round.out == 0 {
            let unused = round.members == 0 && round.weight + round.mail.weight() == 0;
            self.rounds[index].take_if(|round| unused && index != LOBBY && round.post.is_retired());
            return None;
        }
        round.post.return_unread();
        let mail = round.post.returns[self.shard].0.1.try_recv().ok()?;
        (round.out, round.weight) = (round.out - 1, round.weight - mail.weight());
        Some(mail)
    }

    pub fn recycle(&mut self, mut mail: Box<Mail>) {
        if self.spares.len() < MAILS_OUT {
            mail.recycle();
            self.spares.push(mail);
        }
    }

    /// Lets go of half of the spare mails that were not needed since the last call.
    pub fn shed(&mut self) {
        self.spares.drain(..self.unneeded / 2);
        self.unneeded = self.spares.len();
    }
}

impl Round {
    fn close(&mut self, mut mail: Box<Mail>) {
        mail.seal();
        self.weight += mail.weight();
        self.waiting.push_back(mail);
    }

    /// Puts a whole mail after all that has been written so far.
    pub fn append(&mut self, mail: Box<Mail>) {
        let written = std::mem::replace(&mut self.mail, mail);
        if written.weight() > 0 {
            self.close(written);
        }
    }
}
