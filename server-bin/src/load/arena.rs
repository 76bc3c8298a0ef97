//! Scenario `arena`: a player steers each tick, checks each snapshot, and has a reliable message
//! echoed each second.

use std::ops::Range;
use std::time::Instant;

use drumfire::{Channel, Event};
use drumfire_load::{Bot, Damage, Role, Traffic, Turn};

use super::checks::{EachSecond, STALE, when};
use super::echoes::Echoes;
use crate::serve::arena::wire::{Input, Snapshot};

#[derive(Debug)]
pub struct Arena {
    name: u32,
    steer: [i8; 2],
    reliable: EachSecond,
    echoes: Echoes,
    last: Option<Snapshot>,
    /// The server's ticks that fall in the window, once the first has shown which they are.
    counted: Option<Range<u64>>,
    /// The snapshots that are expected until then, from the player's own tick rate.
    guessed: u64,
}

impl Arena {
    pub fn new(role: Role) -> Arena {
        Arena {
            name: fastrand::u32(1..),
            steer: [0; 2],
            reliable: EachSecond::of(role),
            echoes: Echoes::new(),
            last: None,
            counted: None,
            guessed: 0,
        }
    }

    fn take_snapshot(&mut self, data: &[u8], turn: &mut Turn<'_>) {
        let is_ours = |snapshot: &Snapshot| {
            snapshot.you.name == if snapshot.inputs == 0 { 0 } else { self.name }
                && snapshot.inputs <= turn.tick()
        };
        let Some(snapshot) = Snapshot::read(data).filter(is_ours) else {
            return turn.damaged(Damage::Corrupt, 1);
        };
        match self.last {
            Some(last) if snapshot.tick == last.tick => return turn.damaged(Damage::Duplicated, 1),
            Some(last) if snapshot.tick < last.tick => return turn.damaged(Damage::Misordered, 1),
            _ => {}
        }
        let last = self.last.unwrap_or_default();
        turn.delivered(Traffic::Inputs, snapshot.inputs.saturating_sub(last.inputs).into());
        turn.damaged(Damage::Corrupt, snapshot.bad_inputs.saturating_sub(last.bad_inputs).into());

        let due = when(snapshot.due, turn).unwrap_or(turn.now());
        let begun = turn.window().filter(|window| due >= window.start);
        if let (None, Some(window)) = (&self.counted, begun) {
            let counted = self.ticks_within(window, &snapshot, due);
            turn.cancel(Traffic::Snapshots, self.guessed);
            turn.expect(Traffic::Snapshots, counted.end - counted.start);
            self.counted = Some(counted);
        }
        if self.counted.as_ref().is_some_and(|ticks| ticks.contains(&snapshot.tick.into())) {
            turn.delivered(Traffic::Snapshots, 1);
            turn.snapshot_age(due);
        }
        self.last = Some(snapshot);
    }

    /// Snapshots are due by the server's clock and at its rate, whether or not it ran those ticks.
    fn ticks_within(&self, window: Range<Instant>, first: &Snapshot, due: Instant) -> Range<u64> {
        let ticks_until =
            |end: Instant| (end - window.start).as_secs_f64() * f64::from(first.tick_rate);
        let start = first.tick.saturating_sub(ticks_until(due) as u32);
        let start = u64::from(start.max(self.last.map_or(0, |last| last.tick + 1)));
        start..start + (ticks_until(window.end).round() as u64).max(1)
    }
}

impl Bot for Arena {
    fn start(&mut self, turn: &mut Turn<'_>) {
        self.guessed = if self.counted.is_none() { turn.ticks().into() } else { 0 };
        turn.expect(Traffic::Inputs, turn.ticks().into());
        turn.expect(Traffic::Snapshots, self.guessed);
        turn.expect(Traffic::Reliable, self.reliable.count(turn));
    }

    fn tick(&mut self, turn: &mut Turn<'_>) {
        if self.reliable.is_due(turn) {
            self.steer = [fastrand::i8(..), fastrand::i8(..)];
            self.echoes.send(turn);
        }
        if turn.now() - turn.due() < STALE {
            let input = Input { number: turn.tick(), name: self.name, steer: self.steer };
            let _ = turn.send(Channel::UNRELIABLE, &input.to_bytes());
        }
    }

    fn event(&mut self, event: Event<'_>, turn: &mut Turn<'_>) {
        match event {
            Event::Message { channel: Channel::ORDERED, data, .. } => {
                self.echoes.take(data, turn);
            }
            Event::Message { data, .. } => self.take_snapshot(data, turn),
            _ => {}
        }
    }
}
