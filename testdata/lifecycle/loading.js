// Stands still in the middle of loading node:net, until a while after heapspy has come. At the end of its input it makes a mark.
const { writeSync } = require("node:fs");
require("node:stream");

function standStill() {
  const sleeper = new Int32Array(new SharedArrayBuffer(4));
  writeSync(1, "ready\n");
  while (!globalThis[Symbol.for("heapspy.agents")]) Atomics.wait(sleeper, 0, 0, 10);
  Atomics.wait(sleeper, 0, 0, 1500);
}

// Node appends to this list each time that it has loaded a module.
const onAppend = {
  set(_, index, value, list) {
    if (value === "NativeModule internal/perf/performance_entry") standStill();
    return Reflect.defineProperty(list, index, { value, writable: true, enumerable: true, configurable: true });
  },
};
Object.setPrototypeOf(process.moduleLoadList, new Proxy([], onAppend));
require("node:net");

process.stdin.resume().on("end", () => console.log(performance.mark("marked").name));
