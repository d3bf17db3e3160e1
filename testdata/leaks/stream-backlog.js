// Leaks: writes ignore backpressure, and nothing reads the stream.
const { start } = require("./harness.js");
const { PassThrough } = require("node:stream");

const audit = new PassThrough();

function logEvent(id) {
  audit.write(JSON.stringify({ id, padding: "x".repeat(5000) }));
}

start(() => [1, 2, 3, 4].forEach(logEvent));
