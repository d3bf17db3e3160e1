// Programs of any size: node stress.js KIND SIZE. Each prints how many MiB its marked() calls allocate.
const { spawn } = require("node:child_process");
const { Worker, isMainThread } = require("node:worker_threads");

const [kind, size] = [process.argv[2], Number(process.argv[3])];

function marked(mebibytes) {
  for (let i = 0; i < mebibytes * 128; i++) globalThis.last = new Array(1022).fill(0);
}

const descend = (depth) => (depth === 0 ? marked(1) : [descend(depth - 1)]);

const kinds = {
  member: () => setTimeout(marked, 500, 8),
  workers() {
    for (let i = 0; i < size; i++) new Worker(__filename);
    return 8 * size;
  },
  children() {
    for (let i = 0; i < size; i++) spawn(process.execPath, [__filename, "member"], { stdio: "ignore" });
    return 8 * size;
  },
  depth() {
    for (let i = 0; i < 200; i++) descend(size);
    return 200;
  },
  heap() {
    // Small objects, which cost a collection the most: a million are about 100 MB.
    globalThis.kept = Array.from({ length: size / 100 }, () => Array.from({ length: 1e6 }, (_, n) => ({ n, next: { n, a: n, b: n } })));
    marked(200);
    return 200;
  },
};

const mebibytes = kinds[isMainThread ? kind : "member"]();
if (typeof mebibytes === "number") console.log(`marked ${mebibytes} MiB`);
