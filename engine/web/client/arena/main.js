// The arena's page: joins the server that served it, and shows the state of the connection.
//
// The address may end in #ticket=…, #transport=websocket or #link=wifi, joined by &. A fragment is
// not sent to any server, so a ticket there reaches no log. The page joins again when it changes.

/** @import { ClientOptions, Reason, Transport } from "drumfire" */
import { Channel, Client, DrumfireError, load } from "drumfire";
import { Controls } from "./controls.js";
import { Scene } from "./scene.js";
import { START_IN_THE_MIDDLE, readSnapshot, writeInput } from "./wire.js";
import { BAD_LINK, NO_ANSWER, explain } from "./words.js";

/** @typedef {"connecting" | "playing" | "refused" | "failed" | "disconnected"} State */

const UNITS_A_SECOND = 1100;
const MAX_STEP = 127;
const NOTICE_MS = 10_000;
/** A connection that has been silent this long is shown as in trouble. */
const SILENCE_MS = 1500;
const FETCH_MS = 10_000;
/** A connection that a hidden page has lost is found out within this long of its return. */
const RETURN_MS = 6000;
const TRANSPORTS = { webtransport: "WebTransport", websocket: "WebSocket" };

const canvas = /** @type {HTMLCanvasElement} */ (element("world"));
const controls = new Controls(canvas);
const scene = new Scene(canvas, controls);
const name = Math.floor(Math.random() * 2 ** 32);
/** @type {ReturnType<typeof setTimeout> | undefined} */
let noticeTimer;
/** Ends the visit under way. */
let leaving = new AbortController();
/** When the player last came back to the page; in the future while they are away. */
let returnedAt = document.hidden ? Infinity : -Infinity;
let joinsOnReturn = false;

// index.html tells the player if this fails or is late, and sets a handler that the next line replaces.
await load();
element("again").onclick = join;
addEventListener("hashchange", join);
// A tab is hidden before it is frozen. A page that is kept for Back and Forward may be hidden only after.
addEventListener("pagehide", () => (returnedAt = Infinity));
document.addEventListener("visibilitychange", () => {
  returnedAt = document.hidden ? Infinity : performance.now();
  if (joinsOnReturn && !document.hidden) join();
});
join();

function join() {
  leaving.abort();
  leaving = new AbortController();
  joinsOnReturn = false;
  // One return excuses one loss.
  if (!document.hidden) returnedAt = -Infinity;
  showState("connecting", "Connecting", `To ${location.host}`);
  void visit(leaving.signal);
}

/** @param {AbortSignal} left */
async function visit(left) {
  try {
    const server = new URL(".", location.href).href;
    const client = await Client.connect(server, { ...(await options()), signal: left });
    left.addEventListener("abort", () => void client.close());
    scene.clear();
    showState("playing");
    const meter = setInterval(() => {
      if (!left.aborted) showLink(client);
    }, 250);
    const reason = await play(client, left);
    clearInterval(meter);
    if (reason) end("disconnected", "Disconnected", reason);
  } catch (error) {
    if (left.aborted) return;
    console.warn(error);
    const reason = error instanceof DrumfireError ? error.reason : undefined;
    if (reason?.kind === "refused" || reason?.kind === "rejected") end("refused", "Refused", reason);
    else if (reason) end("failed", "Could not connect", reason);
    else showState("failed", "Could not connect", error instanceof TypeError ? BAD_LINK : NO_ANSWER);
  }
}

/**
 * Shows the end of a visit, unless it came of the player's being away: then they join again.
 * @param {State} state
 * @param {string} heading
 * @param {Reason} reason
 */
function end(state, heading, reason) {
  const wasAway = performance.now() < returnedAt + RETURN_MS;
  joinsOnReturn = wasAway && (reason.kind === "timedOut" || reason.kind === "reset");
  if (joinsOnReturn && returnedAt < Infinity) join();
  else showState(state, heading, explain(reason));
}

/** @returns {Promise<ClientOptions>} */
async function options() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const signal = AbortSignal.timeout(FETCH_MS);
  /** @type {Record<string, string>} */
  const settings = await fetch("settings.json", { cache: "no-store", signal })
    .then((response) => (response.ok ? response.json() : {}))
    .catch((/** @type {unknown} */ cause) => Promise.reject(new Error("no settings.json", { cause })));
  return {
    joinData: START_IN_THE_MIDDLE,
    ticket: fragment.get("ticket") ?? undefined,
    transport: /** @type {Transport | null} */ (fragment.get("transport")) ?? undefined,
    settings: { ...settings, "link.simulate": fragment.get("link") ?? "off" },
  };
}

/**
 * Answers each snapshot with an input, and so needs no timer that a hidden tab would slow.
 * @param {Client} client
 * @param {AbortSignal} left
 * @returns {Promise<Reason | undefined>} Why the connection ended, unless the page left it.
 */
async function play(client, left) {
  let inputs = 0;
  for await (const event of client) {
    if (left.aborted) break;
    const snapshot = event.type === "message" ? readSnapshot(event.data) : undefined;
    if (snapshot) {
      scene.show({ ...snapshot, you: { ...snapshot.you, name } });
      write("players", String(snapshot.others.length + 1));
      const { x, y } = controls.direction;
      const speed = Math.min(UNITS_A_SECOND / snapshot.tickRate, MAX_STEP);
      const step = { x: Math.round(x * speed), y: Math.round(y * speed) };
      client.send(Channel.UNRELIABLE, writeInput(inputs++, name, step));
    } else if (event.type === "announcement") {
      showNotice(event.text);
    } else if (event.type === "draining") {
      showNotice("The server is about to shut down.");
    } else if (event.type === "disconnected") {
      return event.reason;
    }
  }
  return undefined;
}

/** @param {Client} client */
function showLink({ link, transport }) {
  if (!link) return;
  const isHeard = transport && link.silence < SILENCE_MS;
  write("transport", isHeard ? TRANSPORTS[transport] : "No answer…");
  write("rtt", `${link.rtt.toFixed(link.rtt < 10 ? 1 : 0)} ms`);
  write("loss", [link.loss, link.incomingLoss].map(percent).join(", "));
}

/** @param {number} share */
function percent(share) {
  return `${(share * 100).toFixed(share < 0.0995 ? 1 : 0)}%`;
}

/** @param {State} state */
function showState(state, heading = "", detail = "") {
  document.body.dataset.state = state;
  write("heading", heading);
  write("detail", detail);
  // A notice is about the server as it was while the player was there.
  element("notice").hidden = true;
  for (const id of ["transport", "rtt", "loss", "players"]) write(id, "–");
  element("again").focus();
}

/** @param {string} text */
function showNotice(text) {
  write("notice", text);
  element("notice").hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (element("notice").hidden = true), NOTICE_MS);
}

/**
 * All text goes through here, so the server's words are never read as HTML.
 * @param {string} id
 * @param {string} text
 */
function write(id, text) {
  const target = element(id);
  if (target.textContent !== text) target.textContent = text;
}

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
