//! Answers those who ask to join, on the thread that steps the relay. It reserves a slot in the
//! directory for each, and moves them to the worker that owns their room.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use drumfire_core::{Channel, Event, Frame, Join, PlayerId, Sender};
use drumfire_proto::rooms::format::{Mode, Notice};
use drumfire_proto::time::Time;

use super::admission::{Applicant, Rejection};
use super::directory::{PROBE_TIME, Placement, Probed};
use super::guesses::Guesses;
use super::shared::Shared;
use crate::Dismissal;

/// An acknowledgement raises no event, so the links are looked at this often.
const PROBE_POLL: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub struct Joins {
    shared: Arc<Shared>,
    guesses: Guesses,
    probes: Vec<Probe>,
}

/// A join that waits to learn whether some members still answer.
#[derive(Debug)]
struct Probe {
    player: PlayerId,
    join: Join,
    since: Time,
    silent: Vec<PlayerId>,
}

impl Joins {
    pub fn new(shared: Arc<Shared>) -> Joins {
        Joins { shared, guesses: Guesses::new(), probes: Vec::new() }
    }

    /// How long the thread may sleep if nothing arrives.
    pub fn max_sleep(&self) -> Duration {
        if self.probes.is_empty() { Duration::MAX } else { PROBE_POLL }
    }

    pub fn take(&mut self, frame: &Frame, sender: &mut Sender) {
        let now = self.shared.now();
        let (mut joining, mut failed) = (Vec::new(), HashSet::new());
        // Without threads, the frame has the members' events too.
        for event in frame {
            match event {
                Event::Joining { player, join, .. } => joining.push((player, join)),
                Event::JoinFailed { player, .. } => {
                    self.shared.directory.lock().cancel(player);
                    failed.insert(player);
                }
                _ => {}
            }
        }
        // Those who have given up take no slot, not even for the length of a frame.
        self.probes.retain(|probe| !failed.contains(&probe.player));
        for (player, join) in joining.into_iter().filter(|(player, _)| !failed.contains(player)) {
            self.answer(player, join, Probed::NotYet, sender, now);
        }
        for mut probe in std::mem::take(&mut self.probes) {
            let waited = now - probe.since;
            probe
                .silent
                .retain(|member| sender.link(*member).is_none_or(|link| link.silence() >= waited));
            match probe.silent.first() {
                Some(_) if waited < PROBE_TIME => self.probes.push(probe),
                silent => {
                    let probed = Probed::Done(silent.copied());
                    self.answer(probe.player, &probe.join, probed, sender, now);
                }
            }
        }
    }

    fn answer(
        &mut self,
        player: PlayerId,
        join: &Join,
        probed: Probed,
        sender: &mut Sender,
        now: Time,
    ) {
        let (profile, placement) = match self.place(player, join, probed, now) {
            Ok(placed) => placed,
            Err(Rejection::ByServer(refusal)) => return sender.refuse(player, refusal),
            Err(Rejection::ByRelay(cause)) => {
                self.shared.counts.dismiss(cause);
                return sender.reject(player, cause.code(), &cause.to_string());
            }
        };
        match placement {
            Placement::InDoubt(silent) => {
                for member in &silent {
                    // If their queue is full, what fills it asks for an acknowledgement as well.
                    let _ = sender.send(*member, Channel::RELIABLE, &Notice::Probe.encode());
                }
                self.probes.push(Probe { player, join: join.clone(), since: now, silent });
            }
            Placement::Reserved { worker, room, kept } => {
                let hooks = self.shared.config.hooks.as_ref();
                if let Some(Err(text)) =
                    hooks.map(|hooks| hooks.vet_join(join, room.as_deref(), &profile))
                {
                    self.shared.directory.lock().cancel(player);
                    self.shared.counts.dismiss(Dismissal::Refused);
                    return sender.reject(player, Dismissal::Refused.code(), &text);
                }
                if self.shared.config.workers > 0 {
                    sender.move_to(player, &self.shared.mailboxes[worker].inbox);
                }
                sender.accept_into(player, &kept);
            }
        }
    }

    fn place(
        &mut self,
        player: PlayerId,
        join: &Join,
        probed: Probed,
        now: Time,
    ) -> Result<(Vec<u8>, Placement), Rejection> {
        let applicant = Applicant::read(join)?;
        let guessing = applicant.asked.mode == Mode::Code;
        if guessing && !self.guesses.allows(&applicant, now) {
            return Err(Dismissal::TooManyGuesses.into());
        }
        let placement = self.shared.directory.lock().place(player, (join, &applicant), probed);
        if guessing && matches!(placement, Err(Rejection::ByRelay(Dismissal::NoSuchRoom))) {
            self.guesses.missed(&applicant, now);
        }
        Ok((applicant.asked.profile, placement?))
    }
}
