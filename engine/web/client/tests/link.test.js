// The way to the gateway: falling back, breaking, being refused, and a hidden tab.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { TRANSPORTS, certificate, newPage, open, path, serve, test, until } from "./harness.js";
import { plainChromium } from "./plain-chromium.js";

/** A page that reaches an echo server by a path which can go bad. */
async function behindPath(t) {
  const server = await serve(t, "echo", { "web.origins": "*", "connection.timeout": "60s" });
  const page = await open(t, server.url);
  return { server, page, way: await path(t, page, server) };
}

/** Connects `client` in the page, and returns its transport once an echo has come. */
function connect(page, url, options = {}) {
  const settings = { "connection.timeout": "60s", ...options.settings };
  return page.evaluate(
    async ([url, options]) => {
      globalThis.client = await Client.connect(url, options);
      return (await echo(client, "hello")) === "hello" && client.transport;
    },
    [url, { ...options, settings }],
  );
}

test("it falls back to WebSocket in a browser without WebTransport", async (t) => {
  const { url } = await serve(t, "echo");
  const page = await newPage(t);
  await page.addInitScript(() => delete globalThis.WebTransport);
  await page.goto(url);
  assert.equal(await connect(page, "/"), "websocket");
});

test("it falls back when WebTransport is refused", async (t) => {
  const { url, port } = await serve(t, "echo");
  const page = await open(t, url);
  const json = { webtransport_port: port, certificate_hashes: ["00".repeat(32)] };
  await page.route("**/drumfire.json", (route) => route.fulfill({ json }));
  assert.equal(await connect(page, "/"), "websocket");
});

test("it falls back when UDP is silently blocked", async (t) => {
  const { page, way } = await behindPath(t);
  let tried = 0;
  way.carriesUdp = () => void tried++;
  assert.equal(await connect(page, way.url), "websocket");
  assert.ok(tried > 0);
});

test("it falls back when a WebTransport session opens and carries no datagram", async (t) => {
  const { url } = await serve(t, "echo");
  const page = await open(t, url);
  await page.evaluate(() => void (WritableStreamDefaultWriter.prototype.write = async () => {}));
  assert.equal(
    await connect(page, "/", { settings: { "connection.connect_timeout": "30s" } }),
    "websocket",
  );
});

test("it uses WebSocket at once, and says why, if the gateway offers no WebTransport", async (t) => {
  const { url } = await serve(t, "echo", { "web.webtransport_port": "off" });
  const page = await open(t, url);
  const note = page.waitForEvent("console", (it) => it.text().includes("webtransport_port"));
  assert.equal(await connect(page, "/"), "websocket");
  await note;
});

test("a page at localhost has WebTransport", async (t) => {
  const page = await open(t, `http://localhost:${(await serve(t, "echo")).port}`);
  assert.equal(await connect(page, "/", { transport: "webtransport" }), "webtransport");
});

test("a page over HTTPS reaches a gateway's own certificate by its hashes", async (t) => {
  const home = await serve(t, "echo", certificate(t).settings);
  const { url, port } = await serve(t, "echo", { "web.origins": home.url });
  const { certificate_hashes } = await (await fetch(`${url}/drumfire.json`)).json();
  const page = await open(t, home.url, { ignoreHTTPSErrors: true });
  const server = `https://127.0.0.1:${port}`;
  const fails = (options) =>
    page.evaluate((given) => failure(() => Client.connect(...given)), [server, options]);
  assert.equal((await fails({})).kind, "unreachable");
  assert.match((await fails({ certificateHashes: ["ab:cd"] })).message, /64 hexadecimal/);
  const options = { certificateHashes: certificate_hashes };
  assert.equal(await connect(page, server, options), "webtransport");
});

test("it prefers WebTransport, and times out if UDP then stops", async (t) => {
  const { page, way } = await behindPath(t);
  // On a busy machine WebSocket may win fairly.
  const settings = { "connection.timeout": "3s" };
  await until(async () => (await connect(page, way.url, { settings })) === "webtransport");
  way.carriesUdp = () => false;
  assert.equal((await page.evaluate(() => next(client, "disconnected"))).reason.kind, "timedOut");
});

test("a connection ends at once with its WebSocket, and keeps what had arrived", async (t) => {
  const { page, way } = await behindPath(t);
  await connect(page, way.url, { transport: "websocket" });
  await page.evaluate(async () => {
    client.send(Channel.ORDERED, "last words");
    await new Promise((resolve) => setTimeout(resolve, 1000));
  });
  way.cutTcp();
  await until(() => page.evaluate(() => !client.isConnected));
  const events = await page.evaluate(() =>
    client.poll().map((it) => it.reason?.kind ?? text(it.data)),
  );
  assert.deepEqual(events, ["last words", "reset"]);
});

test("stale data waits in the connection, and not in a WebSocket that is backed up", async (t) => {
  const page = await open(t, (await serve(t, "echo")).url);
  const seen = await page.evaluate(async () => {
    // The kernel takes megabytes on loopback before a real socket backs up, so this one is told to.
    const held = [];
    let isStalled = false;
    const { send } = WebSocket.prototype;
    Object.defineProperty(WebSocket.prototype, "bufferedAmount", {
      get: () => held.reduce((sum, [, data]) => sum + data.length, 0),
    });
    WebSocket.prototype.send = function (data) {
      if (isStalled) held.push([this, data]);
      else send.call(this, data);
    };
    const client = await Client.connect("/", { transport: "websocket" });
    // So that congestion control would allow far more than the link's own limit.
    for (let n = 0; n < 3; n++) await echo(client, new Uint8Array(500_000));

    isStalled = true;
    for (let n = 1; n <= 100; n++) {
      client.send(Channel.SEQUENCED, new Uint8Array(1000).fill(n));
      await new Promise((resolve) => setTimeout(resolve, 1));
    }
    const piledUp = WebSocket.prototype.bufferedAmount;
    isStalled = false;
    for (const [socket, data] of held.splice(0)) socket.send(data);
    const again = setInterval(() => client.send(Channel.SEQUENCED, Uint8Array.of(101)), 200);
    const echoed = [];
    while (echoed.at(-1) !== 101) echoed.push((await next(client, "message")).data[0]);
    clearInterval(again);
    return { piledUp, echoed };
  });
  assert.ok(seen.piledUp < 18_000, `${seen.piledUp} bytes piled up`);
  assert.ok(seen.echoed.length < 25, String(seen.echoed));
});

test("a page of another origin is refused, unless the server lists it", async (t) => {
  const home = await serve(t, "echo");
  const page = await open(t, home.url);
  const strict = await serve(t, "echo");
  // With the description in hand, so that WebTransport itself is tried.
  const json = await (await fetch(`${strict.url}/drumfire.json`)).json();
  await page.route(`${strict.url}/drumfire.json`, (route) => route.fulfill({ json }));
  const { kind, message } = await page.evaluate(
    (url) => failure(() => Client.connect(url)),
    strict.url,
  );
  assert.equal(kind, "unreachable");
  assert.match(message, /WebTransport: .*; WebSocket: .*web\.origins/);
  assert.deepEqual(strict.players(), []);

  await page.unrouteAll();
  const welcoming = await serve(t, "echo", { "web.origins": home.url });
  for (const transport of TRANSPORTS) {
    assert.equal(await connect(page, welcoming.url, { transport }), transport);
  }
});

for (const transport of TRANSPORTS) {
  test(`it tells a crash from a shutdown, and joins the restarted server, over ${transport}`, async (t) => {
    let server = await serve(t, "echo", { "serve.drain_deadline": "0" });
    const page = await open(t, server.url);
    // The kernel closes a dead process's TCP connections, and nobody closes its QUIC ones.
    const crashed = transport === "websocket" ? /^reset$/ : /^(reset|timedOut)$/;
    for (const [signal, kind] of [
      ["SIGKILL", crashed],
      ["SIGTERM", /^shutdown$/],
    ]) {
      await connect(page, "/", { transport, settings: { "connection.timeout": "4s" } });
      server = await server.restart(signal);
      assert.match((await page.evaluate(() => next(client, "disconnected"))).reason.kind, kind);
    }
    assert.equal(await connect(page, "/", { transport }), transport);
  });
}

test("with certificate files, a page over HTTPS plays on either transport", async (t) => {
  const { settings, trustFlags } = certificate(t);
  const { url } = await serve(t, "echo", settings);
  const evaluate = await plainChromium(t, ...trustFlags).openTab(url);
  await until(() => evaluate(() => "Client" in globalThis));
  for (const transport of TRANSPORTS) {
    const talk = async (transport) => echo(await Client.connect("/", { transport }), origin);
    assert.match(await evaluate(talk, transport), /^https:/);
  }
});

test("it stays connected in a hidden tab, whose timers are throttled or never run", async (t) => {
  const settings = { "connection.timeout": "6s" };
  const server = await serve(t, "echo", settings);
  const browser = plainChromium(t);
  const evaluate = await browser.openTab(server.url);
  await until(() => evaluate(() => "Client" in globalThis));
  await evaluate(
    async ([transports, settings]) => {
      const connect = (transport) => Client.connect("/", { transport, settings });
      globalThis.clients = await Promise.all(transports.map(connect));
      setInterval(() => globalThis.ticks++, 10);
    },
    [TRANSPORTS, settings],
  );
  await browser.openTab("about:blank");
  await until(() => evaluate(() => document.hidden));
  // Of the 300 that are due. Chromium wakes a throttled page once a second, for long enough to run
  // the timer once or twice, as its phase falls, and the time counted can span four wake-ups.
  await until(async () => {
    await evaluate(() => (globalThis.ticks = 0));
    await sleep(3000);
    return (await evaluate(() => globalThis.ticks)) <= 8;
  });
  await sleep(4000);
  assert.equal(server.players().length, 2);

  // Chromium still runs a timer about once a second. A stricter browser need not.
  await evaluate(() => void (globalThis.setTimeout = () => 0));
  await sleep(9000);
  const echoes = await evaluate(() => Promise.all(clients.map((it) => echo(it, "awake"))));
  assert.deepEqual(echoes, ["awake", "awake"]);
});

for (const transport of TRANSPORTS) {
  test(`a page with no idle time sends many datagrams a frame, over ${transport}`, async (t) => {
    const page = await open(t, (await serve(t, "echo")).url);
    await connect(page, "/", { transport });
    const echoes = await page.evaluate(async () => {
      let echoes = 0;
      for (let frame = 0; frame < 60; frame++) {
        await new Promise(requestAnimationFrame);
        echoes += client.poll().length;
        for (let n = 0; n < 6; n++) client.send(Channel.UNRELIABLE, new Uint8Array(700));
        for (const end = performance.now() + 50; performance.now() < end; );
      }
      return echoes;
    });
    assert.ok(echoes > 100, `${echoes} of 360 came back`);
  });
}
