// A service with known amounts, for heapspy serve. Each function takes a size in MiB.
const { Worker, isMainThread, parentPort } = require("node:worker_threads");
const { once } = require("node:events");

// An array of this length takes 8 KiB.
const LENGTH = 1024;
const PER_MIB = 128;
const held = [];

function keep(mib) {
  for (let i = 0; i < mib * PER_MIB; i++) held.push(Array(LENGTH));
}

function keepMore(mib) {
  for (let i = 0; i < mib * PER_MIB; i++) held.push(Array(LENGTH));
}

function churn(mib) {
  for (let i = 0; i < mib * PER_MIB; i++) globalThis.last = Array(LENGTH);
}

// Returns the function that has the worker allocate and end.
function startWorker() {
  const worker = new Worker(__filename);
  return async (mib) => {
    worker.postMessage(mib);
    await once(worker, "exit");
  };
}

// Counts the full collections as the program itself sees them.
let majors = 0;
function countCollections() {
  const { constants } = require("node:perf_hooks");
  new PerformanceObserver((list) => {
    majors += list.getEntries().filter((gc) => gc.detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR).length;
  }).observe({ type: "gc" });
}

if (isMainThread) {
  const collections = () => new Promise((resolve) => setTimeout(() => setImmediate(() => resolve(majors)), 20));
  Object.assign(globalThis, { keep, keepMore, churn, startWorker, held, countCollections, collections });
  setInterval(() => {}, 1 << 30);
  console.log("ready");
} else {
  // V8 forgets the file of a script that it has collected.
  globalThis.churn = churn;
  parentPort.once("message", churn);
}
