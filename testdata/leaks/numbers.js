// Leaks no objects at all: an array of numbers only grows.
const { start } = require("./harness.js");

const latencies = [];

function observe(count) {
  for (let i = 0; i < count; i++) latencies.push(Math.random());
}

start(() => observe(2000));
