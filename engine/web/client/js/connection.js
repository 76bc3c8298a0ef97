/** @import { Session } from "./wasm/drumfire.js" */
/** @import { Disconnected, LinkStats, Options, Transport } from "./types.js" */
/** @import { NotQueued, Progress } from "./values.g.js" */
import { DrumfireError } from "./error.js";
import { load } from "./load.js";

/** A join that meets a server which is no relay is ended by a poll, and no event prompts that. */
const OPENING_POLL_MS = 250;

/**
 * What a client and a member of a room have in common.
 *
 * The connection lives without polling, even in a hidden tab whose timers run only once a minute:
 * the client also runs on each datagram, and a server sends one every second or two.
 * @template {{type: string}} Event
 */
export class Connection {
  #session;
  /** Events that have left the module and not yet reached the game. @type {Event[]} */
  #backlog = [];
  /** How many at its front have reached it. */
  #read = 0;
  /** The weight of the rest. @protected */
  unreadBytes = 0;
  /** @type {Disconnected | undefined} */
  #end;
  /** @type {Set<() => void>} */
  #waiters = new Set();
  #willFlush = false;

  /**
   * @protected
   * @param {unknown} session The module's own type, which the package's types leave out.
   */
  constructor(session) {
    this.#session = /** @type {Session} */ (session);
    this.#session.on_events(() => {
      this.eventsWait();
    });
  }

  /**
   * All that has happened since the last poll, sorted. Never waits.
   * @returns {Event[]}
   */
  poll() {
    this.collect();
    const events = this.#backlog.slice(this.#read);
    this.#backlog = [];
    this.#read = 0;
    this.unreadBytes = 0;
    return events;
  }

  /**
   * Like `poll`, but first waits for something to happen. It gives nothing once the timeout has
   * passed, or after `disconnected`.
   * @param {number} [timeout] In milliseconds.
   * @returns {Promise<Event[]>}
   */
  async wait(timeout = Infinity) {
    await this.#until(() => this.#unread > 0, timeout);
    return this.poll();
  }

  /**
   * Yields each event as it comes, up to `disconnected`. Leaving the loop early loses none.
   * @returns {AsyncGenerator<Event, void>}
   */
  async *[Symbol.asyncIterator]() {
    while (this.#unread > 0 || !this.#end) {
      const event = this.#backlog[this.#read];
      if (!event) {
        await this.#until(() => this.#unread > 0, Infinity);
        continue;
      }
      this.#read++;
      // Dropping what was read only once it is over half keeps the copying linear.
      if (this.#read * 2 > this.#backlog.length) {
        this.#backlog = this.#backlog.slice(this.#read);
        this.#read = 0;
      }
      this.unreadBytes -= weight(event);
      yield event;
    }
  }

  /** Whether messages can be sent. */
  get isConnected() {
    return this.#session.is_connected();
  }

  /** What carries the connection, while it lasts. */
  get transport() {
    return /** @type {Transport | undefined} */ (this.#session.transport());
  }

  /** The state of the link, while connected. */
  get link() {
    return /** @type {LinkStats | undefined} */ (this.#session.link());
  }

  /** An estimate of the server's clock, in milliseconds since it started, while connected. */
  get serverTime() {
    return this.#session.server_time();
  }

  /**
   * An estimate of the tick that the server is in, with its fraction, while connected.
   * @param {number} rate The server's ticks a second.
   */
  serverTick(rate) {
    return this.#session.server_tick(rate);
  }

  /**
   * The first tick that will see a message sent now, or on a lossy link its repeat.
   * @param {number} rate The server's ticks a second.
   */
  arrivalTick(rate) {
    return this.#session.arrival_tick(rate);
  }

  /**
   * How many bytes of a channel's budget are in use.
   * @param {number} channel
   */
  queued(channel) {
    return this.#session.queued(channel);
  }

  /**
   * How many more bytes can be sent in a tick and arrive promptly.
   * @param {number} tick Its length in milliseconds.
   * @param {number} [channel] With it, the answer follows the channels' priorities and weights.
   * Without, it leaves out all transfers.
   */
  sendable(tick, channel) {
    return this.#session.sendable(tick, channel);
  }

  /**
   * How far the reliable message has come that the server is in the middle of on this channel.
   * @param {number} channel
   */
  progress(channel) {
    return /** @type {Progress | undefined} */ (this.#session.progress(channel));
  }

  /**
   * One of the protocol's counts, such as `resends`.
   * @param {string} name
   */
  counter(name) {
    return this.#session.counter(name);
  }

  get #unread() {
    return this.#backlog.length - this.#read;
  }

  /** @protected */
  eventsWait() {
    for (const waiter of this.#waiters) waiter();
  }

  /**
   * @protected
   * @param {Event} event
   * @returns {boolean} Whether it is for the game.
   */
  sift(event) {
    if (event.type === "disconnected") this.#end = /** @type {Event & Disconnected} */ (event);
    return true;
  }

  /** @protected */
  collect() {
    const wasOpen = !this.#end;
    for (const event of /** @type {Event[]} */ (this.#session.poll())) {
      if (!this.sift(event)) continue;
      this.#backlog.push(event);
      this.unreadBytes += weight(event);
    }
    // No wake-up follows the last event, for those who wait while another polls.
    if (wasOpen && this.#end) queueMicrotask(this.eventsWait.bind(this));
  }

  /**
   * Has all that this run of the game's code sends leave together.
   * @protected
   */
  flushSoon() {
    if (this.#willFlush) return;
    this.#willFlush = true;
    queueMicrotask(() => {
      this.#willFlush = false;
      this.#session.flush();
    });
  }

  /**
   * @protected
   * @param {unknown} outcome What one of the module's sends returned.
   */
  sent(outcome) {
    const failure = /** @type {NotQueued | undefined} */ (outcome);
    this.flushSoon();
    if (failure && failure.kind !== "notConnected") {
      throw new DrumfireError(failure.kind, failure.message);
    }
    return !failure;
  }

  /**
   * @protected
   * @returns {Promise<void>}
   */
  ended() {
    return this.#until(() => false, Infinity);
  }

  /**
   * Waits for the first event, and throws unless it is of this type.
   * @protected
   * @param {Event["type"]} type
   * @param {AbortSignal | undefined} signal
   */
  async open(type, signal) {
    const cancel = this.#session.cancel.bind(this.#session);
    const isIn = () => this.#backlog.some((event) => event.type === type);
    signal?.addEventListener("abort", cancel);
    while (!isIn() && !this.#end) await this.#until(isIn, OPENING_POLL_MS);
    signal?.removeEventListener("abort", cancel);
    signal?.throwIfAborted();
    if (this.#end && !isIn()) {
      const { reason } = this.#end;
      throw new DrumfireError(reason.kind, reason.message, reason);
    }
  }

  /**
   * Collects events until the condition holds, the connection has ended or the time is up.
   * @param {() => boolean} condition
   * @param {number} timeout
   * @returns {Promise<void>}
   */
  #until(condition, timeout) {
    return new Promise((resolve) => {
      const finish = () => {
        this.#waiters.delete(check);
        clearTimeout(timer);
        resolve();
      };
      const check = () => {
        if (!condition()) this.collect();
        if (condition() || this.#end) finish();
      };
      // setTimeout takes a longer delay for none.
      const timer = timeout < 2 ** 31 ? setTimeout(finish, timeout) : undefined;
      this.#waiters.add(check);
      check();
    });
  }
}

/** @param {{type: string, data?: Uint8Array, value?: Uint8Array | undefined}} event */
function weight(event) {
  return 64 + ((event.data ?? event.value)?.length ?? 0);
}

/**
 * Loads the module, and returns the options in the form that it takes.
 * @param {Options} options
 */
export async function prepare({ signal, settings = {}, ...rest }) {
  signal?.throwIfAborted();
  // The download goes on after a cancel, for the next attempt.
  await new Promise((resolve, reject) => {
    signal?.addEventListener("abort", resolve, { once: true });
    load().then(resolve, reject);
  });
  signal?.throwIfAborted();
  const texts = Object.entries(settings).map(
    ([key, value]) => /** @type {const} */ ([key, String(value)]),
  );
  return { ...rest, settings: Object.fromEntries(texts) };
}
