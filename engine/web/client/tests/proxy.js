// What `.ci/proxy` runs, once nginx, the server behind it and the mapped port are there.
import assert from "node:assert/strict";

import { arenaState, drumfire, serve, test, trustFlag, until } from "./harness.js";
import { plainChromium } from "./plain-chromium.js";

const { ADMIN_SOCKET, CERTIFICATE } = process.env;

async function playing(tab) {
  await until(async () => /^Web/.test((await arenaState(tab)).transport));
  return arenaState(tab);
}

test("the arena plays through nginx, under the player's own address, until that is banned", async (t) => {
  const admin = (...words) => drumfire("admin", "--socket", ADMIN_SOCKET, ...words);
  const flags = [trustFlag(CERTIFICATE), "--host-resolver-rules=MAP game.example.com 192.0.2.1"];
  const tab = await plainChromium(t, ...flags, "--no-proxy-server").openTab("https://game.example.com");
  assert.equal((await playing(tab)).transport, "WebSocket");
  assert.match(JSON.parse(admin("players", "--json"))[0].address, /^192\.0\.2\.1:/);
  admin("ban", "--address", "192.0.2.1");
  await until(async () => /banned/.test((await arenaState(tab)).detail));
});

test("the arena plays over WebTransport on a port that is published under another number", async (t) => {
  await serve(t, "arena", { "web.root": null }, 8443);
  const tab = await plainChromium(t).openTab("http://127.0.0.1:31000/#transport=webtransport");
  assert.equal((await playing(tab)).transport, "WebTransport");
});
