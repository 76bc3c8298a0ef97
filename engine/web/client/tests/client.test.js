// The client's calls, against game `echo`.
import assert from "node:assert/strict";

import { TRANSPORTS, keys, open, serve, test, until } from "./harness.js";

for (const transport of TRANSPORTS) {
  test(`receipts keep all 64 bits, and the link is measured, over ${transport}`, async (t) => {
    const page = await open(t, (await serve(t, "echo")).url);
    const seen = await page.evaluate(async (transport) => {
      const client = await Client.connect("/", { transport });
      const [first] = client.poll();
      client.send(Channel.RELIABLE, "x", { receipt: 2n ** 64n - 1n });
      const receipt = await next(client, "receipt");
      while (client.serverTime === undefined) await client.wait(50);
      const ticks = [client.serverTime * 0.03, client.serverTick(30), client.arrivalTick(30)];
      const { link, transport: used } = client;
      return { first, receipt, link, used, ticks, resends: client.counter("resends") };
    }, transport);
    assert.deepEqual(seen.first, { type: "connected" });
    assert.deepEqual(seen.receipt, { type: "receipt", tag: 2n ** 64n - 1n, delivered: true });
    assert.equal(seen.used, transport);
    assert.ok(seen.link.rtt > 0 && seen.link.rate > 0 && seen.link.datagramSize >= 1000);
    assert.deepEqual(
      seen.ticks,
      seen.ticks.toSorted((a, b) => a - b),
    );
    assert.equal(typeof seen.resends, "number");
  });

  test(`a ticket admits once, and others are refused by name, over ${transport}`, async (t) => {
    const ours = keys(t);
    const server = await serve(t, "echo", ours.required);
    const page = await open(t, server.url);
    const tickets = [ours, keys(t)].map((it) => it.mint("--account", "7"));
    const refusals = await page.evaluate(
      async ([transport, good, foreign]) => {
        const connect = (ticket) => Client.connect("/", { transport, ticket });
        await connect(good);
        const failures = [undefined, foreign, good].map((it) => failure(() => connect(it)));
        return (await Promise.all(failures)).map((it) => `${it.kind} ${it.reason.refusal}`);
      },
      [transport, ...tickets],
    );
    const causes = ["ticketRequired", "ticketInvalid", "ticketUsed"];
    assert.deepEqual(
      refusals,
      causes.map((it) => `refused ${it}`),
    );
    assert.deepEqual(
      server.players().map((it) => it.account),
      [7],
    );
  });
}

test("a large message is watched as it comes, and one is cancelled half sent", async (t) => {
  const page = await open(t, (await serve(t, "echo")).url);
  const seen = await page.evaluate(async () => {
    const settings = { "link.simulate": "rtt=10ms,rate=4mbit" };
    const client = await Client.connect("/", { settings });
    const pause = () => new Promise((resolve) => setTimeout(resolve, 10));
    const room = () => [client.sendable(50, Channel.ORDERED) > 0, client.sendable(50) > 0];
    const before = room();
    client.send(Channel.ORDERED, new Uint8Array(300_000).fill(1));
    const during = room();
    let progress;
    while (!(progress = client.progress(Channel.ORDERED))) await pause();
    await next(client, "message");
    client.send(Channel.ORDERED, new Uint8Array(1_000_000).fill(1));
    await pause();
    client.cancel(Channel.ORDERED);
    client.send(Channel.ORDERED, "after");
    return { before, during, total: progress.total, last: (await next(client, "message")).data.length };
  });
  assert.deepEqual(seen, { before: [true, true], during: [false, true], total: 300_000, last: 5 });
});

test("a pinned key and the game's name are checked", async (t) => {
  const [ours, other] = [keys(t), keys(t)];
  const server = await serve(t, "echo", { "serve.key_file": ours.serverKey, "game.id": "dune" });
  const page = await open(t, server.url);
  const outcomes = await page.evaluate(
    async ([right, wrong]) => {
      const settings = { "game.id": "dune", "game.version": 0 };
      const channels = [{ channel: Channel.custom(0), delivery: "ordered", priority: -1 }];
      return [
        await echo(await Client.connect("/", { settings, serverKey: right }), "hello"),
        (await failure(() => Client.connect("/", { settings, serverKey: wrong }))).kind,
        (await failure(() => Client.connect("/"))).reason.refusal,
        (await failure(() => Client.connect("/", { settings, channels }))).reason.refusal,
      ];
    },
    [ours.publicKey, other.publicKey],
  );
  assert.deepEqual(outcomes, ["hello", "wrongServerKey", "game", "channels"]);
});

test("announcements and a kick arrive with their words", async (t) => {
  const server = await serve(t, "echo");
  const page = await open(t, server.url);
  await page.evaluate(async () => void (globalThis.client = await Client.connect("/")));
  server.admin("announce", "five minutes");
  assert.equal((await page.evaluate(() => next(client, "announcement"))).text, "five minutes");
  server.admin("kick", String(server.players()[0].id), "--reason", "idle");
  const { reason } = await page.evaluate(() => next(client, "disconnected"));
  assert.deepEqual(
    [reason.kind, reason.code, reason.text],
    ["closedByPeer", 4_000_000_001, "kicked: idle"],
  );
  const afterwards = () => Promise.all([client.send(0, "x"), client.isConnected, client.wait()]);
  assert.deepEqual(await page.evaluate(afterwards), [false, false, []]);
});

test("a full channel throws, and says when it has room; close waits for its data", async (t) => {
  const server = await serve(t, "echo");
  const page = await open(t, server.url);
  const seen = await page.evaluate(async () => {
    const client = await Client.connect("/", { settings: { "limits.reliable_queue": "64KiB" } });
    const send = () => client.send(Channel.ORDERED, new Uint8Array(60_000), { receipt: 1 });
    send();
    const full = await failure(send);
    const { channel } = await next(client, "writable");
    client.poll();
    send();
    await client.close(7, "bye");
    const events = client.poll();
    const receipts = events.filter((it) => it.type === "receipt").map((it) => it.delivered);
    return { full, channel, delivered: receipts.at(-1), reason: events.at(-1).reason };
  });
  assert.deepEqual([seen.full.name, seen.full.kind, seen.channel], ["DrumfireError", "full", 3]);
  assert.deepEqual([seen.delivered, seen.reason.kind, seen.reason.code], [true, "closed", 7]);
  await until(() => server.players().length === 0);
});

test("bad arguments throw a clear error, and the client goes on working", async (t) => {
  const page = await open(t, (await serve(t, "echo")).url);
  const seen = await page.evaluate(async () => {
    const client = await Client.connect("/");
    const calls = [
      () => Client.connect("localhost:8080"),
      () => Client.connect("/", { tiket: "x" }),
      () => Client.connect("/", { ticket: "x" }),
      () => Client.connect("/", { transport: "udp" }),
      () => Client.connect("/", { settings: { "connection.timeout": "soon" } }),
      () => Client.connect("/", { joinData: new Uint8Array(513) }),
      () => RoomClient.join("/", { name: "a", quick: true }),
      () => RoomClient.join("/", "harbour"),
      () => client.send(256, "x"),
      () => client.send(0, { x: 1 }),
      () => client.send(1, "x", { key: -1 }),
      () => client.send(2, "x", { receipt: 2n ** 64n }),
      () => client.send(Channel.custom(0), "x"),
      () => client.send(Channel.UNRELIABLE, new Uint8Array(1_000_000)),
    ];
    const failures = await Promise.all(calls.map(failure));
    const view = new DataView(new TextEncoder().encode("[still here]").buffer, 1, 10);
    return [...failures.map((it) => `${it.name}: ${it.message}`), await echo(client, view)];
  });
  const expected = [
    /^TypeError: server: must begin with https/,
    /^TypeError: tiket: no such option/,
    /^TypeError: .*ticket/,
    /^TypeError: transport: must be one of webtransport, websocket/,
    /^TypeError: connection.timeout: must be/,
    /^TypeError: join data: must be at most 512/,
    /^TypeError: request: must be for one room/,
    /^TypeError: request: must be a plain object/,
    /^TypeError: channel: must be/,
    /^TypeError: data: must be/,
    /^TypeError: key: must be/,
    /^TypeError: receipt: must be/,
    /^DrumfireError: channel 5 is not defined/,
    /^DrumfireError: a message of 1000000 bytes is over/,
    /^still here$/,
  ];
  expected.forEach((pattern, n) => assert.match(seen[n], pattern));
});

test("a signal cancels connecting, and a server that is no relay fails a join", async (t) => {
  const server = await serve(t, "echo");
  const page = await open(t, server.url);
  const [cancelled, unwelcomed] = await page.evaluate(async () => [
    await failure(() => RoomClient.join("/", {}, { signal: AbortSignal.timeout(500) })),
    await failure(() => RoomClient.join("/", {})),
  ]);
  assert.equal(cancelled.name, "TimeoutError");
  assert.match(unwelcomed.message, /no welcome came/);
  await until(() => server.players().length === 0);
});

test("ordered messages survive a simulated bad link, which the figures show", async (t) => {
  const page = await open(t, (await serve(t, "echo")).url);
  const seen = await page.evaluate(async () => {
    const settings = { "link.simulate": "rtt=60ms,loss=10%", "connection.connect_timeout": "30s" };
    const client = await Client.connect("/", { settings });
    const numbers = [];
    for (let n = 0; n < 200; n++) client.send(Channel.ORDERED, new Uint8Array(1000).fill(n));
    while (numbers.length < 200) numbers.push((await next(client, "message")).data[999]);
    return { numbers, link: client.link, resends: client.counter("resends") };
  });
  assert.deepEqual(seen.numbers, [...Array(200).keys()]);
  assert.ok(seen.link.rtt >= 55 && seen.resends > 0, JSON.stringify(seen.link));
});

test("the package works through a bundler", async (t) => {
  const page = await open(t, `${(await serve(t, "rooms")).url}/bundled/index.html`);
  await until(async () => (await page.title()) === "1 says version 1");
});

test("a Rust game uses the same client", async (t) => {
  const page = await open(t, `${(await serve(t, "echo")).url}/rust/index.html`);
  await until(async () => (await page.title()) === "hello from Rust");
});
