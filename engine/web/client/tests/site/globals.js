// What the tests' functions find in the page.
import * as drumfire from "drumfire";

Object.assign(globalThis, drumfire, {
  text: (bytes) => new TextDecoder().decode(bytes),

  /** Skips to the next event of this type. */
  async next(connection, type) {
    for await (const event of connection) {
      if (event.type === type) return event;
      if (event.type === "disconnected") throw new Error(event.reason.message);
    }
    throw new Error("the connection has ended");
  },

  async echo(client, words) {
    client.send(drumfire.Channel.ORDERED, words);
    return globalThis.text((await globalThis.next(client, "message")).data);
  },

  /** What a call throws or rejects with. */
  async failure(call) {
    try {
      await call();
    } catch ({ name, message, kind, reason }) {
      return { name, message, kind, reason };
    }
    throw new Error(`it did not fail: ${call}`);
  },
});
