// Fails if opening and closing a page's dialog leaks:  node no-leak.js URL
const assert = require("node:assert");
const { mkdtemp, readFile, rm } = require("node:fs/promises");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { chromium } = require("playwright-core");
const { heapspy } = require("./heapspy.js");

async function main() {
  const profile = await mkdtemp(join(tmpdir(), "no-leak-"));
  const browser = await chromium.launchPersistentContext(profile, {
    executablePath: process.env.CHROME_PATH ?? "/usr/bin/chromium",
    args: ["--remote-debugging-port=0"],
  });
  try {
    const [page] = browser.pages();
    await page.goto(process.argv[2]);
    const [port] = (await readFile(join(profile, "DevToolsActivePort"), "utf8")).split("\n");

    const result = await heapspy(["leaks", port, "--cycles", "20", "-o", "leaks.jsonl"], async () => {
      await page.getByRole("button", { name: "Open" }).click();
      await page.getByRole("button", { name: "Close" }).click();
    });
    assert.equal(result.verdict, "no-leak", `${result.verdict}: ${result.sites[0]?.name}; see heapspy report leaks.jsonl`);
  } finally {
    await browser.close();
    await rm(profile, { recursive: true, force: true });
  }
}

main();
