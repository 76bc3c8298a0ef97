// Starts the servers, proxies and pages of a test, and ends them with it. `.ci/browser` sets the
// variables that this reads.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { X509Certificate, createHash } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test as plainTest } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

export const TRANSPORTS = ["webtransport", "websocket"];
export const installed = (name) => execFileSync("which", [name]).toString().trim();
export const CHROMIUM = installed("chromium");
const { PROGRAMS, SITE } = process.env;
const HOST = "127.0.0.1";

let browser;
after(async () => (await browser)?.close());

export function test(name, body) {
  plainTest(name, { timeout: 90_000 }, body);
}

export function temporaryFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "drumfire-"));
  t.after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

/** Runs the program to its end, and returns what it printed. */
export function drumfire(...args) {
  return execFileSync(join(PROGRAMS, "drumfire"), args, { stdio: "pipe" }).toString().trim();
}

/** Starts a program, and waits for a line that matches. Returns all that it printed until then. */
export async function start(t, program, args, ready) {
  const child = spawn(join(PROGRAMS, program), args);
  t.after(() => child.kill("SIGKILL"));
  let [printed, log] = ["", ""];
  child.stderr.on("data", (data) => (log += data));
  for await (const line of createInterface(child.stdout)) {
    printed += `${line}\n`;
    if (ready.test(line)) return { child, printed, log: () => log };
  }
  throw new Error(`${program} ended: ${log}`);
}

/** `drumfire serve` with a gateway, which serves the test site unless `web.root` is null. */
export async function serve(t, game, settings = {}, port = 0) {
  const socket = join(temporaryFolder(t), "admin.sock");
  const all = { "web.root": SITE, "admin.socket": socket, ...settings };
  const args = ["serve", "--game", game, "--metrics", "off", "--listen", `${HOST}:0`];
  args.push("--web", `${HOST}:${port}`);
  for (const [key, value] of Object.entries(all)) {
    if (value !== null) args.push("--set", `${key}=${value}`);
  }
  const { child, printed, log } = await start(t, "drumfire", args, /^web on /);
  const url = printed.match(/^web on (\S+)/m)[1];
  const admin = (...words) => drumfire("admin", "--socket", socket, ...words);
  return {
    url,
    port: Number(new URL(url).port),
    address: printed.match(/^listening on (\S+)/m)[1],
    admin,
    log,
    signal: (name) => child.kill(name),
    players: () => JSON.parse(admin("players", "--json")),
    async restart(signal) {
      child.kill(signal);
      await once(child, "exit");
      return serve(t, game, settings, this.port);
    },
  };
}

/** Keys for a server, and a function that mints its tickets. */
export function keys(t) {
  const [serverKey, ticketKey] = ["server", "ticket"].map((it) => join(temporaryFolder(t), it));
  drumfire("keygen", "--out", serverKey);
  drumfire("keygen", "ticket", "--out", ticketKey);
  return {
    serverKey,
    publicKey: drumfire("keygen", "--public", serverKey),
    required: { "tickets.key_files": ticketKey, "tickets.required": true },
    mint: (...args) => drumfire("ticket", "--key", ticketKey, ...args),
  };
}

/** Certificate files for this machine, and the flags with which Chromium takes them for signed. */
export function certificate(t) {
  const [chain, key] = ["chain", "key"].map((it) => join(temporaryFolder(t), it));
  const request = "req -x509 -newkey rsa:2048 -nodes -days 90 -subj /CN=localhost".split(" ");
  execFileSync("openssl", [...request, "-out", chain, "-keyout", key], { stdio: "pipe" });
  return {
    settings: { "web.certificate_file": chain, "web.key_file": key },
    trustFlags: [trustFlag(chain), "--webtransport-developer-mode"],
  };
}

export function trustFlag(certificateFile) {
  const { publicKey } = new X509Certificate(readFileSync(certificateFile));
  const hash = createHash("sha256").update(publicKey.export({ type: "spki", format: "der" }));
  return `--ignore-certificate-errors-spki-list=${hash.digest("base64")}`;
}

/** A page in a browser context of its own. An error that its scripts leave uncaught fails the test. */
export async function newPage(t, options = {}) {
  browser ??= chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu"] });
  const context = await (await browser).newContext(options);
  const errors = [];
  context.on("weberror", (it) => errors.push(it.error()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(errors, []);
  });
  context.setDefaultTimeout(60_000);
  return context.newPage();
}

export async function open(t, url, options) {
  const page = await newPage(t, options);
  await page.goto(url);
  return page;
}

/** The state of the arena's page, for a function that evaluates in it. */
export async function arenaState(evaluate) {
  const read = () => {
    const shown = [...document.querySelectorAll("[id]")].filter((it) => it.checkVisibility());
    const texts = shown.map((it) => [it.id, it.textContent]);
    return { state: document.body?.dataset.state, ...Object.fromEntries(texts) };
  };
  // It fails while the tab navigates.
  return evaluate(read).catch(() => ({}));
}

export async function until(condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `still not so: ${condition}`);
    await sleep(50);
  }
}

/**
 * A path to a gateway that can go bad: one port that passes on TCP, and one UDP. `drumfire.json`
 * names the second to the page. The server must allow the page's origin.
 */
export async function path(t, page, server) {
  const state = {
    /** Whether a UDP datagram gets through. */
    carriesUdp: () => true,
    streams: [],
    cutTcp: () => state.streams.splice(0).forEach((pair) => pair.forEach((it) => it.destroy())),
  };
  const tcp = createServer({ noDelay: true }, (near) => {
    const far = connect({ port: server.port, host: HOST, noDelay: true });
    near.pipe(far).pipe(near);
    for (const end of [near, far]) end.on("error", () => (near.destroy(), far.destroy()));
    state.streams.push([near, far]);
  }).listen(0, HOST);
  const udp = createSocket("udp4").bind(0, HOST);
  await Promise.all([once(tcp, "listening"), once(udp, "listening")]);
  const onward = new Map();
  t.after(() => {
    state.cutTcp();
    for (const socket of [tcp, udp, ...onward.values()]) socket.close();
  });

  const description = await (await fetch(`${server.url}/drumfire.json`)).json();
  udp.on("message", (datagram, { port }) => {
    if (!onward.has(port)) {
      const back = (answer) => state.carriesUdp() && udp.send(answer, port, HOST);
      onward.set(port, createSocket("udp4", back).bind(0, HOST));
    }
    if (state.carriesUdp()) onward.get(port).send(datagram, description.webtransport_port, HOST);
  });
  const json = { ...description, webtransport_port: udp.address().port };
  await page.route("**/drumfire.json", (route) => route.fulfill({ json }));
  return Object.assign(state, { url: `http://${HOST}:${tcp.address().port}` });
}
