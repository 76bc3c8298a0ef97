// The arena's page: joins the server that served it, and shows the state of the connection.
//
// The address may end in #ticket=…, #transport=websocket or #link=wifi, joined by &. A fragment is
// not sent to any server, so a ticket there reaches no log.

/** @import { ClientOptions, Reason, Transport } from "drumfire" */
import { Channel, Client, DrumfireError } from "drumfire";
import { Controls } from "./controls.js";
import { Scene } from "./scene.js";
import { START_IN_THE_MIDDLE, readSnapshot, writeInput } from "./wire.js";

const UNITS_A_SECOND = 1100;
const MAX_STEP = 127;
const NOTICE_MS = 10_000;
/** A connection that has been silent this long is shown as in trouble. */
const SILENCE_MS = 1500;
const TRANSPORTS = { webtransport: "WebTransport", websocket: "WebSocket" };

const canvas = /** @type {HTMLCanvasElement} */ (element("world"));
const controls = new Controls(canvas);
const scene = new Scene(canvas, controls);
const name = Math.floor(Math.random() * 2 ** 32);
/** @type {ReturnType<typeof setTimeout> | undefined} */
let noticeTimer;

element("again").addEventListener("click", () => void visit());
void visit();

async function visit() {
  showState("connecting", "Connecting", `To ${location.host}`);
  try {
    const client = await Client.connect(new URL(".", location.href).href, await options());
    scene.clear();
    showState("playing");
    const meter = setInterval(showLink, 250, client);
    await play(client).finally(() => {
      clearInterval(meter);
    });
  } catch (error) {
    const kind = error instanceof DrumfireError ? error.kind : undefined;
    const detail = error instanceof Error ? error.message : String(error);
    if (kind === "refused" || kind === "rejected") showState("refused", "Refused", detail);
    else showState("failed", "Could not connect", detail);
  }
  for (const id of ["transport", "rtt", "loss", "players"]) write(id, "–");
  element("again").focus();
}

/** @returns {Promise<ClientOptions>} */
async function options() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const response = await fetch("settings.json", { cache: "no-store" }).catch(() => undefined);
  /** @type {Record<string, string>} */
  const settings = response?.ok ? await response.json() : {};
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
 */
async function play(client) {
  let inputs = 0;
  for await (const event of client) {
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
      showState("disconnected", "Disconnected", explain(event.reason));
    }
  }
}

/**
 * For a player, who has no use for a close code.
 * @param {Reason} reason
 */
function explain(reason) {
  if (reason.kind === "shutdown") return "the server shut down";
  return reason.kind === "closedByPeer" && reason.text ? reason.text : reason.message;
}

/** @param {Client} client */
function showLink({ link, transport }) {
  if (!link) return;
  const isHeard = transport && link.silence < SILENCE_MS;
  write("transport", isHeard ? TRANSPORTS[transport] : "No answer…");
  write("rtt", `${link.rtt.toFixed(link.rtt < 10 ? 1 : 0)} ms`);
  write("loss", `${(link.loss * 100).toFixed(1)}%`);
}

/** @param {"connecting" | "playing" | "refused" | "failed" | "disconnected"} state */
function showState(state, heading = "", detail = "") {
  document.body.dataset.state = state;
  write("heading", heading);
  write("detail", detail);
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
