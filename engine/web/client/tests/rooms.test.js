// Rooms, with pages and a native client in them.
import assert from "node:assert/strict";

import { TRANSPORTS, keys, open, serve, start, test } from "./harness.js";

for (const transport of TRANSPORTS) {
  test(`a page and a native client talk on all five channels, over ${transport}`, async (t) => {
    const server = await serve(t, "rooms");
    await start(t, "examples/room_mirror", [server.address, "harbour"], /^joined/);
    const page = await open(t, server.url);
    const seen = await page.evaluate(async (transport) => {
      const room = await RoomClient.join("/", { name: "harbour", profile: "page" }, { transport });
      const { member } = await next(room, "joined");
      const greeting = text((await next(room, "message")).data);
      const mirrored = [];
      // 5,000 bytes take several datagrams.
      const sizes = [0, 1, 2, 3, 4].flatMap((channel) => [
        [channel, 10],
        [channel, 5000],
      ]);
      for (const [key, [channel, size]] of [...sizes, [Channel.RELIABLE, 1_000_000]].entries()) {
        const data = Uint8Array.from({ length: size }, () => Math.random() * 256);
        const send = () => room.send("others", channel, data, { key });
        send();
        const again = channel < Channel.RELIABLE ? setInterval(send, 1000) : undefined;
        let answer;
        while (answer?.key !== key) answer = await next(room, "message");
        clearInterval(again);
        const isMirrored = answer.data.every((byte, n) => byte === data[size - 1 - n]);
        const isNatives = answer.from === member.id && answer.direct;
        if (isMirrored && isNatives) mirrored.push(`${answer.channel}:${answer.data.length}`);
      }
      return { profile: text(member.profile), greeting, mirrored, transport: room.transport };
    }, transport);
    const mirrored = [0, 1, 2, 3, 4].flatMap((channel) => [`${channel}:10`, `${channel}:5000`]);
    mirrored.push("2:1000000");
    assert.deepEqual(seen, { profile: "native", greeting: "hello, page", mirrored, transport });
  });

  test(`a reloaded page is away, and takes its place back, over ${transport}`, async (t) => {
    // So long that only the page's own word can tell the relay that it has gone.
    const server = await serve(t, "rooms", { "connection.timeout": "10m" });
    const [stayer, page] = [await open(t, server.url), await open(t, server.url)];
    await stayer.evaluate(async () => {
      globalThis.room = await RoomClient.join("/", { name: "harbour", hold: 120_000 });
    });
    const id = await page.evaluate(async (transport) => {
      const room = await RoomClient.join("/", { name: "harbour" }, { transport });
      await room.set("me", "score", "12");
      sessionStorage.secret = room.secret;
      return room.me;
    }, transport);
    await page.reload();
    assert.deepEqual(await stayer.evaluate(() => next(room, "away")), { type: "away", id });
    assert.equal(await stayer.evaluate((id) => room.isAway(id), id), true);
    const returned = await page.evaluate(async (transport) => {
      const room = await RoomClient.join("/", { returning: sessionStorage.secret }, { transport });
      return [room.name, room.me, text(room.get(room.me, "score").value)];
    }, transport);
    assert.deepEqual(returned, ["harbour", id, "12"]);
    assert.deepEqual(await stayer.evaluate(() => next(room, "back")), { type: "back", id });
  });
}

test("a ticket names the room, and its account keeps all 64 bits", async (t) => {
  const { required, mint } = keys(t);
  const page = await open(t, (await serve(t, "rooms", required)).url);
  const account = 2n ** 64n - 2n;
  const seen = await page.evaluate(
    async (ticket) => {
      const room = await RoomClient.join("/", {}, { ticket });
      return [room.name, room.member(room.me).account];
    },
    mint("--account", String(account), "--room", "final"),
  );
  assert.deepEqual(seen, ["final", account]);
});

test("rooms are found by list, quick join and code, and refusals are named", async (t) => {
  const page = await open(t, (await serve(t, "rooms")).url);
  const seen = await page.evaluate(async () => {
    const join = (request) => RoomClient.join("/", request);
    const dismissal = async (request) => (await failure(() => join(request))).reason.dismissal;
    await join({ create: "bay", listed: true, capacity: 2, properties: { map: "bay" } });
    await join({ create: "dune", listed: true, properties: { ["__proto__"]: "sand" } });
    const lobby = await join({ lobby: true });
    const first = await lobby.list({ limit: 1 });
    const second = await lobby.list({ after: first.next });
    const hidden = await join({ private: true });
    const outcome = {
      pages: [first, second].map(({ rooms }) => rooms.map((it) => it.name)),
      listing: [first.rooms[0].capacity, first.rooms[0].free, first.rooms[0].locked],
      property: text(second.rooms[0].properties.get("__proto__")),
      quick: (await join({ quick: true, properties: { map: "bay" } })).name,
      byCode: (await join({ code: hidden.code })).members().length,
      open: (await lobby.list({ open: true })).rooms.map((it) => it.name),
    };
    const refused = [{ name: "bay" }, { create: "dune" }, { existing: "moon" }];
    return { ...outcome, dismissals: await Promise.all(refused.map(dismissal)) };
  });
  assert.deepEqual(seen, {
    pages: [["bay"], ["dune"]],
    listing: [2, 1, false],
    property: "sand",
    quick: "bay",
    byCode: 2,
    open: ["dune"],
    dismissals: ["roomFull", "roomExists", "noSuchRoom"],
  });
});

test("state reaches a late joiner, and a stale write is denied", async (t) => {
  const page = await open(t, (await serve(t, "rooms")).url);
  const seen = await page.evaluate(async () => {
    const ada = await RoomClient.join("/", { name: "harbour" });
    await ada.set("room", "map", "bay", { ifVersion: 0 });
    await ada.set("me", 7, "ship");
    const bob = await RoomClient.join("/", { name: "harbour" });
    const entries = bob
      .entries()
      .map((it) => [it.owner, it.key, text(it.value), it.by, it.version]);
    const conflict = await failure(() => bob.set("room", "map", "dune", { ifVersion: 0 }));
    ada.poll();
    await bob.remove("room", "map", { ifVersion: bob.get("room", "map").version });
    return { entries, denial: conflict.kind, removal: await next(ada, "changed") };
  });
  assert.deepEqual(seen, {
    entries: [
      ["room", "map", "bay", 1, 1n],
      [1, 7, "ship", 1, 2n],
    ],
    denial: "conflict",
    removal: { type: "changed", owner: "room", key: "map", value: undefined, by: 2, version: 3n },
  });
});

test("messages go to the host, a member, a list or a group", async (t) => {
  const page = await open(t, (await serve(t, "rooms")).url);
  const heard = await page.evaluate(async () => {
    const join = () => RoomClient.join("/", { name: "harbour" });
    const [ada, bob, eve] = [await join(), await join(), await join()];
    await Promise.all([ada.subscribe(9), bob.subscribe(9), ada.unsubscribe(9)]);
    const targets = { host: "host", one: bob.me, list: [1, 2], group: { group: 9 }, end: "others" };
    for (const [words, to] of Object.entries(targets)) eve.send(to, Channel.ORDERED, words);
    const hear = async (room) => {
      const { data, group } = await next(room, "message");
      return text(data) === "end" ? [] : [text(data) + (group ?? ""), ...(await hear(room))];
    };
    return [await hear(ada), await hear(bob), eve.send(99, Channel.ORDERED, "nobody")];
  });
  assert.deepEqual(heard, [["host", "list"], ["one", "list", "group9"], false]);
});

test("the host locks, kicks, hands over and bans", async (t) => {
  const page = await open(t, (await serve(t, "rooms")).url);
  const story = await page.evaluate(async () => {
    const join = () => RoomClient.join("/", { name: "harbour" });
    const [ada, bob, eve, kim] = [await join(), await join(), await join(), await join()];
    const story = [(await failure(() => bob.kick(ada.me))).kind];
    await ada.lock();
    story.push((await next(bob, "locked")).locked, (await failure(join)).reason.dismissal);
    await ada.kick(eve.me);
    story.push((await next(eve, "disconnected")).reason.dismissal);
    story.push((await next(bob, "left")).departure, (await failure(() => eve.lock())).kind);
    await ada.handOver(bob.me);
    story.push((await next(bob, "hostChanged")).host, ada.host, ada.isLocked);
    await bob.ban(kim.me);
    story.push((await next(bob, "left")).departure);
    await ada.leave();
    return [...story, (await next(bob, "left")).departure];
  });
  const kicking = ["kicked", "kicked", "notConnected"];
  assert.deepEqual(story, [
    "notHost",
    true,
    "roomLocked",
    ...kicking,
    2,
    2,
    true,
    "banned",
    "quit",
  ]);
});

test("the host has state of its own, and changes the listing and the capacity", async (t) => {
  const page = await open(t, (await serve(t, "rooms")).url);
  const story = await page.evaluate(async () => {
    const join = () => RoomClient.join("/", { name: "harbour" });
    const [ada, bob] = [await join(), await join()];
    const story = [(await failure(() => bob.set("host", "turn", "mine"))).kind];
    await ada.set("host", "turn", "1");
    story.push((await next(bob, "changed")).owner);
    await Promise.all([ada.setCapacity(5), ada.setListed(), ada.setListedProperty("map", "bay")]);
    story.push((await next(bob, "reconfigured")).capacity);
    const { rooms } = await bob.list({ properties: { map: "bay" } });
    story.push(rooms.length, bob.capacity, bob.isListed);
    await ada.removeListedProperty("map");
    story.push((await ada.setCapacity(65).catch((error) => error)).limit, ada.entries().length);
    await ada.leave();
    await next(bob, "left");
    return [...story, text(bob.get("host", "turn").value)];
  });
  assert.deepEqual(story, ["notHost", "host", 5, 1, 5, true, "capacity", 1, "1"]);
});

test("a mistyped code is an ordinary refusal", async (t) => {
  const page = await open(t, (await serve(t, "rooms")).url);
  const dismissal = await page.evaluate(
    async () => (await failure(() => RoomClient.join("/", { code: "oops" }))).reason.dismissal,
  );
  assert.equal(dismissal, "noSuchRoom");
});

test("a host in a hidden tab gives way, and one who only waits for events does not", async (t) => {
  const { url } = await serve(t, "rooms");
  const [hidden, shown] = [await open(t, url), await open(t, url)];
  await hidden.evaluate(async () => {
    // Headless Chromium shows every page.
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    const room = await RoomClient.join("/", { name: "harbour" });
    void next(room, "disconnected");
  });
  const hosts = await shown.evaluate(async () => {
    const join = (name) => RoomClient.join("/", { name });
    const [waiter, guest, heir] = [await join("attic"), await join("attic"), await join("harbour")];
    void next(waiter, "disconnected");
    void next(guest, "disconnected");
    const { host } = await next(heir, "hostChanged");
    await new Promise((resolve) => setTimeout(resolve, 3000));
    globalThis.heir = heir;
    return [host, guest.host];
  });
  assert.deepEqual(hosts, [2, 1]);
  await hidden.evaluate(() => delete document.hidden);
  assert.equal(await shown.evaluate(async () => (await next(globalThis.heir, "hostChanged")).host), 1);
});

test("a command can be awaited inside the loop over the events", async (t) => {
  const page = await open(t, (await serve(t, "rooms")).url);
  const types = await page.evaluate(async () => {
    const room = await RoomClient.join("/", { name: "harbour" });
    const types = [];
    for await (const { type } of room) {
      types.push(type);
      if (type === "welcomed") await room.set("me", "ready", "yes");
      if (type === "changed") await room.leave();
    }
    return types;
  });
  assert.deepEqual(types, ["welcomed", "changed", "disconnected"]);
});
