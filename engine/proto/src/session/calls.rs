//! The calls that the native client and the browser's have in common. Each crate has types of its own,
//! since it adds its own ways to connect and to wait, so these are macros that go inside an `impl`.

/// For a type with a field `driver`, which lends its `Session`: `with` as it is, `look` with the time,
/// and `act` with the time and then sends whatever has come of it.
#[macro_export]
#[doc(hidden)]
macro_rules! client_calls {
    () => {
        /// Queues a message, until [`flush`](Self::flush).
        pub fn send(
            &mut self,
            channel: $crate::Channel,
            data: &[u8],
        ) -> Result<(), $crate::SendError> {
            self.send_message($crate::Message::new(channel, data))
        }

        /// Queues a message with a key or a receipt.
        pub fn send_message(
            &mut self,
            message: $crate::Message<'_>,
        ) -> Result<(), $crate::SendError> {
            self.driver.with(|session| session.connection.send(message))
        }

        /// Sends what has been queued. Call it once a tick. It never waits.
        pub fn flush(&mut self) {
            self.driver.act(|session, now| session.connection.flush(now));
        }

        /// Flushes, and closes once the reliable data has arrived or has made no progress for
        /// `connection.close_deadline`. The server is told the code and the first 255 bytes of the text.
        pub fn close(&mut self, code: u32, text: &str) {
            self.driver.stop_dialing();
            self.driver.act(|session, now| session.close(code, text, true, now));
        }

        /// Like [`close`](Self::close), but at once: what is still queued is dropped.
        pub fn abort(&mut self, code: u32, text: &str) {
            self.driver.stop_dialing();
            self.driver.act(|session, now| session.close(code, text, false, now));
        }

        /// Whether messages can be sent.
        pub fn is_connected(&self) -> bool {
            self.driver.with(|session| session.connection.connected().is_some())
        }

        /// How long ago the handshake began, while connected.
        pub fn age(&self) -> Option<std::time::Duration> {
            self.driver.look(|session, now| {
                session.connection.connected().map(|_| now - $crate::time::Time::ZERO)
            })
        }

        /// The state of the link, while connected.
        pub fn link(&self) -> Option<$crate::LinkStats> {
            self.driver.look(|session, now| session.link(now))
        }

        /// How much of a channel's budget is in use.
        pub fn queued(&self, channel: $crate::Channel) -> usize {
            self.driver.with(|session| session.connection.queued(channel))
        }

        /// How many more bytes a channel can send in a tick of this length and have arrive promptly,
        /// while connected. What waits on channels of lower priority does not count.
        pub fn sendable(
            &self,
            channel: $crate::Channel,
            tick: std::time::Duration,
        ) -> Option<usize> {
            self.driver.look(|session, now| session.connection.sendable(channel, tick, now))
        }

        /// Drops what a channel has queued and not sent, from the flush on. That includes the rest of a
        /// large message, of which the server's game then gets nothing.
        pub fn cancel(&mut self, channel: $crate::Channel) {
            self.driver.with(|session| session.connection.cancel(channel));
        }

        /// How far the reliable message has come that the server is in the middle of on this channel.
        pub fn progress(&self, channel: $crate::Channel) -> Option<$crate::Progress> {
            self.driver.with(|session| session.connection.progress(channel))
        }

        /// An estimate of `Server::time`, while connected. It is off by half of the difference between
        /// the two directions' delays.
        pub fn server_time(&self) -> Option<std::time::Duration> {
            self.driver.look(|session, now| session.connection.server_time(now))
        }

        /// An estimate of the tick that the server is in, with its fraction, while connected. It counts
        /// as the `Server::ticker` of this rate does.
        pub fn server_tick(&self, rate: u32) -> Option<f64> {
            self.driver.look(|session, now| session.server_tick(rate, now))
        }

        /// The first of those ticks that will see a message flushed now: the tick to stamp an input
        /// with, and to predict up to. It follows the server's reports of how late datagrams come. On a
        /// lossy link it leaves time for a repeat in the next flush.
        pub fn arrival_tick(&self, rate: u32) -> Option<u64> {
            self.driver.look(|session, now| session.arrival_tick(rate, now))
        }

        /// One of the protocol's counts, by its name in a server's `Stats`, such as `resends`.
        pub fn counter(&self, name: &str) -> Option<u64> {
            self.driver.with(|session| session.counter(name))
        }
    };
}

/// For a type with the fields `client`, a `Client`, and `session`, a `RoomSession`.
#[macro_export]
#[doc(hidden)]
macro_rules! room_calls {
    () => {
        /// Queues a message with key 0, until [`flush`](Self::flush).
        pub fn send(&mut self, to: To, channel: Channel, data: &[u8]) -> Result<(), SendError> {
            self.send_keyed(to, channel, 0, data)
        }

        /// Queues a message that supersedes only those with the same target and key, as
        /// [`Room::message`] describes.
        pub fn send_keyed(
            &mut self,
            to: To,
            channel: Channel,
            key: u16,
            data: &[u8],
        ) -> Result<(), SendError> {
            self.client.send_message(self.session.room.message(to, channel, key, data)?)
        }

        /// Queues a message for up to 255 members, as [`Room::message_to_many`] describes.
        pub fn send_many(
            &mut self,
            members: &[MemberId],
            channel: Channel,
            key: u16,
            data: &[u8],
        ) -> Result<(), SendError> {
            self.client
                .send_message(self.session.room.message_to_many(members, channel, key, data)?)
        }

        /// Queues a command, and returns the number that its [answer](RoomEvent::Answered) will carry.
        pub fn command(&mut self, command: &Command) -> Result<u32, SendError> {
            let (number, message) = self.session.room.command(command)?;
            self.client.send_message(message).map(|()| number)
        }

        /// Sends what has been queued. Call it once a tick.
        pub fn flush(&mut self) {
            self.client.flush();
        }

        /// Flushes and leaves without waiting. `Disconnected` follows.
        pub fn leave(&mut self) {
            self.client.close(0, "left the room");
        }

        /// Who is there and who is host, as of the last poll.
        pub fn room(&self) -> &Room {
            &self.session.room
        }

        /// The connection to the relay, for the state of its link and the server's clock.
        pub fn connection(&self) -> &Client {
            &self.client
        }

        /// The time left for a welcome that is due. When none is left, it ends the connection.
        fn await_welcome(&mut self) -> Option<std::time::Duration> {
            let left = self.session.time_for_welcome(|| self.client.age())?;
            if left.is_zero() {
                self.client.abort(0, $crate::session::NO_WELCOME);
            }
            Some(left)
        }
    };
}
