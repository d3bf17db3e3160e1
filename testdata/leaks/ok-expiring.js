// Healthy: entries expire after a third of a second.
const { start } = require("./harness.js");

const recent = new Map();
setInterval(() => recent.forEach((entry, key) => entry.until < Date.now() && recent.delete(key)), 100);

start(() => {
  for (let i = 0; i < 20; i++) recent.set(Math.random(), { until: Date.now() + 300, body: new Array(200).fill(0) });
});
