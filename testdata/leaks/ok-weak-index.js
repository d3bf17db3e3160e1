// Healthy: an index of WeakRefs loses each entry once a bounded history has let go of its object.
const { start } = require("./harness.js");

const recent = [];
const index = new Map();
const registry = new FinalizationRegistry((id) => index.delete(id));
let lastId = 0;

function remember() {
  const entry = { values: new Array(1000).fill(++lastId) };
  index.set(lastId, new WeakRef(entry));
  registry.register(entry, lastId);
  recent.push(entry);
  if (recent.length > 500) recent.shift();
}

start(() => {
  for (let i = 0; i < 10; i++) remember();
});
