//! The one class that the module exports: a client, or a member of a room.

use drumfire_browser::rooms::{Command, RoomClient, To};
use drumfire_browser::{Client, Message, SendError};
use js_sys::{Array, Function};
use wasm_bindgen::prelude::*;

use crate::input::{Input, Thrown, type_error};
use crate::output::{ToJs, array, milliseconds};
use crate::values::{KeyedEntry, NotQueued};
use crate::{events, options};

#[wasm_bindgen]
pub struct Session(Role);

enum Role {
    Client(Client),
    Member(Box<RoomClient>),
}

/// `undefined`, or why the message was not queued.
fn sent(outcome: Result<(), SendError>) -> Thrown<JsValue> {
    Ok(outcome.err().map(NotQueued).to_js())
}

impl Session {
    fn connection(&self) -> &Client {
        match &self.0 {
            Role::Client(client) => client,
            Role::Member(member) => member.connection(),
        }
    }

    fn client(&mut self) -> Thrown<&mut Client> {
        let Role::Client(client) = &mut self.0 else { return Err(type_error("this is a room")) };
        Ok(client)
    }

    fn in_room(&mut self) -> Thrown<&mut RoomClient> {
        let Role::Member(member) = &mut self.0 else { return Err(type_error("this is no room")) };
        Ok(member)
    }
}

/// What both roles have.
#[wasm_bindgen]
impl Session {
    pub fn on_events(&self, callback: Function) {
        self.connection().on_events(move || _ = callback.call0(&JsValue::UNDEFINED));
    }

    pub fn poll(&mut self) -> JsValue {
        match &mut self.0 {
            Role::Client(client) => {
                let frame = client.poll();
                array(frame.iter().filter_map(|event| events::of_client(&event, client)))
            }
            Role::Member(member) => array(member.poll().into_iter().filter_map(|event| {
                let client = member.connection();
                events::of_room(&event, client).or_else(|| events::answer(&event, client))
            })),
        }
    }

    pub fn flush(&mut self) {
        match &mut self.0 {
            Role::Client(client) => client.flush(),
            Role::Member(member) => member.flush(),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.connection().is_connected()
    }

    pub fn transport(&self) -> JsValue {
        self.connection().transport().map(|transport| transport.name()).into()
    }

    pub fn link(&self) -> JsValue {
        self.connection().link().to_js()
    }

    pub fn queued(&self, channel: JsValue) -> Thrown<usize> {
        Ok(self.connection().queued(Input("channel", channel).channel()?))
    }

    pub fn sendable(&self, tick: JsValue, channel: JsValue) -> Thrown<usize> {
        let (client, tick) = (self.connection(), Input("tick", tick).milliseconds()?);
        let sendable = match channel.is_undefined() {
            true => client.link().map(|link| link.sendable(tick)),
            false => client.sendable(Input("channel", channel).channel()?, tick),
        };
        Ok(sendable.unwrap_or(0))
    }

    pub fn progress(&self, channel: JsValue) -> Thrown<JsValue> {
        Ok(self.connection().progress(Input("channel", channel).channel()?).to_js())
    }

    pub fn server_time(&self) -> Option<f64> {
        self.connection().server_time().map(milliseconds)
    }

    pub fn server_tick(&self, rate: JsValue) -> Thrown<Option<f64>> {
        Ok(self.connection().server_tick(Input("rate", rate).whole()?))
    }

    pub fn arrival_tick(&self, rate: JsValue) -> Thrown<Option<f64>> {
        Ok(self.connection().arrival_tick(Input("rate", rate).whole()?).map(|tick| tick as f64))
    }

    pub fn counter(&self, name: JsValue) -> Thrown<Option<f64>> {
        Ok(self.connection().counter(&Input("name", name).text()?).map(|count| count as f64))
    }

    /// Ends a connection that nobody will use.
    pub fn cancel(&mut self) {
        match &mut self.0 {
            Role::Client(client) => client.abort(0, "cancelled"),
            Role::Member(member) => member.leave(),
        }
    }
}

/// A client.
#[wasm_bindgen]
impl Session {
    pub fn connect(server: JsValue, options: JsValue) -> Thrown<Session> {
        let (gateway, config) = options::connection(server, options)?;
        Ok(Session(Role::Client(Client::begin_connect(gateway, config).map_err(type_error)?)))
    }

    pub fn send(&mut self, channel: JsValue, data: JsValue, options: JsValue) -> Thrown<JsValue> {
        let data = Input("data", data).bytes()?;
        let mut message = Message::new(Input("channel", channel).channel()?, &data);
        Input("options", options).fields(|field| {
            message = match field.0 {
                "key" => message.key(field.whole()?),
                "receipt" => message.receipt(field.whole()?),
                _ => return Err(field.unknown()),
            };
            Ok(())
        })?;
        sent(self.client()?.send_message(message))
    }

    pub fn cancel_channel(&mut self, channel: JsValue) -> Thrown<()> {
        self.client()?.cancel(Input("channel", channel).channel()?);
        Ok(())
    }

    pub fn close(&mut self, code: JsValue, text: JsValue, at_once: bool) -> Thrown<()> {
        let end = if at_once { Client::abort } else { Client::close };
        end(self.client()?, Input("code", code).whole()?, &Input("text", text).text()?);
        Ok(())
    }
}

/// A member.
#[wasm_bindgen]
impl Session {
    pub fn join(server: JsValue, request: JsValue, options: JsValue) -> Thrown<Session> {
        let (gateway, config) = options::connection(server, options)?;
        let member = RoomClient::begin_join(gateway, config, &options::request(request)?);
        Ok(Session(Role::Member(Box::new(member.map_err(type_error)?))))
    }

    pub fn send_to(
        &mut self,
        to: JsValue,
        channel: JsValue,
        data: JsValue,
        options: JsValue,
    ) -> Thrown<JsValue> {
        let (channel, data) = (Input("channel", channel).channel()?, Input("data", data).bytes()?);
        let (to, mut key) = (Input("to", to), 0);
        Input("options", options).fields(|field| match field.0 {
            "key" => field.whole().map(|given| key = given),
            _ => Err(field.unknown()),
        })?;
        if Array::is_array(&to.1) {
            let members: Vec<_> = to.items()?.iter().map(Input::member).collect::<Thrown<_>>()?;
            return sent(self.in_room()?.send_many(&members, channel, key, &data));
        }
        let to = if to.1.is_object() {
            To::Group(Input("group", js_sys::Reflect::get(&to.1, &"group".into())?).whole()?)
        } else if to.1.is_string() {
            to.one_of(&[("others", To::Others), ("host", To::Host)])?
        } else {
            To::Member(to.member()?)
        };
        sent(self.in_room()?.send_keyed(to, channel, key, &data))
    }

    /// The number that the answer will carry, or why the command was not queued.
    pub fn command(&mut self, name: &str, arguments: Array) -> Thrown<JsValue> {
        let argument = |index, name| Input(name, arguments.get(index));
        let command = match name {
            "set" | "remove" => {
                let value = (name == "set").then(|| argument(3, "value").bytes()).transpose()?;
                let mut expected = None;
                argument(2, "options").fields(|field| match field.0 {
                    "ifVersion" => field.whole().map(|version| expected = Some(version)),
                    _ => Err(field.unknown()),
                })?;
                let (scope, key) = (argument(0, "scope").scope()?, argument(1, "key").key()?);
                Command::Write { scope, key, value: value.map(Into::into), expected }
            }
            "list" => Command::List(options::query(arguments.get(0))?),
            "subscribe" => Command::Subscribe(argument(0, "group").whole()?),
            "unsubscribe" => Command::Unsubscribe(argument(0, "group").whole()?),
            "kick" => Command::Kick(argument(0, "id").member()?),
            "ban" => Command::Ban(argument(0, "id").member()?),
            "lock" => Command::Lock(argument(0, "locked").flag()?),
            "handOver" => Command::HandOver(argument(0, "id").member()?),
            "setCapacity" => Command::SetCapacity(argument(0, "capacity").whole()?),
            "setListed" => Command::SetListed(argument(0, "listed").flag()?),
            "setListedProperty" | "removeListedProperty" => {
                let value = (name == "setListedProperty").then(|| argument(1, "value").bytes());
                let (name, value) = (argument(0, "name").text()?, value.transpose()?);
                Command::SetListedProperty { name, value: value.map(Into::into) }
            }
            _ => return Err(type_error("no such command")),
        };
        Ok(match self.in_room()?.command(&command) {
            Ok(number) => number.to_js(),
            Err(error) => NotQueued(error).to_js(),
        })
    }

    pub fn leave(&mut self) -> Thrown<()> {
        self.in_room().map(RoomClient::leave)
    }

    pub fn summary(&mut self) -> Thrown<JsValue> {
        Ok(self.in_room()?.room().to_js())
    }

    pub fn me(&mut self) -> Thrown<u32> {
        Ok(self.in_room()?.room().me().map_or(0, |id| id.to_bits()))
    }

    pub fn host(&mut self) -> Thrown<u32> {
        Ok(self.in_room()?.room().host().map_or(0, |id| id.to_bits()))
    }

    pub fn is_locked(&mut self) -> Thrown<bool> {
        Ok(self.in_room()?.room().is_locked())
    }

    pub fn members(&mut self) -> Thrown<JsValue> {
        Ok(array(self.in_room()?.room().members().map(ToJs::to_js)))
    }

    pub fn member(&mut self, id: JsValue) -> Thrown<JsValue> {
        Ok(self.in_room()?.room().member(Input("id", id).member()?).to_js())
    }

    pub fn is_away(&mut self, id: JsValue) -> Thrown<bool> {
        Ok(self.in_room()?.room().is_away(Input("id", id).member()?))
    }

    pub fn get(&mut self, owner: JsValue, key: JsValue) -> Thrown<JsValue> {
        let (owner, key) = (Input("owner", owner).owner()?, Input("key", key).key()?);
        let entry = self.in_room()?.room().get(owner, key.clone());
        Ok(entry.map(|entry| KeyedEntry { owner, key: &key, entry }).to_js())
    }

    pub fn entries(&mut self) -> Thrown<JsValue> {
        let entries = self.in_room()?.room().entries();
        Ok(array(entries.map(|(owner, key, entry)| KeyedEntry { owner, key, entry }.to_js())))
    }
}
