// Each step keeps 1 MiB in the worker, and churns through 16 MiB in the main thread, which keeps nothing.
const { once } = require("node:events");
const { Worker, isMainThread, parentPort } = require("node:worker_threads");

const kept = [];

function remember() {
  for (let i = 0; i < 128; i++) kept.push(new Array(1020).fill(0.5));
  parentPort.postMessage("done");
}

function churn() {
  for (let i = 0; i < 2048; i++) globalThis.last = new Array(1020).fill(0.5);
}

if (isMainThread) {
  const worker = new Worker(__filename);
  globalThis.step = (mark = "step") => {
    performance.mark(mark);
    churn();
    worker.postMessage("go");
    return once(worker, "message");
  };
  if (process.argv[2] === "auto") setInterval(globalThis.step, 100, process.argv[3]);
  worker.on("online", () => console.log("ready"));
} else {
  parentPort.on("message", remember);
}
