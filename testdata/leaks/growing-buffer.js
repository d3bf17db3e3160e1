// Leaks one Buffer, which is replaced by a longer one: a parser waits for a delimiter that never comes.
const { start } = require("./harness.js");

let pending = Buffer.alloc(0);

function onData(chunk) {
  pending = Buffer.concat([pending, chunk]);
}

start(() => onData(Buffer.alloc(100_000, 1)));
