// The arena's page, as the program serves it.
import assert from "node:assert/strict";
import { join } from "node:path";

import { keys, newPage, open, serve, test, until } from "./harness.js";

const BUILT_IN = { "web.root": null };
const DESKTOP = { viewport: { width: 1280, height: 720 } };
const PHONE = {
  viewport: { width: 360, height: 700 },
  deviceScaleFactor: 2,
  isMobile: true,
  hasTouch: true,
};

const shows = (page, id, pattern) => page.locator(`#${id}:visible`, { hasText: pattern }).waitFor();
const photograph = (page, name) =>
  page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), animations: "disabled" });

/** Opens the page, and notes where it last drew the other player's name, or the arrow toward them. */
async function openWatching(t, url, options) {
  const page = await newPage(t, options);
  await page.addInitScript(() => {
    const { fillText, translate } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.translate = function (x, y) {
      globalThis.other = { x, y };
      translate.call(this, x, y);
    };
    CanvasRenderingContext2D.prototype.fillText = function (label, x, y) {
      if (!label.endsWith("(you)")) globalThis.other = { x, y };
      fillText.call(this, label, x, y);
    };
  });
  await page.goto(url);
  return page;
}

test("the arena's players see each other move, by keys and by touch", async (t) => {
  const { url } = await serve(t, "arena", { ...BUILT_IN, "game.id": "ours" });
  const desktop = await openWatching(t, `${url}/#transport=webtransport`, DESKTOP);
  const phone = await openWatching(t, `${url}/#transport=websocket&link=rtt=80ms`, PHONE);
  for (const [page, transport] of [
    [desktop, "WebTransport"],
    [phone, "WebSocket"],
  ]) {
    await shows(page, "players", /^2$/);
    await shows(page, "transport", transport);
    await shows(page, "loss", /^[\d.]+%, [\d.]+%$/);
  }
  await shows(phone, "rtt", /^([89]\d|\d{3,}) ms$/);
  const other = async (page) => (await page.waitForFunction(() => globalThis.other)).jsonValue();

  const { y } = await other(phone);
  await until(async () => {
    await desktop.keyboard.press("ArrowUp", { delay: 100 });
    return (await other(phone)).y < y - 10;
  });
  await photograph(desktop, "playing-desktop");

  const { x } = await other(desktop);
  const screen = await phone.context().newCDPSession(phone);
  const touch = (type, x) =>
    screen.send("Input.dispatchTouchEvent", { type, touchPoints: [{ x, y: 540, id: 0 }] });
  await touch("touchStart", 180);
  // A second finger comes and goes, and the first still steers.
  const [first, second] = [180, 60].map((x, id) => ({ x, y: 540, id }));
  await screen.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: [first, second] });
  await screen.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [second] });
  await touch("touchMove", 200);
  await until(async () => (await other(desktop)).x > x + 20);
  await photograph(phone, "playing-phone");

  await phone.close();
  await shows(desktop, "players", /^1$/);
});

for (const [name, device] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
  test(`the arena shows the server's words as text, and joins again, on a ${name}`, async (t) => {
    const server = await serve(t, "arena", { ...BUILT_IN, "serve.drain_deadline": "0" });
    const page = await open(t, server.url, device);
    await shows(page, "players", /^1$/);
    const words = "<img src=x onerror=alert(1)> & so on";
    server.admin("announce", words);
    await shows(page, "notice", words);
    await photograph(page, `notice-${name}`);
    server.admin("kick", String(server.players()[0].id), "--reason", words);
    await shows(page, "heading", "Disconnected");
    await shows(page, "detail", words);
    assert.equal(await page.locator("img[src=x]").count(), 0);
    await photograph(page, `disconnected-${name}`);

    await page.click("#again");
    await shows(page, "players", /^1$/);
    await server.restart("SIGTERM");
    await shows(page, "detail", "shut down");
    await page.keyboard.press("Enter");
    await shows(page, "players", /^1$/);
  });

  test(`the arena says that it is connecting, and why it is refused, on a ${name}`, async (t) => {
    const { required, mint } = keys(t);
    const { url } = await serve(t, "arena", { ...BUILT_IN, ...required });
    const page = await newPage(t, device);
    const held = new Promise((resolve) => page.route("**/*.wasm", resolve, { times: 1 }));
    await page.goto(url);
    await shows(page, "heading", "Connecting");
    await photograph(page, `connecting-${name}`);
    await (await held).continue();
    await shows(page, "heading", "Refused");
    await shows(page, "detail", "You need a ticket");
    await photograph(page, `refused-${name}`);

    await page.goto(`${url}/#ticket=${mint("--account", "1")}`);
    await shows(page, "players", /^1$/);
  });

  test(`the arena offers a way on when a file fails to load, on a ${name}`, async (t) => {
    const { url } = await serve(t, "arena", BUILT_IN);
    const page = await newPage(t, device);
    for (const file of ["main.js", "scene.js", "*.wasm"]) {
      await page.route(`**/${file}`, (route) => route.abort(), { times: 1 });
      await page.goto(url);
      await shows(page, "heading", "The game did not load");
      await photograph(page, `unloaded-${name}`);
      await (device.hasTouch ? page.tap("#again") : page.click("#again"));
      await shows(page, "transport", /^Web/);
    }
  });

  test(`the arena says that a hung server does not answer, on a ${name}`, async (t) => {
    const server = await serve(t, "arena", BUILT_IN);
    const page = await open(t, server.url, device);
    await shows(page, "players", /^1$/);
    server.signal("SIGSTOP");
    await shows(page, "transport", "No answer");
    await photograph(page, `silent-${name}`);
    await shows(page, "detail", /stopped answering|connection to the server was lost/);
    await page.click("#again");
    await shows(page, "detail", "does not answer");
    await photograph(page, `failed-${name}`);
    server.signal("SIGCONT");
    await page.click("#again");
    await shows(page, "transport", /^Web/);
  });
}

test("the arena follows a change of its address, and shows each direction's loss", async (t) => {
  const server = await serve(t, "arena", BUILT_IN);
  const page = await open(t, server.url, PHONE);
  await shows(page, "players", /^1$/);
  await page.evaluate(() => (location.hash = "link=down.loss=40%"));
  await shows(page, "loss", /^\d\.\d%, [345]\d%$/);
  await photograph(page, "lossy-phone");
  await page.evaluate(() => (location.hash = "link=up.loss=40%"));
  await shows(page, "loss", /^[345]\d%, \d\.\d%$/);
  await until(() => server.players().length === 1);
  for (const mistake of ["link=bogus", "ticket=abc"]) {
    await page.goto(`${server.url}/?${mistake}#${mistake}`);
    await shows(page, "detail", "has a mistake");
  }
});

test("the arena forgets a drain's notice along with the server that gave it", async (t) => {
  const server = await serve(t, "arena", { ...BUILT_IN, "serve.drain_deadline": "1s" });
  const page = await open(t, server.url);
  await shows(page, "players", /^1$/);
  await Promise.all([shows(page, "notice", "about to shut down"), server.restart("SIGTERM")]);
  await page.click("#again");
  await shows(page, "players", /^1$/);
  assert.ok(await page.locator("#notice").isHidden());
});
