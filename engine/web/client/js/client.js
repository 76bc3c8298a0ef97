/** @import { ClientEvent, ClientOptions, Data, SendOptions } from "./types.js" */
import { Connection, prepare } from "./connection.js";
import { Session } from "./wasm/drumfire.js";

/** The channels' numbers: the five that every game has, and a game's own. */
export const Channel = Object.freeze({
  /** Arrives whole or not at all, at most once. */
  UNRELIABLE: 0,
  /** Unreliable, and never older than a message already delivered with the same key. */
  SEQUENCED: 1,
  /** Arrives exactly once, in any order. */
  RELIABLE: 2,
  /** Arrives exactly once, in the order sent. */
  ORDERED: 3,
  /** The newest message of each key arrives. */
  LATEST: 4,
  /** @param {number} n From 0 to 63. */
  custom(n) {
    if (!(Number.isInteger(n) && n >= 0 && n < 64)) {
      throw new TypeError("a game's own channels are numbered 0 to 63");
    }
    return 5 + n;
  },
});

/**
 * A connection to a game's own server. Its first event is `connected`, and its last `disconnected`.
 * @extends {Connection<ClientEvent>}
 */
export class Client extends Connection {
  #session;

  /**
   * @private
   * @param {Session} session
   */
  constructor(session) {
    super(session);
    this.#session = session;
  }

  /**
   * Resolves once the server has let the player in, or rejects with a `DrumfireError`.
   * @param {string} server The gateway: `"https://host:port"`, or `"/"` for the page's own.
   * @param {ClientOptions} [options]
   */
  static async connect(server, options = {}) {
    const prepared = await prepare(options);
    const client = new Client(Session.connect(server, prepared));
    await client.open("connected", options.signal);
    return client;
  }

  /**
   * Queues a message. All that is queued leaves together, when the calling code returns or awaits.
   * It throws a `DrumfireError` if the channel is full or unknown, or the message too large.
   * @param {number} channel
   * @param {Data} data
   * @param {SendOptions} [options]
   * @returns {boolean} False if the connection has ended.
   */
  send(channel, data, options) {
    return this.sent(this.#session.send(channel, data, options));
  }

  /**
   * Drops what a channel has queued and not sent. That includes the rest of a large message, of
   * which the server's game then gets nothing.
   * @param {number} channel
   */
  cancel(channel) {
    this.#session.cancel_channel(channel);
    this.sent(undefined);
  }

  /**
   * Closes once the reliable data has arrived, and resolves then. The server is told the code and
   * the first 255 bytes of the text.
   */
  close(code = 0, text = "") {
    this.#session.close(code, text, false);
    return this.ended();
  }

  /** Like `close`, but drops what is still queued. */
  abort(code = 0, text = "") {
    this.#session.close(code, text, true);
    return this.ended();
  }
}
