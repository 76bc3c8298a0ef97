//! Game `arena`: a small authoritative game. Inputs steer players, each gets a snapshot of their
//! own surroundings every tick, and reliable messages are echoed. The main thread runs the tick, and
//! rayon's threads build the snapshots.

mod grid;
pub mod wire;

use std::collections::HashMap;
use std::io;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use drumfire::{Channel, Error, Event, Frame, PlayerId, Server, Ticker};
use rayon::prelude::*;

use self::grid::Grid;
use self::wire::{Body, Input, Snapshot};
use super::replies::Replies;
use super::{Game, IDLE_WAIT};
use crate::payload::{Arrival, Seen, Stamp};

/// The world moves in fixed steps, so ticks missed in a hitch are made up; but only this much, or
/// an overloaded server would fall ever further behind.
const MAX_CATCH_UP: Duration = Duration::from_millis(500);
/// Fewer snapshots than this take less time than waking a thread for them.
const SNAPSHOTS_PER_TASK: usize = 256;
/// On each axis. Players who start here are all on each other's screens.
const MIDDLE: RangeInclusive<u16> = 32_368..=33_168;

#[derive(Debug)]
pub struct Arena {
    tick_rate: u16,
    ticker: Ticker,
    /// The last tick, and when it was due.
    tick: u32,
    due: Instant,
    players: Vec<Player>,
    indices: HashMap<PlayerId, usize>,
    grid: Grid,
    snapshots: Vec<[u8; Snapshot::SIZE]>,
    replies: Replies,
}

#[derive(Debug)]
struct Player {
    id: PlayerId,
    body: Body,
    steer: [i8; 2],
    seen: Seen,
    inputs: u32,
    bad_inputs: u32,
}

impl Game for Arena {
    fn step(&mut self, server: &mut Server) -> Result<(), Error> {
        if self.players.is_empty() {
            let frame = server.wait(IDLE_WAIT)?;
            self.take(&frame, server);
            self.due = Instant::now();
            self.ticker = Ticker::every(self.period());
            return Ok(());
        }
        let missed = self.ticker.wait();
        let made_up = missed.min(MAX_CATCH_UP.div_duration_f32(self.period()) as u32);
        self.advance(missed - made_up);
        for _ in 0..=made_up {
            self.advance(1);
            let frame = server.poll()?;
            self.take(&frame, server);
            self.players.iter_mut().for_each(Player::walk);
            self.send_snapshots(server);
            server.flush();
        }
        Ok(())
    }

    fn end(mut self: Box<Self>, server: &mut Server) -> Result<(), Error> {
        server.stop_receiving();
        self.take(&server.poll()?, server);
        self.replies.finish(server)
    }
}

impl Arena {
    pub fn new(tick_rate: u16) -> io::Result<Arena> {
        let pool = rayon::ThreadPoolBuilder::new().thread_name(|n| format!("arena-{n}"));
        pool.build_global().map_err(io::Error::other)?;
        Ok(Arena {
            tick_rate,
            ticker: Ticker::hz(tick_rate.into()),
            tick: 0,
            due: Instant::now(),
            players: Vec::new(),
            indices: HashMap::new(),
            grid: Grid::default(),
            snapshots: Vec::new(),
            replies: Replies::default(),
        })
    }

    fn period(&self) -> Duration {
        Duration::from_secs(1) / u32::from(self.tick_rate)
    }

    fn advance(&mut self, ticks: u32) {
        self.tick = self.tick.wrapping_add(ticks);
        self.due += self.period() * ticks;
    }

    fn take(&mut self, frame: &Frame, server: &mut Server) {
        for event in frame {
            match event {
                Event::Connected { player, join, .. } => {
                    self.indices.insert(player, self.players.len());
                    self.players.push(Player::new(player, join.data()));
                }
                Event::Message { player, channel: Channel::UNRELIABLE, data, .. } => {
                    if let Some(index) = self.indices.get(&player) {
                        self.players[*index].obey(data);
                    }
                }
                Event::Message { player, channel, data, .. } => {
                    self.replies.send(server.sender(), player, channel, data);
                }
                Event::Disconnected { player, .. } => self.remove(player),
                _ => {}
            }
            self.replies.notice(server.sender(), event);
        }
    }

    fn remove(&mut self, player: PlayerId) {
        let Some(index) = self.indices.remove(&player) else { return };
        self.players.swap_remove(index);
        if let Some(moved) = self.players.get(index) {
            self.indices.insert(moved.id, index);
        }
    }

    fn send_snapshots(&mut self, server: &mut Server) {
        self.grid.rebuild(self.players.iter().map(|player| player.body));
        let (tick, tick_rate, due) = (self.tick, self.tick_rate, Stamp::of(self.due, server));
        // A round at a time, so that the buffer is small and stays in cache.
        let round = 2 * SNAPSHOTS_PER_TASK * rayon::current_num_threads();
        for (first, players) in (0..).step_by(round).zip(self.players.chunks(round)) {
            self.snapshots.resize(players.len(), [0; Snapshot::SIZE]);
            let work = self.snapshots.par_iter_mut().zip(players).enumerate();
            work.with_min_len(SNAPSHOTS_PER_TASK).for_each(|(offset, (bytes, player))| {
                let Player { body: you, inputs, bad_inputs, .. } = *player;
                let snapshot = Snapshot { tick, tick_rate, due, inputs, bad_inputs, you };
                match self.players.len() <= Snapshot::MAX_NEIGHBOURS + 1 {
                    true => snapshot.write(self.grid.others(first + offset), bytes),
                    false => snapshot.write(self.grid.neighbours(first + offset, you), bytes),
                }
            });
            // Through the handle that holds the echoes, so that each shares its snapshot's datagram.
            for (player, snapshot) in players.iter().zip(&self.snapshots) {
                // A player whose link is too slow for this snapshot gets the next.
                let _ = server.send(player.id, Channel::SEQUENCED, snapshot);
            }
        }
    }
}

impl Player {
    fn new(id: PlayerId, join_data: &[u8]) -> Player {
        let start = if join_data == wire::START_IN_THE_MIDDLE { MIDDLE } else { 0..=u16::MAX };
        let body = Body { name: 0, position: [(); 2].map(|()| fastrand::u16(start.clone())) };
        Player { id, body, steer: [0; 2], seen: Seen::default(), inputs: 0, bad_inputs: 0 }
    }

    fn obey(&mut self, data: &[u8]) {
        match Input::read(data).map(|input| (self.seen.note(input.number), input)) {
            Some((Arrival::Newest, input)) => {
                self.body.name = input.name;
                self.steer = input.steer;
                self.inputs = self.inputs.wrapping_add(1);
            }
            Some((Arrival::Late, _)) => self.inputs = self.inputs.wrapping_add(1),
            Some((Arrival::Forgotten, _)) => {}
            Some((Arrival::Duplicate, _)) | None => {
                self.bad_inputs = self.bad_inputs.saturating_add(1);
            }
        }
    }

    fn walk(&mut self) {
        for (position, step) in self.body.position.iter_mut().zip(self.steer) {
            *position = position.wrapping_add_signed(step.into());
        }
    }
}
