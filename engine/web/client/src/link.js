// Carries datagrams between a page and a gateway, and knows nothing of what is in them. It chooses
// between WebTransport and WebSocket. A connection then lasts as long as the one that was chosen.
// wasm-bindgen copies this file into whatever is built from the crate, so it imports nothing.

/** How long WebTransport may take before WebSocket is tried beside it. Blocked UDP gives no error. */
const HEAD_START_MS = 1000;
/** How long WebSocket waits for the gateway's description, which only WebTransport needs. */
const DESCRIBE_MS = 1500;
const DIAL_MS = 10_000;
/** A session can open on a path that then drops its datagrams. One this long unanswered gives way. */
const UNANSWERED_MS = 2000;
/** What the browser may hold unsent. There it could neither expire nor be superseded. */
const MAX_BUFFERED = 16 * 1024;
/** Datagrams that wait while the page is busy. Chromium's default is one. */
const MAX_INCOMING = 4096;
/** Datagrams on their way to the browser's network process. By default a busy page sends one a frame. */
const MAX_OUTGOING = 32;
/** Closing a WebTransport session drops its unsent datagrams, such as the answer to a close. */
const LINGER_MS = 250;

/**
 * An open WebTransport session or WebSocket.
 * @typedef {object} Carrier
 * @property {"webtransport" | "websocket"} name
 * @property {number} maxDatagram
 * @property {() => number} buffered
 * @property {(datagram: Uint8Array<ArrayBuffer>) => void} send
 * @property {(receive: (datagram: Uint8Array) => void) => Promise<void>} read Settles at its end.
 * @property {() => void} close
 */

/**
 * What `drumfire.json` says of WebTransport.
 * @typedef {object} Description
 * @property {number | null} webtransport_port
 * @property {string} [webtransport_host]
 * @property {string[]} certificate_hashes
 */

/** @typedef {{url: URL, description: Description | undefined}} Gateway */

export class Link {
  /** Why no transport could be opened. @type {string | undefined} */
  failure;
  /** Whether the transport has closed, or none could be opened. */
  isLost = false;
  /** Whether the page is being left. */
  isUnloading = false;

  /** @type {Gateway} */
  #gateway;
  /** @type {((datagram?: Uint8Array) => void) | undefined} */
  #wake;
  /** @type {Carrier | undefined} */
  #carrier;
  #closing = new AbortController();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #timerDue = Infinity;

  /**
   * @param {string} server
   * @param {string | undefined} only The one transport to use.
   * @param {string} hashes Of the gateway's certificates, joined by commas; empty to ask the gateway.
   * @param {(datagram?: Uint8Array) => void} wake Called for each datagram, timer and change of
   *   state, but never from within a call to this object.
   */
  constructor(server, only, hashes, wake) {
    const url = new URL(server, server.startsWith("/") ? location.href : undefined);
    if (!/^https?:$/.test(url.protocol)) throw new TypeError("not an HTTP address");
    url.pathname = url.pathname.replace(/\/?$/, "/");
    const port = Number(url.port || (url.protocol === "https:" ? 443 : 80));
    const given = { webtransport_port: port, certificate_hashes: hashes.split(",") };
    this.#gateway = { url, description: hashes ? given : undefined };
    this.#wake = wake;
    addEventListener("pagehide", this.#unload);
    this.#run({ webTransport: only !== "websocket", webSocket: only !== "webtransport" })
      .catch((/** @type {unknown} */ error) => (this.failure = describe(error)))
      .finally(() => {
        this.isLost = true;
        this.#wake?.();
      });
  }

  get transport() {
    return this.#carrier?.name;
  }

  get maxDatagram() {
    return this.#carrier?.maxDatagram;
  }

  /** Whether the page is in a hidden tab, where its game gets no animation frames. */
  get isHidden() {
    return typeof document !== "undefined" && document.hidden;
  }

  get isFull() {
    return (this.#carrier?.buffered() ?? 0) >= MAX_BUFFERED;
  }

  /**
   * Sends a datagram, or drops it as a network would.
   * @param {Uint8Array} view Valid only during the call.
   */
  send(view) {
    if (!this.isFull) this.#carrier?.send(view.slice());
  }

  /**
   * A hidden tab may run the timer a minute late. Its datagrams still come at once, and the
   * server's keepalives then do the timer's work.
   * @param {number} delay At most so many milliseconds.
   */
  wakeIn(delay) {
    const due = performance.now() + delay;
    if (due >= this.#timerDue) return;
    clearTimeout(this.#timer);
    this.#timerDue = due;
    this.#timer = setTimeout(() => {
      this.#timerDue = Infinity;
      this.#wake?.();
    }, Math.ceil(delay));
  }

  close() {
    removeEventListener("pagehide", this.#unload);
    clearTimeout(this.#timer);
    this.#closing.abort();
    this.#carrier?.close();
    this.#wake = this.#carrier = undefined;
  }

  #unload = () => {
    this.isUnloading = true;
    this.#wake?.();
  };

  /**
   * Opens a transport, and passes on its datagrams until it ends.
   * @param {{webTransport: boolean, webSocket: boolean}} allowed
   * @returns {Promise<void>}
   */
  async #run(allowed) {
    const { signal } = this.#closing;
    const carrier = await openEither(this.#gateway, allowed, signal);
    if (signal.aborted) {
      carrier.close();
      return;
    }
    const hasFallback = carrier.name === "webtransport" && allowed.webSocket;
    const state = { isAnswered: false };
    const patience = setTimeout(() => {
      if (hasFallback && !state.isAnswered) carrier.close();
    }, UNANSWERED_MS);
    const reading = carrier.read((datagram) => {
      state.isAnswered = true;
      this.#wake?.(datagram);
    });
    this.#carrier = carrier;
    this.#wake?.();
    await reading.catch(() => undefined);
    clearTimeout(patience);
    carrier.close();
    this.#carrier = undefined;
    if (hasFallback && !state.isAnswered) {
      signal.throwIfAborted();
      noteFallback("WebTransport: it opened, and carried no datagram");
      await this.#run({ ...allowed, webTransport: false });
    }
  }
}

/**
 * Opens WebTransport, or WebSocket if that is first after the head start.
 * @param {Gateway} gateway
 * @param {{webTransport: boolean, webSocket: boolean}} allowed
 * @param {AbortSignal} cancel
 * @returns {Promise<Carrier>}
 */
async function openEither(gateway, allowed, cancel) {
  cancel.throwIfAborted();
  const race = new AbortController();
  const stop = () => {
    race.abort(new Error("no answer"));
  };
  cancel.addEventListener("abort", stop);
  const limit = setTimeout(stop, DIAL_MS);

  /** @type {Promise<Carrier>[]} */
  const attempts = [];
  /** @type {Promise<unknown>} */
  let headStart = Promise.resolve();
  if (allowed.webTransport) {
    const description = fetchDescription(gateway, race.signal);
    const session = description.then((it) => openWebTransport(gateway.url, it, race.signal));
    attempts.push(labelled("WebTransport", session));
    const described = Promise.race([description, sleep(DESCRIBE_MS)]);
    const waited = described.then(() => sleep(HEAD_START_MS));
    headStart = Promise.race([waited, session.then(() => waited)]).catch(() => undefined);
  }
  if (allowed.webSocket) {
    const socket = headStart.then(() => openWebSocket(gateway.url, race.signal));
    attempts.push(labelled("WebSocket", socket));
  }
  try {
    const winner = await Promise.any(attempts);
    const closeLoser = (/** @type {Carrier} */ carrier) => {
      if (carrier !== winner) carrier.close();
    };
    const noteLoser = winner.name === "websocket" ? noteFallback : () => undefined;
    for (const attempt of attempts) attempt.then(closeLoser, noteLoser);
    return winner;
  } finally {
    clearTimeout(limit);
    stop();
  }
}

/**
 * The game plays on, so only the console shows its developer that UDP does not get through.
 * @param {unknown} cause
 */
function noteFallback(cause) {
  console.info(`drumfire uses WebSocket. ${describe(cause)}`);
}

/**
 * Fetched for each connection, since a restarted gateway has a new certificate.
 * @param {Gateway} gateway
 * @param {AbortSignal} signal
 * @returns {Promise<Description>}
 */
async function fetchDescription({ url, description }, signal) {
  if (typeof WebTransport === "undefined") throw new Error("this browser or page does not have it");
  if (description) return description;
  const response = await fetch(new URL("drumfire.json", url), { signal, cache: "no-store" });
  if (!response.ok) throw new Error(`drumfire.json has status ${String(response.status)}`);
  return /** @type {Promise<Description>} */ (response.json());
}

/**
 * @param {URL} gateway
 * @param {Description} description
 * @param {AbortSignal} signal
 * @returns {Promise<Carrier>}
 */
async function openWebTransport(gateway, description, signal) {
  const { webtransport_host: host = gateway.hostname, webtransport_port: port } = description;
  if (port === null) throw new Error("the gateway offers none; see its web.webtransport_port");
  const hashes = description.certificate_hashes.map((hex) => ({
    algorithm: "sha-256",
    value: Uint8Array.from(hex.match(/../g) ?? [], (byte) => parseInt(byte, 16)),
  }));
  const session = new WebTransport(`https://${host}:${String(port)}/drumfire`, {
    requireUnreliable: true,
    congestionControl: "low-latency",
    ...(hashes.length > 0 && { serverCertificateHashes: hashes }),
  });
  const close = () => {
    try {
      session.close();
    } catch {
      // Some browsers throw if it has ended already.
    }
  };
  session.closed.catch(() => undefined);
  await unlessAborted(session.ready, signal, close);

  // The standard has renamed these since browsers first shipped them.
  /** @type {WebTransportDatagramDuplexStream & {createWritable?: () => WritableStream}} */
  const datagrams = session.datagrams;
  Object.assign(datagrams, {
    incomingHighWaterMark: MAX_INCOMING,
    incomingMaxBufferedDatagrams: MAX_INCOMING,
    outgoingHighWaterMark: MAX_OUTGOING,
    outgoingMaxBufferedDatagrams: MAX_OUTGOING,
  });
  const writer = (datagrams.createWritable?.() ?? datagrams.writable).getWriter();
  let buffered = 0;
  return {
    name: "webtransport",
    maxDatagram: datagrams.maxDatagramSize,
    buffered: () => buffered,
    send(datagram) {
      const size = datagram.length;
      const settle = () => (buffered -= size);
      buffered += size;
      writer.write(datagram).then(settle, settle);
    },
    async read(receive) {
      const reader = /** @type {ReadableStream<Uint8Array>} */ (datagrams.readable).getReader();
      for (let next = await reader.read(); !next.done; next = await reader.read()) {
        receive(next.value);
      }
    },
    close: () => void setTimeout(close, LINGER_MS),
  };
}

/**
 * @param {URL} gateway
 * @param {AbortSignal} signal
 * @returns {Promise<Carrier>}
 */
async function openWebSocket(gateway, signal) {
  signal.throwIfAborted();
  const socket = new WebSocket(new URL("drumfire", gateway).href.replace(/^http/, "ws"));
  socket.binaryType = "arraybuffer";
  const close = socket.close.bind(socket, 1000);
  /** @type {Promise<void>} */
  const closed = new Promise((resolve) => {
    socket.onclose = () => {
      resolve();
    };
  });
  const opened = new Promise((resolve, reject) => {
    socket.onopen = resolve;
    socket.onerror = () => {
      // A browser does not tell a page which.
      reject(new Error("the gateway is not there, or web.origins does not allow this page"));
    };
  });
  await unlessAborted(opened, signal, close);
  return {
    name: "websocket",
    maxDatagram: 0xffff,
    buffered: () => socket.bufferedAmount,
    send(datagram) {
      if (socket.readyState === WebSocket.OPEN) socket.send(datagram);
    },
    read(receive) {
      socket.onmessage = ({ data }) => {
        if (data instanceof ArrayBuffer) receive(new Uint8Array(data));
      };
      return closed;
    },
    close,
  };
}

/**
 * @param {Promise<unknown>} opening
 * @param {AbortSignal} signal
 * @param {() => void} close Makes `opening` fail.
 */
async function unlessAborted(opening, signal, close) {
  if (signal.aborted) close();
  signal.addEventListener("abort", close);
  try {
    await opening;
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    signal.removeEventListener("abort", close);
  }
}

/**
 * @param {string} label
 * @param {Promise<Carrier>} attempt
 */
function labelled(label, attempt) {
  return attempt.catch((/** @type {unknown} */ cause) => {
    throw new Error(`${label}: ${describe(cause)}`, { cause });
  });
}

/**
 * @param {unknown} error
 * @returns {string}
 */
function describe(error) {
  if (error instanceof AggregateError) return error.errors.map(describe).join("; ");
  return (error instanceof Error ? error.message : String(error)).replace(/\.$/, "");
}

/** @param {number} delay */
function sleep(delay) {
  return new Promise((resolve) => setTimeout(resolve, delay));
}
