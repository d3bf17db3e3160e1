// Leaks only in every fifth cycle, when a batch is flushed.
const { start } = require("./harness.js");

const flushed = [];
let cycle = 0;

function flushBatch() {
  for (let row = 0; row < 50; row++) flushed.push({ row, values: new Array(50).fill(0.5) });
}

start(() => ++cycle % 5 === 1 && flushBatch());
