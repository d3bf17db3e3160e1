// Healthy: a cache of weak references, which a FinalizationRegistry prunes.
const { start } = require("./harness.js");

const images = new Map();
const registry = new FinalizationRegistry((id) => images.delete(id));
let id = 0;

function decode() {
  const image = { pixels: Buffer.alloc(20_000) };
  images.set(++id, new WeakRef(image));
  registry.register(image, id);
}

start(() => Array.from({ length: 30 }, decode));
