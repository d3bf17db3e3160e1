// Leaks in a worker thread. The main thread is healthy.
const { once } = require("node:events");
const { Worker, isMainThread, parentPort } = require("node:worker_threads");
const { start } = require("./harness.js");

const thumbnails = new Map();

function resize(image) {
  thumbnails.set(image, new Float64Array(2000));
  parentPort.postMessage(image);
}

if (isMainThread) {
  const worker = new Worker(__filename);
  let image = 0;
  worker.on("online", () => start(() => (worker.postMessage(++image), once(worker, "message"))));
} else {
  parentPort.on("message", resize);
}
