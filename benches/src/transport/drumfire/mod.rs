//! drumfire's server, through its public API and with default settings.

mod clients;

use anyhow::Result;
use drumfire::{Channel, Config, Event, Frame, Message, PlayerId, Server, Stats};

pub use self::clients::DrumfireClients;
use super::{Game, Host, Invitation, Mode, socket};
use crate::clock::{self, Time};
use crate::contender::Contender;
use crate::figure::{Figure, Figures};
use crate::job::Job;

fn config(job: &Job) -> Result<Config> {
    let mut config = Config::default();
    if let Contender::Drumfire { compact, hold_ms } = job.contender {
        if compact {
            config.set("threads.layout", "compact")?;
        }
        if hold_ms > 0 {
            config.set("sorting.hold", format!("{hold_ms}ms"))?;
        }
    }
    if job.contender == Contender::Xdp {
        config.set("network.backend", "xdp")?;
    }
    Ok(config)
}

fn channel(mode: Mode) -> Channel {
    match mode {
        Mode::Unreliable => Channel::UNRELIABLE,
        Mode::Sequenced => Channel::SEQUENCED,
        Mode::Reliable => Channel::ORDERED,
    }
}

pub struct DrumfireHost {
    /// What ended the last wait, for the next poll.
    waiting: Option<Frame>,
    server: Server,
    /// The engine's figures at the window's edges.
    edges: Vec<Stats>,
}

impl Host for DrumfireHost {
    type Player = PlayerId;

    fn bind(job: &Job) -> Result<(Self, Invitation)> {
        let server = Server::bind(socket::local_address(), config(job)?)?;
        let invitation = server.local_addr().into();
        Ok((Self { waiting: None, server, edges: Vec::new() }, invitation))
    }

    fn poll(&mut self, game: &mut impl Game<PlayerId>) -> Result<()> {
        let frame = self.waiting.take().map_or_else(|| self.server.poll(), Ok)?;
        for event in &frame {
            match event {
                Event::Connected { player, .. } => game.joined(player),
                Event::Disconnected { player, .. } => game.left(player),
                Event::Message { player, data, .. } => {
                    if let echo @ 1.. = game.message(data) {
                        self.send(player, Mode::Reliable, &data[..echo]);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, player: PlayerId, mode: Mode, message: &[u8]) {
        // A refusal shows as a message not delivered.
        let _ = self.server.send(player, channel(mode), message);
    }

    #[inline]
    fn send_keyed(&mut self, player: PlayerId, key: u32, message: &[u8]) {
        let _ = self
            .server
            .sender()
            .send_message(player, Message::new(Channel::SEQUENCED, message).key(key));
    }

    fn flush(&mut self) -> Result<()> {
        self.server.flush();
        Ok(())
    }

    fn wait(&mut self, deadline: Time) -> Result<()> {
        self.waiting = Some(self.server.wait(clock::until(deadline))?);
        Ok(())
    }

    fn set_measuring(&mut self, _: bool) {
        self.edges.push(self.server.monitor().stats());
    }

    fn own_figures(&self) -> Figures {
        let [first, last] = &self.edges[..] else { return Figures::new() };
        let wanted = [
            (Figure::FlushP50, "flush_delay", 0.5),
            (Figure::FlushP99, "flush_delay", 0.99),
            (Figure::ReceiveP50, "receive_delay", 0.5),
            (Figure::ReceiveP99, "receive_delay", 0.99),
        ];
        // The engine's histograms run from its start, and so include the joins.
        let during = last.clone().since(first);
        let figures = wanted.into_iter().filter_map(|(figure, name, quantile)| {
            Some((figure, during.quantile(name, quantile)?.as_secs_f64() * 1e3))
        });
        figures.collect()
    }
}
