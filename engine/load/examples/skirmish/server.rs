//! The authoritative server. It moves everyone, judges shots, and sends each player what they can
//! see, as a delta against the last snapshot that they are known to have.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use drumfire::settings::section;
use drumfire::settings::syntax::Count;
use drumfire::{Error, Event, Message, PlayerId, Server, Ticker};

use crate::map::{Map, Position, SIDE, distance};
use crate::wire::{self, Body, EVENTS, HISTORY, Head, Input, MAP, Notice, SIGHT, STATE, View};

pub const MAP_SEED: u64 = 7;
pub const MAX_STEP: i8 = 3;
const FULL_HEALTH: u8 = 3;
/// All that a player can see is in their own cell of the grid or in one beside it.
const CELLS: usize = SIDE as usize / SIGHT as usize;

section! {
    pub struct Rules {
        "skirmish.range" range: u32 = "300", Count(1, SIGHT), "How far a shot carries.";
        "skirmish.reload_ticks" reload_ticks: u32 = "15", Count(1, 600), "The ticks between two shots.";
    }
}

struct Skirmish {
    rules: Rules,
    map: Map,
    rng: fastrand::Rng,
    tick: u32,
    next_id: u32,
    players: BTreeMap<PlayerId, Player>,
    grid: Vec<Vec<Body>>,
    buffer: Vec<u8>,
}

struct Player {
    body: Body,
    input: Input,
    inputs: u32,
    reloaded_at: u32,
    /// The views that were sent, oldest first, and the newest whose receipt has come.
    sent: VecDeque<(u32, View)>,
    receipted: u32,
}

/// Plays until `is_over`, and reports the seconds that each tick takes.
pub fn run(
    mut server: Server,
    rules: Rules,
    report: impl Fn(f64),
    mut is_over: impl FnMut(&Server) -> bool,
) -> Result<(), Error> {
    let mut rng = fastrand::Rng::with_seed(MAP_SEED);
    let (map, grid) = (Map::generate(&mut rng), vec![Vec::new(); CELLS * CELLS]);
    let (players, buffer) = Default::default();
    let mut game = Skirmish { rules, map, rng, tick: 1, next_id: 1, players, grid, buffer };
    let period = Duration::from_secs(1) / wire::TICK_RATE;
    let (mut ticker, began) = (Ticker::every(period), server.time());
    while !is_over(&server) {
        let tick_began = server.time();
        for event in &server.poll()? {
            game.handle(event, &mut server);
        }
        game.move_everyone();
        game.send_snapshots(began + period * (game.tick - 1), &mut server);
        server.flush();
        report((server.time() - tick_began).as_secs_f64());
        game.tick += 1 + ticker.wait();
    }
    Ok(())
}

impl Skirmish {
    fn handle(&mut self, event: Event<'_>, server: &mut Server) {
        match event {
            Event::Connected { player, .. } => self.admit(player, server),
            Event::Disconnected { player, .. } => _ = self.players.remove(&player),
            Event::Receipt { player, tag, delivered: true, .. } => {
                self.players
                    .entry(player)
                    .and_modify(|player| player.receipted = player.receipted.max(tag as u32));
            }
            Event::Message { player, channel: STATE, data, .. } => {
                if let Some((player, input)) = self.players.get_mut(&player).zip(Input::read(data))
                {
                    player.input = input;
                    player.inputs = player.inputs.wrapping_add(1);
                }
            }
            Event::Message { player, channel: EVENTS, data: &[a, b, c, d], .. } => {
                let hit = self.shoot(player, u32::from_be_bytes([a, b, c, d]), server);
                notify(server, player, hit.map_or(Notice::Missed, |()| Notice::Hit));
            }
            _ => {}
        }
    }

    fn admit(&mut self, id: PlayerId, server: &mut Server) {
        // All players share the one copy of the map while it is queued.
        if server.sender().send_message(id, Message::shared(MAP, &self.map.0)).is_err() {
            return server.sender().close(id, 1, "the server is too busy to send the map");
        }
        let position = self.map.open_place(&mut self.rng);
        let body = Body { id: self.next_id, position, health: FULL_HEALTH };
        self.next_id += 1;
        let (input, sent) = Default::default();
        self.players
            .insert(id, Player { body, input, inputs: 0, reloaded_at: 0, sent, receipted: 0 });
    }

    /// Returns whether it hit.
    fn shoot(&mut self, shooter: PlayerId, target: u32, server: &mut Server) -> Option<()> {
        let shooter =
            self.players.get_mut(&shooter).filter(|player| player.reloaded_at <= self.tick)?;
        shooter.reloaded_at = self.tick + self.rules.reload_ticks;
        let from = shooter.body;
        let victim =
            self.players.values_mut().map(|it| &mut it.body).find(|body| body.id == target)?;
        (target != from.id && distance(from.position, victim.position) <= self.rules.range)
            .then_some(())?;
        victim.health -= 1;
        if victim.health == 0 {
            let place = victim.position;
            victim.position = self.map.open_place(&mut self.rng);
            victim.health = FULL_HEALTH;
            for (id, player) in &self.players {
                if player.body.id == target || distance(player.body.position, place) <= SIGHT {
                    notify(server, *id, Notice::Killed { victim: target });
                }
            }
        }
        Some(())
    }

    fn move_everyone(&mut self) {
        self.grid.iter_mut().for_each(Vec::clear);
        for Player { body, input, .. } in self.players.values_mut() {
            let step = input.step.map(|step| step.clamp(-MAX_STEP, MAX_STEP));
            body.position = self.map.step(body.position, step).unwrap_or(body.position);
            let [column, row] = cell(body.position);
            self.grid[row * CELLS + column].push(*body);
        }
    }

    fn send_snapshots(&mut self, due: Duration, server: &mut Server) {
        let tick = self.tick;
        for (id, player) in &mut self.players {
            let view = view_of(&player.body, &self.grid);
            // Without a receipt that is recent enough, the snapshot is a whole one.
            player.sent.retain(|(sent, _)| *sent >= player.receipted && sent + HISTORY > tick);
            let baseline = player.sent.front().filter(|(sent, _)| *sent == player.receipted);
            let (baseline, old) = baseline.map_or((0, &[][..]), |(sent, view)| (*sent, view));
            let (you, last_input, inputs) = (player.body.id, player.input.number, player.inputs);
            let head = Head { tick, baseline, due, you, last_input, inputs };
            wire::write_snapshot(head, old, &view, &mut self.buffer);
            let message = Message::new(STATE, &self.buffer).receipt(tick.into());
            if server.sender().send_message(*id, message).is_ok() {
                player.sent.push_back((tick, view));
            }
        }
    }
}

/// A player who is too far behind for another notice cannot go on.
fn notify(server: &mut Server, player: PlayerId, notice: Notice) {
    if server.send(player, EVENTS, &notice.to_bytes()).is_err() {
        server.sender().abort(player, 2, "too slow");
    }
}

fn cell(position: Position) -> [usize; 2] {
    position.map(|coordinate| usize::from(coordinate) / SIGHT as usize)
}

/// The player and the nearest of those in sight.
fn view_of(own: &Body, grid: &[Vec<Body>]) -> View {
    let [columns, rows] = cell(own.position).map(|own| own.saturating_sub(1)..(own + 2).min(CELLS));
    let cells = rows.flat_map(|row| &grid[row * CELLS..][columns.clone()]);
    let away = |body: &Body| distance(own.position, body.position);
    let mut view: View = cells.flatten().filter(|body| away(body) <= SIGHT).copied().collect();
    if view.len() > wire::MAX_IN_VIEW {
        view.select_nth_unstable_by_key(wire::MAX_IN_VIEW, |body| (body.id != own.id, away(body)));
        view.truncate(wire::MAX_IN_VIEW);
    }
    view.sort_unstable_by_key(|body| body.id);
    view
}
