// Healthy: an LRU cache that is far from full when the run ends.
const { LRUCache } = require("lru-cache");
const { start } = require("./harness.js");

const profiles = new LRUCache({ max: 20_000 });
let user = 0;

function loadProfiles() {
  for (let i = 0; i < 20; i++) profiles.set(`user ${++user}`, { user, scores: new Array(100).fill(user) });
}

start(loadProfiles);
