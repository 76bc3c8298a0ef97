// The package's types. Nothing loads this file at run time. Times are in milliseconds.

export * from "./index.js";

/** A string is sent as its UTF-8. */
export type Data = string | ArrayBuffer | ArrayBufferView;
export type Bytes = Uint8Array<ArrayBuffer>;
export type Transport = "webtransport" | "websocket";
export type Delivery = "unreliable" | "sequenced" | "reliable" | "ordered" | "latest";

/** How to connect. */
export interface Options {
  /** What `drumfire ticket` or your backend made. It also proves the server to the client. */
  ticket?: string | undefined;
  /** Without a ticket: accept only the server with this public key. */
  serverKey?: string | undefined;
  /** By the keys of a settings file, such as `game.id` and `connection.timeout`. */
  settings?: Record<string, string | number | boolean>;
  /** The game's own channels. The server must have the same, with the same deliveries. */
  channels?: ChannelSpec[];
  /** Use this transport alone, in place of WebTransport with WebSocket to fall back on. */
  transport?: Transport | undefined;
  /**
   * The gateway's `certificate_hashes`, from your backend. With them a page over HTTPS can reach a
   * gateway that has no certificate files, by WebTransport on the port of its address.
   */
  certificateHashes?: string[] | undefined;
  /** Cancels connecting. It has no effect afterwards. */
  signal?: AbortSignal | undefined;
}

export interface ClientOptions extends Options {
  /** Up to 512 bytes that the server sees as the player joins: a name, a password. */
  joinData?: Data;
}

export interface ChannelSpec {
  channel: number;
  delivery: Delivery;
  /** A channel sends only while every channel of higher priority is empty. */
  priority?: number;
  /** Channels of one priority share a full link in proportion to their weights. */
  weight?: number;
  /** How many bytes may wait. */
  budget?: number;
  /** How long an unreliable message may wait for room on the link. */
  expiry?: number;
}

export interface SendOptions {
  /** On a sequenced or reliable-latest channel, supersedes only messages with this 32-bit key. */
  key?: number;
  /** Asks for a `receipt` event with this 64-bit tag. */
  receipt?: bigint | number;
}

/** Why a message or a command was not queued. After `full`, a `writable` event follows. */
export type SendFailure = "full" | "notConnected" | "tooLarge" | "unknownChannel";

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
  /** The bytes a second that congestion control allows. */
  rate: number;
  /** The most bytes that this end now puts in a datagram. */
  datagramSize: number;
  /** The parity sent with the latest fragmented message, as a share of its size. */
  parity: number;
  /** The share of recent fragmented messages received that needed their parity. */
  repaired: number;
}

/** Why a connection ended or never began. */
export interface Reason {
  kind:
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

export interface Disconnected {
  type: "disconnected";
  reason: Reason;
  /** Whether either side sent reliable data that the other's game did not get. */
  dataLeft: boolean;
}

export interface Message {
  type: "message";
  channel: number;
  data: Bytes;
  /** How long it had waited in the client when it was polled. */
  age: number;
}

export type ConnectionEvent =
  /** A channel that was `full` has room again. */
  | { type: "writable"; channel: number }
  /** Words for every player from whoever runs the server, unchecked and unescaped. */
  | { type: "announcement"; text: string }
  /** The server takes no new players, and will shut down. */
  | { type: "draining"; timeLeft: number | undefined }
  | Disconnected;

export type ClientEvent =
  | { type: "connected" }
  | Message
  /** If not `delivered`, the message may or may not have arrived. */
  | { type: "receipt"; tag: bigint; delivered: boolean }
  | ConnectionEvent;

/** Names a member within one room. Ids rise from 1, and a room never uses one twice. */
export type MemberId = number;
/** All the others, the host, one member, up to 255 members, or a group's subscribers. */
export type To = "others" | "host" | MemberId | MemberId[] | { group: number };
/**
 * Whose state to write: the room's; the writer's own, which leaves with them; or the host's, which
 * only whoever is host may change, and which stays.
 */
export type Scope = "room" | "me" | "host";
export type Owner = "room" | "host" | MemberId;
/** A property's name, or a retained message's 32-bit number. */
export type Key = string | number;

/** Which room: at most one of the first eight fields. With none, the room that the ticket names. */
export interface Request {
  /** The room of this name, which is created if need be. */
  name?: string;
  /** A new room of this name. */
  create?: string;
  /** The room of this name, if it is there. */
  existing?: string;
  /** A listed room with a free place and these `properties`, or else a new one. */
  quick?: boolean;
  /** A new room that others enter with its `code`. */
  private?: boolean;
  /** The private room with this code. */
  code?: string;
  /** The place of the member who was given this `secret`. */
  returning?: string;
  /** A room of the player's own, to list the others from. */
  lobby?: boolean;

  /** Up to 255 bytes that every member is shown, such as a display name. */
  profile?: Data;
  /** This and the rest describe the room, if the request creates it. */
  capacity?: number;
  /** Puts it on the public list. */
  listed?: boolean;
  /** Up to eight, of 64 bytes each, that the list shows and filters by. */
  properties?: Record<string, Data>;
  /** How long it holds the place of a member who lost their connection or left the page. */
  hold?: number;
  /** How long it outlives its last member. */
  linger?: number;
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

export interface WriteOptions {
  /** Denied with `conflict` unless the entry has this version, or is absent if this is 0. */
  ifVersion?: bigint | number;
}

export interface Query {
  /** Only rooms whose listed properties have these values. */
  properties?: Record<string, Data>;
  /** Only rooms that are unlocked and have a free place. */
  open?: boolean;
  /** At most so many rooms, up to 50. */
  limit?: number;
  /** The `next` of the page before. */
  after?: bigint | undefined;
}

export interface Page {
  /** Oldest first. Under a narrow filter there may be none although more pages follow. */
  rooms: Listing[];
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

export interface RoomMessage extends Message {
  /** The relay fills this in, so it cannot be forged. */
  from: MemberId;
  /** Whether it was addressed to this member: alone, in a list, or as the host. */
  direct: boolean;
  group: number | undefined;
  key: number;
}

export type RoomEvent =
  /** `joined` for each other member follows, and `changed` for each piece of state. */
  | { type: "welcomed"; me: MemberId; host: MemberId }
  | { type: "joined"; member: Member }
  | { type: "left"; member: Member; departure: Departure }
  /** The room holds a member's place, until they are `back` or have `left`. */
  | { type: "away"; id: MemberId }
  | { type: "back"; id: MemberId }
  | { type: "hostChanged"; host: MemberId }
  | { type: "locked"; locked: boolean }
  | { type: "reconfigured"; capacity: number; listed: boolean }
  /** An entry was written, or removed if it has no value. */
  | ({ type: "changed"; value: Bytes | undefined } & Omit<Entry, "value">)
  | RoomMessage
  | ConnectionEvent;

export type Departure = "quit" | "lost" | "tooSlow" | "removed" | "kicked" | "banned";

/** Why the relay did not carry out a command. */
export type Denial =
  "unsupported" | "notHost" | "noSuchMember" | "conflict" | "overLimit" | "forbidden";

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
