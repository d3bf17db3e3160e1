// Leaks: each state points to the one before it.
const { start } = require("./harness.js");

let head = null;

function commit(change) {
  head = { change, parent: head, files: Array.from({ length: 20 }, (_, i) => `src/${change}/${i}.js`) };
}

start(() => [1, 2, 3].forEach(() => commit(Math.random())));
