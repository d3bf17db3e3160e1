// node pool.js: takes 1,000 blocks from the module's own allocator, and exits.
const bytes = require("node:fs").readFileSync(`${__dirname}/pool.wasm`);
globalThis.pool = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
for (let i = 0; i < 1000; i++) pool.step();
console.log("blocks", pool.blocks.value);
