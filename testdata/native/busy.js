// node busy.js ADDON: keeps workers, the thread pool and fork busy with malloc, and holds on to nothing.
const { randomBytes } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");
const { Worker, isMainThread } = require("node:worker_threads");
const gzip = promisify(require("node:zlib").gzip);

const addon = require(process.argv[2]);
const data = randomBytes(20_000);

async function forever(pauseMS, work) {
  for (;;) {
    await work();
    await sleep(pauseMS);
  }
}

function startWorker(...rest) {
  return new Worker(__filename, { argv: [process.argv[2], ...rest] });
}

if (process.argv[3] !== "brief") for (let i = 0; i < 2; i++) forever(10, () => gzip(data));
if (isMainThread) {
  startWorker();
  startWorker();
  forever(1000, () => new Promise((done) => startWorker("brief").on("exit", done)));
  forever(200, addon.forkAndAllocate);
  globalThis.addon = addon;
  console.log("ready");
}
