// The package's types. What a game passes in is declared here, and what it gets back is generated
// into values.g.ts. Nothing loads either file at run time. Times are in milliseconds.

import type { ClientEvent, MemberId, RoomEvent } from "./values.g.js";

export * from "./index.js";
export type {
  Bytes, ClientEvent, Denial, Departure, Dismissal, Entry, Key, LinkStats, Listing, Member, MemberId,
  Owner, Page, Progress, Reason, Refusal, RoomEvent, RoomLimit, SendFailure,
} from "./values.g.js";

export type Message = Extract<ClientEvent, { type: "message" }>;
export type RoomMessage = Extract<RoomEvent, { type: "message" }>;
export type Disconnected = Extract<ClientEvent, { type: "disconnected" }>;
/** The events that a client and a member of a room have in common. */
export type ConnectionEvent =
  | Extract<ClientEvent, { type: "writable" | "announcement" | "draining" }>
  | Disconnected;

/** A string is sent as its UTF-8. */
export type Data = string | ArrayBuffer | ArrayBufferView;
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

/** All the others, the host, one member, up to 255 members, or a group's subscribers. */
export type To = "others" | "host" | MemberId | MemberId[] | { group: number };
/**
 * Whose state to write: the room's; the writer's own, which leaves with them; or the host's, which
 * only whoever is host may change, and which stays.
 */
export type Scope = "room" | "me" | "host";

/** Which room: at most one of the first eight fields. With none, the room that the ticket names. */
export interface Request {
  /** The room of this name, which is created if need be. */
  name?: string;
  /** A new room of this name. */
  create?: string;
  /** The room of this name, if it is there. */
  existing?: string;
  /** A listed room with a free slot and these `properties`, or else a new one. */
  quick?: boolean;
  /** A new room that others enter with its `code`. */
  private?: boolean;
  /** The private room with this code. */
  code?: string;
  /** The slot of the member who was given this `secret`. */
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
  /** How long it holds the slot of a member who lost their connection or left the page. */
  hold?: number;
  /** How long it outlives its last member. */
  linger?: number;
}

export interface WriteOptions {
  /** Denied with `conflict` unless the entry has this version, or is absent if this is 0. */
  ifVersion?: bigint | number;
}

export interface Query {
  /** Only rooms whose listed properties have these values. */
  properties?: Record<string, Data>;
  /** Only rooms that are unlocked and have a free slot. */
  open?: boolean;
  /** At most so many rooms, up to 50. */
  limit?: number;
  /** The `next` of the page before. */
  after?: bigint | undefined;
}
