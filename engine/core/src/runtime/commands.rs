//! The commands other than sends that the game's threads give a shard.

use std::sync::Arc;

use drumfire_proto::message::SendCost;
use drumfire_proto::slots::PlayerSlot;
use drumfire_proto::{Channel, Reason, command_batch};

use super::inbox::InboxShared;

pub type CommandBatch = command_batch::CommandBatch<Control>;
pub type Command = command_batch::Command<Control>;

/// Everything but sending.
#[derive(Debug)]
pub enum Control {
    /// Tell the game when this message would fit.
    Watch(Channel, SendCost),
    /// With the kept slot that the player is to have.
    Accept(Option<Arc<PlayerSlot>>),
    SetAccount(u64),
    StopReceiving,
    /// Whether the player's reliable messages are to wait.
    Pause(bool),
    PauseChannel(Channel, bool),
    Cancel(Channel),
    Close(Box<Reason>),
    /// A close that flushes nothing.
    Abort(Box<Reason>),
    Move(Arc<InboxShared>),
}
