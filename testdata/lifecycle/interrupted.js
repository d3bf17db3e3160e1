// Spends most of its time in the middle of Node's queue of timers, and says so if a timer or a tick is made or
// cleared there. It has Wasm, a Buffer and a list that action() adds to, so that each of heapspy's scripts has work.
const { createHook } = require("node:async_hooks");
const { readFileSync, writeSync } = require("node:fs");

let inQueue = false;
function note(what) {
  if (inQueue) writeSync(1, `harmed by ${what}: ${new Error().stack}\n`);
}

createHook({
  init(_, type, __, resource) {
    if (type === "Timeout" || type === "TickObject") note(`a new ${type}`);
    if (type !== "Timeout") return;
    let callback = resource._onTimeout;
    Object.defineProperty(resource, "_onTimeout", {
      get: () => callback,
      set(value) {
        note("a cleared Timeout");
        callback = value;
      },
    });
  },
}).enable();
// An IPC channel does the same.
process.on("newListener", () => process.nextTick(() => {}));

// Each time that the fast timer has run, Node compares its expiry with the slow one's.
const sleeper = new Int32Array(new SharedArrayBuffer(4));
const slowList = setInterval(() => {}, 1e6)._idlePrev;
const { expiry } = slowList;
let fastHasRun = false;
setInterval(() => (fastHasRun = true), 1);
Object.defineProperty(slowList, "expiry", {
  get() {
    if (!fastHasRun) return expiry;
    fastHasRun = false;
    inQueue = true;
    Atomics.wait(sleeper, 0, 0, 8);
    inQueue = false;
    return expiry;
  },
});

const wasm = readFileSync(`${__dirname}/../wasm/leak-rust.wasm`);
const kept = [];
globalThis.action = async () => void kept.push(await WebAssembly.instantiate(wasm));
action().then(() => console.log("ready"));
