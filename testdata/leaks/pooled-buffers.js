// Leaks: small Buffers, each a window on a slab of Node's pool.
const { start } = require("./harness.js");

const tokens = [];

function issueToken() {
  tokens.push(Buffer.from(Math.random().toString(36)));
}

function scratch() {
  return Buffer.allocUnsafe(3000).fill(1).length;
}

start(() => {
  for (let i = 0; i < 4; i++) issueToken(), scratch(), scratch(), scratch();
});
