// node writer.js FIFO: blocks in one write that is larger than the pipe, and says how much it wrote. A signal or a stop would cut it short.
const fs = require("node:fs");

class Letter {}

globalThis.letters = Array.from({ length: 3000 }, () => new Letter());
const pipe = fs.openSync(process.argv[2], "w");
console.log("wrote", fs.writeSync(pipe, Buffer.alloc(1 << 20)));
