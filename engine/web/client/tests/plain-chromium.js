// Chromium over its own DevTools protocol. Playwright keeps every tab visible and unthrottled, and
// turns off the back/forward cache and tab freezing.
import { spawn } from "node:child_process";
import { once } from "node:events";

import { CHROMIUM, temporaryFolder } from "./harness.js";

export function plainChromium(t, ...moreFlags) {
  // Hooks run in order, and all of the browser's processes must end before its profile is removed.
  t.after(() => (process.kill(-child.pid, "SIGKILL"), exited));
  const flags = ["--headless", "--remote-debugging-pipe", "--no-first-run", "--disable-gpu"];
  flags.push("--disable-background-networking", `--user-data-dir=${temporaryFolder(t)}`);
  flags.push("--disable-dev-shm-usage", ...moreFlags);
  if (process.getuid() === 0) flags.push("--no-sandbox");
  const stdio = ["ignore", "ignore", "ignore", "pipe", "pipe"];
  const child = spawn(CHROMIUM, [...flags, "about:blank"], { stdio, detached: true });
  const exited = once(child, "exit");

  const calls = [];
  let unfinished = "";
  child.stdio[4].setEncoding("utf8").on("data", (data) => {
    const messages = (unfinished + data).split("\0");
    unfinished = messages.pop();
    for (const message of messages.map((it) => JSON.parse(it))) calls[message.id]?.(message);
  });

  async function call(method, params, sessionId) {
    const { result, error } = await new Promise((resolve) => {
      const id = calls.push(resolve) - 1;
      child.stdio[3].write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    });
    const fault = error ?? result.exceptionDetails;
    if (fault) throw new Error(`${method}: ${JSON.stringify(fault)}`);
    return result;
  }

  return {
    /** Opens a tab in front of the others. Returns its equal of Playwright's `page.evaluate`,
     * with `send` for the protocol's own methods. */
    async openTab(url) {
      const { targetId } = await call("Target.createTarget", { url: "about:blank" });
      const { sessionId } = await call("Target.attachToTarget", { targetId, flatten: true });
      await call("Page.navigate", { url }, sessionId);
      const evaluate = async (body, argument) => {
        const expression = `(${body})(${JSON.stringify(argument)})`;
        const params = { expression, awaitPromise: true, returnByValue: true };
        return (await call("Runtime.evaluate", params, sessionId)).result.value;
      };
      return Object.assign(evaluate, {
        send: (method, params) => call(method, params, sessionId),
        show: () => call("Target.activateTarget", { targetId }),
      });
    },
  };
}
