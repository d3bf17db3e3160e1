// Healthy: a full cache that evicts at random, with entries of many sizes.
const { start } = require("./harness.js");

const slots = Array.from({ length: 500 }, makeEntry);

function makeEntry() {
  return Array.from({ length: Math.floor(Math.random() ** 3 * 300) }, (_, n) => ({ n }));
}

start(() => {
  for (let i = 0; i < 25; i++) slots[Math.floor(Math.random() * slots.length)] = makeEntry();
});
