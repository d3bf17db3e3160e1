// Samples its own allocations, prints the ordinals of those that it keeps, and then blocks with a value on its stack.
const { readSync, writeSync } = require("node:fs");
const { Session } = require("node:inspector");

class Kept {}
class Dropped {}
class OnStack {}
class Memo {
  #max = 500;
  ratio = 0.25;
  "é世🙂" = 1;
  entries = new Map([[1, 2]]);
  get max() {
    return this.#max;
  }
}

const keep = () => new Kept();
const drop = () => new Dropped();

const session = new Session();
session.connect();
session.post("HeapProfiler.startSampling", { samplingInterval: 64 });
globalThis.kept = Array.from({ length: 500 }, keep);
globalThis.cache = new Memo();

const ordinals = [];
session.post("HeapProfiler.getSamplingProfile", (_, { profile }) => {
  const nodes = [profile.head];
  for (const node of nodes) nodes.push(...node.children);
  const ids = nodes.filter((node) => ["keep", "Kept"].includes(node.callFrame.functionName)).map((node) => node.id);
  ordinals.push(...profile.samples.filter((sample) => ids.includes(sample.nodeId)).map((sample) => sample.ordinal));
});

setImmediate(() => {
  for (let i = 0; i < 500; i++) drop();
  const local = new OnStack();
  writeSync(1, `${JSON.stringify(ordinals)}\n`);
  readSync(0, Buffer.alloc(1));
  return local;
});
