// Healthy, but no run of 30 cycles can prove it: a log of the program's own is still short of its bound.
const { start } = require("./harness.js");

const KEPT = 1000;
const recentErrors = [];

function noteError() {
  recentErrors.push({ context: new Array(100).fill(0) });
  if (recentErrors.length > KEPT) recentErrors.shift();
}

start(() => [1, 2, 3, 4, 5].forEach(noteError));
