// Leaks what an LRU has evicted: a second index of the same objects is never pruned.
const { start } = require("./harness.js");

const recent = new Map();
const indexes = { byOwner: { entries: [] } };
let id = 0;

function loadDocument() {
  const loaded = { id: ++id, body: new Array(200).fill(id) };
  recent.set(id, loaded);
  if (recent.size > 25) recent.delete(recent.keys().next().value);
  indexes.byOwner.entries.push(loaded);
}

start(() => [1, 2, 3].forEach(loadDocument));
