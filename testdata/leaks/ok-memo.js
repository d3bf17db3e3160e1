// Healthy: a memo with no bound, over keys that run out.
const { start } = require("./harness.js");

const formats = new Map();

function formatOf(locale) {
  if (!formats.has(locale)) formats.set(locale, { symbols: new Array(100).fill(locale) });
  return formats.get(locale);
}

start(() => Array.from({ length: 60 }, () => formatOf(Math.floor(Math.random() * 300))));
