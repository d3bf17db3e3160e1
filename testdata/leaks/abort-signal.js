// Leaks: every task listens to the one signal that ends the program.
const { start } = require("./harness.js");
const { setMaxListeners } = require("node:events");

const stopping = new AbortController();
setMaxListeners(0, stopping.signal);

async function runTask() {
  const scratch = new Array(400).fill(0);
  stopping.signal.addEventListener("abort", () => scratch.fill(1));
  await new Promise(setImmediate);
}

start(() => Promise.all([runTask(), runTask()]));
