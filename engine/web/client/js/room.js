/** @import * as Types from "./types.js" */
/** @import { Answer, NotQueued, RoomSummary } from "./values.g.js" */
import { Channel } from "./client.js";
import { Connection, prepare } from "./connection.js";
import { DrumfireError } from "./error.js";
import { Session } from "./wasm/drumfire.js";

/**
 * An answer is read from behind the events before it, which then wait for the game where flow control
 * does not see them. Past this weight of them unreliable messages are dropped, and past twice as
 * much the member leaves.
 */
const MAX_UNREAD_BYTES = 64 << 20;

/**
 * A member of a room on a relay. Its first event is `welcomed`, and its last `disconnected`. Its
 * picture of the room includes every event that has been polled, and may be ahead of them.
 *
 * A command takes effect in order with the messages on `Channel.ORDERED`. Its promise resolves once
 * the relay has carried it out, or rejects with a `DrumfireError`.
 * @extends {Connection<Types.RoomEvent>}
 */
export class RoomClient extends Connection {
  #session;
  /** @type {Map<number, {resolve: (page?: Types.Page) => void, reject: (error: Error) => void}>} */
  #commands = new Map();

  /**
   * @private
   * @param {Session} session
   */
  constructor(session) {
    super(session);
    this.#session = session;
  }

  /**
   * Resolves once the player is in the room and has its state, or rejects with a `DrumfireError`.
   * @param {string} server The gateway: `"https://host:port"`, or `"/"` for the page's own.
   * @param {Types.Request} request
   * @param {Types.Options} [options]
   */
  static async join(server, request, options = {}) {
    const prepared = await prepare(options);
    const room = new RoomClient(Session.join(server, request, prepared));
    await room.open("welcomed", options.signal);
    return room;
  }

  /**
   * Queues a message. All that is queued leaves together, when the calling code returns or awaits.
   * It throws a `DrumfireError` if the channel is full or the message too large.
   * @param {Types.To} to
   * @param {number} channel One of the five ready-made ones.
   * @param {Types.Data} data
   * @param {{key?: number}} [options] A 16-bit key, for sequenced and reliable-latest messages.
   * @returns {boolean} False if the connection has ended, or the member is gone or away.
   */
  send(to, channel, data, options) {
    return this.sent(this.#session.send_to(to, channel, data, options));
  }

  /** Leaves once the reliable messages have reached the relay, and resolves then. */
  leave() {
    this.#session.leave();
    return this.ended();
  }

  /**
   * Sets a property if the key is a string, and retains a message if it is a number.
   * @param {Types.Scope} scope
   * @param {Types.Key} key
   * @param {Types.Data} value
   * @param {Types.WriteOptions} [options]
   */
  async set(scope, key, value, options) {
    await this.#command("set", scope, key, options, value);
  }

  /**
   * Removes a property or a retained message.
   * @param {Types.Scope} scope
   * @param {Types.Key} key
   * @param {Types.WriteOptions} [options]
   */
  async remove(scope, key, options) {
    await this.#command("remove", scope, key, options);
  }

  /**
   * A page of the public rooms.
   * @param {Types.Query} [query]
   */
  async list(query) {
    return /** @type {Types.Page} */ (await this.#command("list", query));
  }

  /**
   * Starts taking what is sent to a group.
   * @param {number} group From 0 to 255.
   */
  async subscribe(group) {
    await this.#command("subscribe", group);
  }

  /**
   * Stops taking what is sent to a group.
   * @param {number} group
   */
  async unsubscribe(group) {
    await this.#command("unsubscribe", group);
  }

  /**
   * For the host: removes a member, who may join again.
   * @param {Types.MemberId} id
   */
  async kick(id) {
    await this.#command("kick", id);
  }

  /**
   * For the host: removes a member, and refuses their account, or else their address, from now on.
   * @param {Types.MemberId} id
   */
  async ban(id) {
    await this.#command("ban", id);
  }

  /** For the host: closes the room to newcomers, or opens it again. */
  async lock(locked = true) {
    await this.#command("lock", locked);
  }

  /**
   * For the host: makes another member the host.
   * @param {Types.MemberId} id
   */
  async handOver(id) {
    await this.#command("handOver", id);
  }

  /**
   * For the host: changes the most members that the room takes. Nobody is removed to meet it.
   * @param {number} capacity 0 is the server's limit.
   */
  async setCapacity(capacity) {
    await this.#command("setCapacity", capacity);
  }

  /** For the host: puts the room on the public list, or takes it off. */
  async setListed(listed = true) {
    await this.#command("setListed", listed);
  }

  /**
   * For the host: sets a property of the room, and makes it one of the eight that the list shows.
   * @param {string} name
   * @param {Types.Data} value At most 64 bytes.
   */
  async setListedProperty(name, value) {
    await this.#command("setListedProperty", name, value);
  }

  /**
   * For the host: removes a listed property, and frees its slot among the eight.
   * @param {string} name
   */
  async removeListedProperty(name) {
    await this.#command("removeListedProperty", name);
  }

  /** The room's name. */
  get name() {
    return this.#summary.name;
  }

  /** The most members that it takes. */
  get capacity() {
    return this.#summary.capacity;
  }

  /** What others join a private room with. */
  get code() {
    return this.#summary.code;
  }

  /** This player's right to return. Keep it in `sessionStorage`, and show it to nobody. */
  get secret() {
    return this.#summary.secret;
  }

  /** This player's id. */
  get me() {
    return this.#session.me();
  }

  /** The host's id. */
  get host() {
    return this.#session.host();
  }

  /** Whether the host has closed the room to newcomers. */
  get isLocked() {
    return this.#session.is_locked();
  }

  /** Whether the room is on the public list. */
  get isListed() {
    return this.#summary.listed;
  }

  /** Everyone, this player and those who are away included, in the order of joining. */
  members() {
    return /** @type {Types.Member[]} */ (this.#session.members());
  }

  /**
   * One member, while they are in the room.
   * @param {Types.MemberId} id
   */
  member(id) {
    return /** @type {Types.Member | undefined} */ (this.#session.member(id));
  }

  /**
   * Whether the room is holding this member's slot.
   * @param {Types.MemberId} id
   */
  isAway(id) {
    return this.#session.is_away(id);
  }

  /**
   * A property or a retained message. This player's own writes show once they are confirmed.
   * @param {Types.Owner} owner
   * @param {Types.Key} key
   */
  get(owner, key) {
    return /** @type {Types.Entry | undefined} */ (this.#session.get(owner, key));
  }

  /** All properties and retained messages, by owner and key. */
  entries() {
    return /** @type {Types.Entry[]} */ (this.#session.entries());
  }

  get #summary() {
    return /** @type {RoomSummary} */ (this.#session.summary());
  }

  /**
   * @param {string} name
   * @param {unknown[]} parts
   * @returns {Promise<Types.Page | undefined>}
   */
  #command(name, ...parts) {
    const outcome = /** @type {number | NotQueued} */ (this.#session.command(name, parts));
    this.flushSoon();
    if (typeof outcome !== "number") throw new DrumfireError(outcome.kind, outcome.message);
    return new Promise((resolve, reject) => this.#commands.set(outcome, { resolve, reject }));
  }

  /**
   * @protected
   * @override
   */
  eventsWait() {
    // Without this, a game that awaits a command inside its loop over the events would wait for ever.
    if (this.#commands.size > 0) this.collect();
    super.eventsWait();
  }

  /**
   * @protected
   * @override
   * @param {Types.RoomEvent | Answer} event
   */
  sift(event) {
    if (event.type === "answered" || event.type === "listed") {
      const command = this.#commands.get(event.command);
      this.#commands.delete(event.command);
      if (event.type === "listed") command?.resolve(event.page);
      else if (!event.denial) command?.resolve();
      else {
        const { kind, message, limit } = event.denial;
        command?.reject(new DrumfireError(kind, message, undefined, limit));
      }
      return false;
    }
    if (event.type === "disconnected") {
      const error = new DrumfireError("notConnected", event.reason.message, event.reason);
      for (const { reject } of this.#commands.values()) reject(error);
      this.#commands.clear();
    }
    if (this.unreadBytes > 2 * MAX_UNREAD_BYTES) this.#session.leave();
    const isUnreliable = event.type === "message" && event.channel <= Channel.SEQUENCED;
    if (isUnreliable && this.unreadBytes > MAX_UNREAD_BYTES) return false;
    return super.sift(event);
  }
}
