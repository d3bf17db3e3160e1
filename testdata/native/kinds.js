// node kinds.js ADDON: takes a known amount of each part of RSS.
const MIB = 1 << 20;
const addon = require(process.argv[2]);
const kept = [];

function takeOfEachKind() {
  kept.push(new Array((16 * MIB) / 8).fill(0.5), Buffer.alloc(24 * MIB, 1));
  const memory = new WebAssembly.Memory({ initial: 1024 });
  kept.push(new Uint8Array(memory.buffer).fill(1, 0, 32 * MIB));
  addon.takeFromMalloc();
  for (let i = 0; i < 48; i++) addon.mapMiB();
  addon.deepenStack();
}

class Gallery {
  render() {
    addon.callEachAllocator();
  }
}

Object.assign(globalThis, { addon, takeOfEachKind, gallery: new Gallery() });
setInterval(() => {}, 1000);
console.log("ready");
