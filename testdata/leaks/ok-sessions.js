// Healthy, but no run of 30 cycles can prove it: each session is deleted after half a minute.
const { start } = require("./harness.js");

const sessions = new Map();

function logIn() {
  const id = Math.random();
  sessions.set(id, { permissions: new Array(500).fill(0) });
  setTimeout(() => sessions.delete(id), 30_000);
}

start(() => [1, 2, 3].forEach(logIn));
