//! A relay and any number of players, each of whom keeps what they were told.

use std::time::{Duration, SystemTime};

use drumfire::rooms::{
    Command, Denial, Dismissal, Key, MemberId, Owner, Page, Query, RelayConfig, Request, Room,
    RoomEvent, Scope, To,
};
use drumfire::simulator::ClientId;
use drumfire::{Channel, Config, Event, Reason, Ticket, TicketKey};
use drumfire_tests::scenarios::Steps;
use drumfire_tests::scenarios::relay::Rooms;

pub const STEP: Duration = Duration::from_millis(10);
pub const SECOND: Duration = Duration::from_secs(1);
pub const LAN: &str = "rtt=2ms";

pub struct World {
    pub rooms: Rooms,
    pub players: Vec<Player>,
    /// That of those who join from now on.
    pub link: &'static str,
    key: TicketKey,
}

pub struct Player {
    pub client: ClientId,
    pub room: Room,
    pub events: Vec<RoomEvent>,
    /// Set once the connection has ended.
    pub end: Option<Option<Dismissal>>,
    pub crashed: bool,
    /// Whether their game has stopped polling, while their connection goes on.
    pub is_frozen: bool,
    /// How many of their messages have a delivered receipt.
    pub receipts: usize,
}

impl World {
    pub fn new(link: &'static str) -> World {
        World::with(1, link, Config::default(), |_| {})
    }

    pub fn with(
        seed: u64,
        link: &'static str,
        config: Config,
        change: impl FnOnce(&mut RelayConfig),
    ) -> World {
        let (key, mut relay) = (TicketKey::generate(), RelayConfig::default());
        change(&mut relay);
        let config = config.with_ticket_key(key.clone()).with("tickets.required", "false").unwrap();
        let rooms = Rooms::with(seed, config, relay);
        World { rooms, players: Vec::new(), link, key }
    }

    /// With room for one member to write all of a room's state.
    pub fn roomy(config: Config) -> World {
        World::with(1, LAN, config, |relay| relay.member_state = relay.state)
    }

    pub fn ticket(&self, account: u64, room: Option<&str>) -> Config {
        let ticket = Ticket::new(account, "", SystemTime::now() + 3600 * SECOND);
        let ticket = room.iter().fold(ticket, |ticket, room| ticket.with_room(room));
        Config::default().with_pass(self.key.mint(&ticket).unwrap())
    }

    /// Starts a join, and returns the player's number.
    pub fn start(&mut self, request: &Request, config: Config) -> usize {
        let path = self.rooms.sim.network.add_path(self.link);
        let client = self.rooms.sim.add_client(path, &request.apply(config).unwrap());
        let (room, events, end, crashed, is_frozen, receipts) = Default::default();
        self.players.push(Player { client, room, events, end, crashed, is_frozen, receipts });
        self.players.len() - 1
    }

    pub fn outcome(&mut self, who: usize) -> Result<usize, Dismissal> {
        self.until(|world| world.room(who).me().is_some() || world.players[who].end.is_some());
        self.players[who].end.map_or(Ok(who), |end| Err(end.expect("the relay gave a cause")))
    }

    pub fn join(&mut self, request: &Request) -> Result<usize, Dismissal> {
        let who = self.start(request, Config::default());
        self.outcome(who)
    }

    pub fn join_as(
        &mut self,
        account: u64,
        room: Option<&str>,
        request: &Request,
    ) -> Result<usize, Dismissal> {
        let who = self.start(request, self.ticket(account, room));
        self.outcome(who)
    }

    /// So many join, and forget what they were told.
    pub fn party<const N: usize>(&mut self, request: &Request) -> [usize; N] {
        let party = [(); N].map(|()| self.join(request).unwrap());
        self.forget();
        party
    }

    pub fn forget(&mut self) {
        self.run(SECOND);
        self.players.iter_mut().for_each(|player| player.events.clear());
    }

    pub fn room(&self, who: usize) -> &Room {
        &self.players[who].room
    }

    pub fn id(&self, who: usize) -> MemberId {
        self.room(who).me().unwrap()
    }

    /// The request with which a member comes back.
    pub fn returning(&self, who: usize) -> Request {
        Request::returning(self.room(who).secret().unwrap())
    }

    pub fn step(&mut self) {
        let now = self.rooms.sim.now();
        for player in self.players.iter().filter(|it| it.is_running()) {
            self.rooms.sim.client(player.client).flush(now);
        }
        self.rooms.step(STEP);
        for player in self.players.iter_mut().filter(|it| it.is_running() && !it.is_frozen) {
            for event in &self.rooms.sim.client(player.client).poll() {
                if let Event::Receipt { delivered: true, .. } = event {
                    player.receipts += 1;
                }
                player.events.extend(player.room.handle(event));
            }
            if let Some(RoomEvent::Disconnected { reason, .. }) = player.events.last() {
                player.end = Some(Dismissal::of(reason));
            }
        }
    }

    pub fn run(&mut self, time: Duration) {
        (0..time.as_millis() / STEP.as_millis()).for_each(|_| self.step());
    }

    #[track_caller]
    pub fn until(&mut self, done: impl Fn(&World) -> bool) {
        let limit = self.rooms.sim.elapsed() + 60 * SECOND;
        while !done(self) {
            assert!(self.rooms.sim.elapsed() < limit, "it never happened");
            self.step();
        }
    }

    pub fn crash(&mut self, who: usize) {
        self.players[who].crashed = true;
        self.rooms.sim.freeze(self.players[who].client, true);
    }

    pub fn leave(&mut self, who: usize) {
        self.rooms.sim.close_client(self.players[who].client);
    }

    pub fn say(&mut self, who: usize, to: To, data: &[u8]) {
        self.say_on(who, to, (Channel::ORDERED, 0), data);
    }

    pub fn say_on(&mut self, who: usize, to: To, channel: (Channel, u16), data: &[u8]) {
        assert!(self.try_say(who, to, channel, data), "the client refused it");
    }

    pub fn try_say(
        &mut self,
        who: usize,
        to: To,
        (channel, key): (Channel, u16),
        data: &[u8],
    ) -> bool {
        let player = &mut self.players[who];
        let client = self.rooms.sim.client(player.client);
        let message = player.room.message(to, channel, key, data);
        message.and_then(|message| client.send_message(message.receipt(0))).is_ok()
    }

    /// The present, in a form that [`age`](Self::age) reads.
    pub fn stamp(&self) -> [u8; 8] {
        (self.rooms.sim.elapsed().as_micros() as u64).to_le_bytes()
    }

    pub fn age(&self, stamped: &[u8]) -> Duration {
        let micros = u64::from_le_bytes(*stamped.first_chunk().unwrap());
        self.rooms.sim.elapsed() - Duration::from_micros(micros)
    }

    /// Has a member add so many entries of the largest size to the room's state.
    pub fn furnish(&mut self, who: usize, entries: u32) {
        let first = 1000 * (who as u32 + 1);
        let write = |key| self.send(who, &Command::set(Scope::Room, key, &[0; 16_000])).unwrap();
        let last = (first..first + entries).map(write).last().unwrap();
        self.answer(who, last).unwrap();
    }

    /// How a join ends, if the relay or the server turns it down.
    pub fn refusal(&mut self, request: &Request) -> Option<Reason> {
        let who = self.start(request, Config::default());
        self.until(|world| world.room(who).me().is_some() || world.players[who].end.is_some());
        match self.players[who].events.last() {
            Some(RoomEvent::Disconnected { reason, .. }) => Some(reason.clone()),
            _ => None,
        }
    }

    /// Queues a command, if there is room, and returns its number.
    pub fn send(&mut self, who: usize, command: &Command) -> Option<u32> {
        let player = &mut self.players[who];
        let (number, message) = player.room.command(command).unwrap();
        self.rooms.sim.client(player.client).send_message(message).ok().map(|()| number)
    }

    pub fn answer(&mut self, who: usize, number: u32) -> Result<(), Denial> {
        let answer = |world: &World| {
            world.players[who].events.iter().rev().find_map(|event| match event {
                RoomEvent::Answered { command, outcome, .. } if *command == number => {
                    Some(*outcome)
                }
                _ => None,
            })
        };
        self.until(|world| answer(world).is_some());
        answer(self).unwrap()
    }

    pub fn ask(&mut self, who: usize, command: Command) -> Result<(), Denial> {
        let number = self.send(who, &command).unwrap();
        self.answer(who, number)
    }

    pub fn list(&mut self, who: usize, query: Query) -> Page {
        self.ask(who, Command::List(query)).unwrap();
        let page = self.players[who].events.drain(..).rev().find_map(|event| match event {
            RoomEvent::Listed { page, .. } => Some(page),
            _ => None,
        });
        page.unwrap()
    }

    /// In words, what a player has been told since they were last asked, once a second has passed.
    pub fn story(&mut self, who: usize) -> Vec<String> {
        self.run(SECOND);
        self.players[who].events.drain(..).filter_map(tell).collect()
    }
}

impl Player {
    pub fn is_running(&self) -> bool {
        self.end.is_none() && !self.crashed
    }
}

fn tell(event: RoomEvent) -> Option<String> {
    Some(match event {
        RoomEvent::Welcomed { me, host, .. } => format!("I am {me}, host {host}"),
        RoomEvent::Joined { member, .. } => format!("{} joined", member.id()),
        RoomEvent::Left { member, departure, .. } => format!("{} {departure}", member.id()),
        RoomEvent::Away { member, .. } => format!("{member} away"),
        RoomEvent::Back { member, .. } => format!("{member} back"),
        RoomEvent::HostChanged { host, .. } => format!("host {host}"),
        RoomEvent::Locked { locked, .. } => format!("locked {locked}"),
        RoomEvent::Message { from, group, data, .. } => {
            let group = group.map_or(String::new(), |group| format!(" in {group}"));
            format!("{from}{group}: {}", data.escape_ascii())
        }
        RoomEvent::Changed { owner, key, value, .. } => {
            let owner = if let Owner::Member(id) = owner { id.to_string() } else { "room".into() };
            let value = value.map_or("gone".into(), |value| value.escape_ascii().to_string());
            match key {
                Key::Property(name) => format!("{owner}.{name}={value}"),
                Key::Retained(number) => format!("{owner}#{number}={value}"),
            }
        }
        RoomEvent::Disconnected { reason, .. } => format!("out: {:?}", Dismissal::of(&reason)?),
        _ => return None,
    })
}
