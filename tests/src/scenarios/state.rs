//! A game's state, sent down in unreliable messages at a steady rate.

use std::time::Duration;

use drumfire::{Channel, Config, Event};

use super::{number_of, numbered, pair_on, secs};

#[derive(Clone, Copy, Debug)]
pub struct State {
    pub channel: Channel,
    pub len: usize,
    /// How many messages go in each tick.
    pub burst: usize,
    pub hz: u32,
    pub seconds: u32,
}

/// What became of one message.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    /// On the simulation's clock, which is also the links'.
    pub at: Duration,
    pub delay: Option<Duration>,
}

impl State {
    /// Starts with the first tick after the join. The player sends nothing of its own.
    pub fn run(self, seed: u64, config: &Config, link: &str) -> Vec<Sent> {
        let (mut sim, _, client, player) = pair_on(seed, config, link);
        let (origin, mut sent) = (sim.now() - sim.elapsed(), Vec::<Sent>::new());
        for tick in 0..(self.seconds + 2) * self.hz {
            for _ in (0..self.burst).filter(|_| tick < self.seconds * self.hz) {
                // One that is refused counts as never arriving.
                let _ =
                    sim.server.send(player, self.channel, &numbered(sent.len() as u64, self.len));
                sent.push(Sent { at: sim.elapsed(), delay: None });
            }
            sim.server.flush();
            sim.run(secs(1) / self.hz);
            sim.server.poll().unwrap();
            for event in &sim.client(client).poll() {
                let Event::Message { data, arrived, .. } = event else { panic!("{event:?}") };
                let message = &mut sent[number_of(data) as usize];
                message.delay = Some(arrived - origin - message.at);
            }
        }
        sent
    }
}
