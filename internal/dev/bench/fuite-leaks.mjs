// Prints whether fuite finds a leak in a page's action(), and all that it says of it.
// Usage: node fuite-leaks.mjs FOLDER_ABOVE_NODE_MODULES URL
import { execSync } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [peers, url] = process.argv.slice(2);
process.env.PUPPETEER_EXECUTABLE_PATH ??= execSync("command -v chromium", { encoding: "utf8" }).trim();
const { findLeaks } = await import(pathToFileURL(join(peers, "node_modules/fuite/src/index.js")).href);

const scenario = {
  setup: (page) => page.waitForFunction(() => document.title.endsWith("ready")),
  iteration: (page) => page.evaluate(() => globalThis.action()),
};
for await (const { result } of findLeaks(url, { scenario, browserArgs: ["--no-sandbox"] })) {
  if (result.failed) throw result.error;
  console.log(JSON.stringify({ leaks: Number(result.leaks.detected), traces: JSON.stringify(result.leaks) }));
}
