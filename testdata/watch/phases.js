// Allocates 20 MiB before any mark, then 40 after "parse" and 60 after "render", all in one task.
globalThis.sink = null;

function allocate(mebibytes) {
  // An array of doubles has the same size with and without pointer compression.
  for (let i = 0; i < mebibytes * 128; i++) globalThis.sink = new Array(1020).fill(0.5);
}

globalThis.phases = () => {
  allocate(20);
  performance.mark("parse");
  allocate(40);
  performance.mark("render");
  allocate(60);
};

globalThis.flood = () => {
  for (let i = 0; i < 5000; i++) performance.mark(`request ${i}`);
  allocate(20);
};

globalThis.process?.stdin.resume();
console.log("ready");
