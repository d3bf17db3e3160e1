// Healthy: a ring of fixed size that is full halfway through.
const { start } = require("./harness.js");

const ring = [];
let next = 0;

start(() => {
  for (let i = 0; i < 10; i++) ring[next++ % 160] = { frames: new Array(300).fill(i) };
});
