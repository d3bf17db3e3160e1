// Healthy: a cache that evicts at random, with entries of all sizes, is full only after 24 cycles.
const { start } = require("./harness.js");

const slots = [];
let stored = 0;

function remember() {
  const slot = stored < 1200 ? stored++ : Math.floor(Math.random() * 1200);
  slots[slot] = { rows: Array.from({ length: Math.random() * 20 }, (_, row) => ({ row })) };
}

start(() => Array.from({ length: 50 }, remember));
