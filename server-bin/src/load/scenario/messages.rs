//! Scenario `messages`: each echo that comes back sends the next message.

use std::time::Instant;

use drumfire::Event;

use super::echoes::Echoes;
use crate::load::script::{Script, Turn, Window};

const IN_FLIGHT: usize = 256;

#[derive(Debug)]
pub struct Messages(Echoes);

impl Messages {
    pub fn new() -> Messages {
        Messages(Echoes::new())
    }

    fn send(&mut self, turn: &mut Turn<'_>) {
        turn.tally.counts.reliable.due += 1;
        self.0.send(turn.now, turn);
    }
}

impl Script for Messages {
    fn start(&mut self, window: Window, _: &mut Turn<'_>) -> Option<Instant> {
        Some(window.start)
    }

    fn act(&mut self, _: Instant, turn: &mut Turn<'_>) -> Option<Instant> {
        (0..IN_FLIGHT).for_each(|_| self.send(turn));
        None
    }

    fn handle(&mut self, event: Event<'_>, turn: &mut Turn<'_>) {
        if let Event::Message { data, .. } = event
            && self.0.take(data, turn)
            && turn.in_window(turn.now)
        {
            self.send(turn);
        }
    }
}
