// What browsers do to a page: reload it, keep it for Back and Forward, and freeze it.
import assert from "node:assert/strict";

import { TRANSPORTS, arenaState, serve, test, until } from "./harness.js";
import { plainChromium } from "./plain-chromium.js";

async function playing(t, transport, settings = {}) {
  const server = await serve(t, "arena", { "web.root": null, ...settings });
  const browser = plainChromium(t);
  const tab = await browser.openTab(`${server.url}/#transport=${transport}`);
  const ids = () => server.players().map((it) => it.id);
  /** Waits until the page plays as a player other than this one, and returns that. */
  async function playsAgain(former) {
    await until(() => ids().length === 1 && ids()[0] !== former);
    await until(async () => (await arenaState(tab)).players === "1");
    return ids()[0];
  }
  return { server, browser, tab, ids, playsAgain, player: await playsAgain() };
}

for (const transport of TRANSPORTS) {
  test(`a reload is logged as leaving, over ${transport}`, async (t) => {
    const { server, tab, player, playsAgain } = await playing(t, transport);
    await tab.send("Page.reload");
    await playsAgain(player);
    await until(() => /player left/.test(server.log()));
    assert.match(server.log(), /player left.*they quit/);
  });

  test(`the arena plays again after Back and Forward, over ${transport}`, async (t) => {
    const { server, tab, ids, player, playsAgain } = await playing(t, transport);
    await tab(() => void (globalThis.isTheSamePage = true));
    await tab.send("Page.navigate", { url: `${server.url}/icon.svg` });
    await until(() => ids().length === 0);
    await tab(() => void history.back());
    await playsAgain(player);
    assert.ok(await tab(() => "isTheSamePage" in globalThis), "it did not come from the cache");
  });

  test(`the arena plays again after its tab was frozen, over ${transport}`, async (t) => {
    const settings = { "connection.timeout": "3s" };
    const { browser, tab, ids, player, playsAgain } = await playing(t, transport, settings);
    await browser.openTab("about:blank");
    await until(() => tab(() => document.hidden));
    await tab.send("Page.setWebLifecycleState", { state: "frozen" });
    await until(() => ids().length === 0);
    await tab.send("Page.setWebLifecycleState", { state: "active" });
    await tab.show();
    await playsAgain(player);
  });
}
