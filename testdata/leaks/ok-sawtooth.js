// Healthy: a batch fills, and is flushed every 40 items.
const { start } = require("./harness.js");

let batch = [];

function flush() {
  batch = [];
}

start(() => {
  for (let i = 0; i < 5; i++) batch.push({ values: new Array(500).fill(i) });
  if (batch.length >= 40) flush();
});
