// Generated from bindings/src: run `.ci/browser types` instead of editing it.

export type Bytes = Uint8Array<ArrayBuffer>;

/** Names a member within one room. Ids rise from 1, and a room never uses one twice. */
export type MemberId = number;

export type Owner = "room" | "host" | MemberId;

/** A property's name, or a retained message's 32-bit number. */
export type Key = string | number;

export type ReasonKind =
  | "closed"
  | "closedByPeer"
  | "rejected"
  | "refused"
  | "shutdown"
  | "timedOut"
  | "stalled"
  | "protocolViolation"
  | "memoryLimit"
  | "unreachable"
  | "unresolved"
  | "datagramTooLarge"
  | "wrongServerKey"
  | "reset";

export type Refusal =
  | "other"
  | "full"
  | "draining"
  | "busy"
  | "wireVersion"
  | "game"
  | "gameVersion"
  | "channels"
  | "ticketRequired"
  | "ticketInvalid"
  | "ticketExpired"
  | "ticketUsed"
  | "ticketAudience";

export type Departure =
  | "quit"
  | "lost"
  | "tooSlow"
  | "removed"
  | "kicked"
  | "banned";

/** Why a message or a command was not queued. After `full`, a `writable` event follows. */
export type SendFailure =
  | "full"
  | "notConnected"
  | "tooLarge"
  | "unknownChannel";

/** Why the relay did not carry out a command. */
export type Denial =
  | "unsupported"
  | "notHost"
  | "noSuchMember"
  | "conflict"
  | "overLimit"
  | "forbidden";

/** The limit behind `overLimit`. */
export type RoomLimit =
  | "memberState"
  | "roomState"
  | "serverState"
  | "listedValue"
  | "listedProperties"
  | "bans"
  | "capacity";

/** Why the relay did not let a player in, or put them out. */
export type Dismissal =
  | "badRequest"
  | "wrongRoom"
  | "roomFull"
  | "tooManyRooms"
  | "tooSlow"
  | "badMessage"
  | "tooLarge"
  | "overloaded"
  | "noSuchRoom"
  | "roomExists"
  | "roomLocked"
  | "kicked"
  | "banned"
  | "placeGone"
  | "replaced"
  | "tooManyGuesses"
  | "refused"
  | "notInvited";

/** Why a connection ended or never began. */
export interface Reason {
  kind: ReasonKind;
  /** A sentence. It may quote the server, so show it as text and never as HTML. */
  message: string;
  /** For `closed`, `closedByPeer` and `rejected`: the game's own code. */
  code: number | undefined;
  /** The words that go with the code, unchecked and unescaped. */
  text: string | undefined;
  /** For `refused`. */
  refusal: Refusal | undefined;
  /** In a room: the relay's cause, if it was the relay that ended the connection. */
  dismissal: Dismissal | undefined;
}

export interface LinkStats {
  /** The smoothed round-trip time. */
  rtt: number;
  /** Its mean deviation. */
  jitter: number;
  /** The time since the server was last heard. The other figures stand still while it grows. */
  silence: number;
  /** The share of the last hundred or so datagrams sent that were lost, from 0 to 1. */
  loss: number;
  /** The same for the datagrams that the server sent. */
  incomingLoss: number;
  /** The bytes a second that the link is taken to carry. */
  rate: number;
  /** The most bytes that this end now puts in a datagram. */
  datagramSize: number;
  /** The parity sent with the latest fragmented message, as a share of its size. */
  parity: number;
  /** The share of recent fragmented messages received that needed their parity. */
  repaired: number;
}

/** How much has arrived of a large message, in bytes. */
export interface Progress {
  received: number;
  total: number;
}

export interface Member {
  id: MemberId;
  /** The account that their ticket vouches for. */
  account: bigint | undefined;
  /** What they say of themselves. Nobody has checked it. */
  profile: Bytes;
}

export interface Entry {
  owner: Owner;
  key: Key;
  value: Bytes;
  /** Who wrote it. */
  by: MemberId;
  /** Counts the room's writes, from 1. */
  version: bigint;
}

export interface Page {
  /** Oldest first. Under a narrow filter there may be none although more pages follow. */
  rooms: Array<Listing>;
  next: bigint | undefined;
}

/** A room on the list. Other players chose its name and properties, and nobody has checked them. */
export interface Listing {
  name: string;
  capacity: number;
  free: number;
  locked: boolean;
  properties: Map<string, Bytes>;
}

/** What seldom changes after the welcome. */
export interface RoomSummary {
  name: string;
  capacity: number;
  listed: boolean;
  code: string | undefined;
  secret: string | undefined;
}

export interface NotQueued {
  kind: SendFailure;
  message: string;
}

export interface Denied {
  kind: Denial;
  message: string;
  limit: RoomLimit | undefined;
}

export type ClientEvent =
  | {
    type: "connected";
  }
  | {
    type: "message";
    channel: number;
    data: Bytes;
    /** How long it had waited in the client when it was polled. */
    age: number;
  }
  /** If not `delivered`, the message may or may not have arrived. */
  | {
    type: "receipt";
    tag: bigint;
    delivered: boolean;
  }
  /** A channel that was `full` has room again. */
  | {
    type: "writable";
    channel: number;
  }
  /** Words for every player from whoever runs the server, unchecked and unescaped. */
  | {
    type: "announcement";
    text: string;
  }
  /** The server takes no new players, and will shut down. */
  | {
    type: "draining";
    timeLeft: number | undefined;
  }
  | {
    type: "disconnected";
    reason: Reason;
    /** Whether either side sent reliable data that the other's game did not get. */
    dataLeft: boolean;
  };

export type RoomEvent =
  /** `joined` for each other member follows, and `changed` for each piece of state. */
  | {
    type: "welcomed";
    me: MemberId;
    host: MemberId;
  }
  | {
    type: "joined";
    member: Member;
  }
  | {
    type: "left";
    member: Member;
    departure: Departure;
  }
  /** The room holds a member's slot, until they are `back` or have `left`. */
  | {
    type: "away";
    id: MemberId;
  }
  | {
    type: "back";
    id: MemberId;
  }
  | {
    type: "hostChanged";
    host: MemberId;
  }
  | {
    type: "locked";
    locked: boolean;
  }
  | {
    type: "reconfigured";
    capacity: number;
    listed: boolean;
  }
  | {
    type: "message";
    /** The relay fills this in, so it cannot be forged. */
    from: MemberId;
    /** Whether it was addressed to this member: alone, in a list, or as the host. */
    direct: boolean;
    group: number | undefined;
    channel: number;
    key: number;
    data: Bytes;
    /** How long it had waited in the client when it was polled. */
    age: number;
  }
  /** An `Entry` was written, or removed if it has no value. */
  | {
    type: "changed";
    owner: Owner;
    key: Key;
    value: Bytes | undefined;
    by: MemberId;
    version: bigint;
  }
  /** This and the rest are as in `ClientEvent`. */
  | {
    type: "writable";
    channel: number;
  }
  | {
    type: "announcement";
    text: string;
  }
  | {
    type: "draining";
    timeLeft: number | undefined;
  }
  | {
    type: "disconnected";
    reason: Reason;
    dataLeft: boolean;
  };

/** The events that settle a command's promise. The game never sees them. */
export type Answer =
  | {
    type: "answered";
    command: number;
    denial: Denied | undefined;
  }
  | {
    type: "listed";
    command: number;
    page: Page;
  };
