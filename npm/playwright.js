// Playwright's test, with the fixture expectNoLeak. heapspy attaches to the page beside Playwright.
"use strict";
const { once } = require("node:events");
const { readFile } = require("node:fs/promises");
const { createServer } = require("node:net");
const { join } = require("node:path");
const playwright = require("@playwright/test");
const { assertNoLeak, guard, heapspy, runLeaks } = require("./lib/leaks.js");

/** A check runs the steps some tens of times, which a test's own timeout was not meant for. */
const EXTRA_MILLISECONDS = 5 * 60_000;

/**
 * Chromium picks a free port, and writes it into its profile.
 *
 * @param {import("@playwright/test").Browser} browser
 * @returns {Promise<string>}
 */
async function debuggingPort(browser) {
  const session = await browser.newBrowserCDPSession();
  const { commandLine } = await session.send("SystemInfo.getInfo");
  await session.detach();
  const profile = /--user-data-dir="?(.+?)"?(?= "?--|$)/.exec(commandLine)?.[1];
  const ports = await readFile(join(String(profile), "DevToolsActivePort"), "utf8").catch((cause) => {
    throw new Error("heapspy cannot reach this browser; it must be a Chromium that Playwright launches on this machine", { cause });
  });
  return ports.split("\n")[0];
}

/**
 * @param {import("@playwright/test").Page} page
 * @param {import("@playwright/test").Browser} browser
 * @returns {Promise<string>}
 */
async function addressOf(page, browser) {
  if (browser.browserType().name() !== "chromium") {
    throw new Error("heapspy needs V8; run this test in a Chromium project only");
  }
  const session = await page.context().newCDPSession(page);
  const { targetInfo } = await session.send("Target.getTargetInfo");
  await session.detach();
  return `ws://127.0.0.1:${await debuggingPort(browser)}/devtools/page/${targetInfo.targetId}`;
}

/**
 * heapspy's action is a shell command. This one connects to the test, which runs the steps and answers with a status.
 *
 * @template T
 * @param {() => Promise<void>} steps
 * @param {(command: string) => Promise<T>} use
 */
async function withCommand(steps, use) {
  const server = createServer((socket) => {
    socket.on("error", () => {});
    steps().then(
      () => socket.end("0"),
      () => socket.end("1"),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  try {
    return await use(`node -e "net.connect(${port}, '127.0.0.1').on('data', (status) => process.exit(Number(status)))"`);
  } finally {
    server.close();
  }
}

/**
 * @param {string} recording
 * @param {import("@playwright/test").TestInfo} testInfo
 */
async function attachReport(recording, testInfo) {
  const path = recording.replace(/jsonl$/, "html");
  await heapspy(["report", recording, "--html", path]);
  await testInfo.attach("heapspy", { path, contentType: "text/html" });
}

exports.expect = playwright.expect;

/** @type {import("./playwright").test} */
exports.test = playwright.test.extend({
  launchOptions: [
    ({ launchOptions, browserName }, use) => {
      const port = browserName === "chromium" ? ["--remote-debugging-port=0"] : [];
      return use({ ...launchOptions, args: [...(launchOptions.args ?? []), ...port] });
    },
    { scope: "worker" },
  ],

  async expectNoLeak({ page, browser }, use, testInfo) {
    let checks = 0;
    await use(async function expectNoLeak(steps, options = {}) {
      const guarded = guard(steps);
      const failure = new Error();
      Error.captureStackTrace(failure, expectNoLeak);
      if (testInfo.timeout > 0) {
        testInfo.setTimeout(testInfo.timeout + EXTRA_MILLISECONDS);
      }
      checks++;
      const recording = testInfo.outputPath(`leaks-${checks}.jsonl`);
      const address = await addressOf(page, browser);
      const result = await withCommand(guarded.run, (command) => runLeaks([address, "--exec", command], recording, options));
      guarded.rethrow();
      if (result.output) {
        await attachReport(recording, testInfo);
      }
      assertNoLeak(result, failure);
    });
  },
});
