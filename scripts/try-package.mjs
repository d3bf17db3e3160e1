// Builds the npm packages for this system, installs them into an empty project, and runs the main jobs there.
// It needs only Go and Node, so it runs on macOS and Windows, where the test suite does not.
import assert from "node:assert";
import { execSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const project = mkdtempSync(join(tmpdir(), "heapspy-package-"));
const launcher = join(project, "node_modules", "heapspy", "bin", "heapspy.js");

function install() {
  const platform = execSync("go env GOOS GOARCH", { encoding: "utf8" }).trim().split(/\s+/).join("/");
  execSync(`go run ./internal/dev/release 0.0.0 "${project}" ${platform}`, { stdio: "inherit" });
  writeFileSync(join(project, "package.json"), "{}");
  const tarballs = readdirSync(join(project, "npm")).map((name) => `./npm/${name}`);
  execSync(`npm install --offline ${tarballs.join(" ")}`, { cwd: project, stdio: "inherit" });
  cpSync("examples/shop", join(project, "shop"), { recursive: true });
  cpSync("testdata/runners", project, { recursive: true });
}

/**
 * @param {string[]} args For node.
 * @param {number} status
 * @param {string} output
 * @param {NodeJS.ProcessEnv} [env]
 */
function expectRun(args, status, output, env) {
  const result = spawnSync(process.execPath, args, { cwd: project, env: { ...process.env, ...env }, encoding: "utf8", timeout: 180_000 });
  const printed = result.stdout + result.stderr;
  assert.ok(result.status === status && printed.includes(output), `${args.join(" ")} ended with ${result.status}:\n${printed}`);
  console.log(`ok: ${args.join(" ")}`);
}

async function tryRunningProcess() {
  const shop = spawn(process.execPath, ["--inspect-port=0", "-e", "require('./shop/main.js'); console.log('ready')"], { cwd: project });
  try {
    await once(shop.stdout, "data");
    expectRun([launcher, "watch", "--pid", String(shop.pid), "-d", "2s"], 0, "js_heap");
    expectRun([launcher, "snapshot", "--pid", String(shop.pid)], 0, "saved");
  } finally {
    shop.kill();
    await once(shop, "exit");
  }
}

try {
  install();
  const shop = ["--", process.execPath, "shop/main.js"];
  expectRun([launcher, "record", "--eval", "browse()", "--cycles", "10", ...shop], 0, "priceTable");
  expectRun([launcher, "leaks", "--eval", "browse()", ...shop], 3, "followStock");
  await tryRunningProcess();
  expectRun(["--test", "node.test.mjs"], 1, "handleOrder", { LEAK: "1" });
  expectRun(["--test", "node.test.mjs"], 0, "pass 1");
} finally {
  rmSync(project, { recursive: true, force: true });
}
