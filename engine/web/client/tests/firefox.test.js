// Firefox, over WebDriver BiDi: Playwright drives only its own build of it.
import assert from "node:assert/strict";

import { launch } from "puppeteer-core";

import { TRANSPORTS, arenaState, installed, serve, test, until } from "./harness.js";

async function firefox(t, url) {
  const browser = await launch({ browser: "firefox", executablePath: installed("firefox-esr") });
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(url);
  return page;
}

test("Firefox plays the arena on either transport, and a reload is logged as leaving", async (t) => {
  const server = await serve(t, "arena", { "web.root": null });
  const page = await firefox(t, "about:blank");
  const playsOver = (name) =>
    until(async () => {
      const { transport, players } = await arenaState(page.evaluate.bind(page));
      return transport?.toLowerCase() === name && players === "1";
    });
  for (const transport of TRANSPORTS) {
    await page.goto(`${server.url}/?${transport}#transport=${transport}`);
    await playsOver(transport);
    await page.reload();
    await playsOver(transport);
  }
  await until(() => server.log().match(/player left/g)?.length === 3);
  assert.equal(server.log().match(/player left.*they quit/g)?.length, 3, server.log());
});

test("Firefox sends and receives large messages on either transport", async (t) => {
  const page = await firefox(t, (await serve(t, "echo")).url);
  for (const transport of TRANSPORTS) {
    const isWhole = await page.evaluate(async (transport) => {
      const words = Array.from({ length: 100_000 }, (_, n) => n).join();
      return (await echo(await Client.connect("/", { transport }), words)) === words;
    }, transport);
    assert.ok(isWhole, transport);
  }
});
