// Healthy: fetch, with a timeout, against a server that uses AsyncLocalStorage.
const { start } = require("./harness.js");
const { AsyncLocalStorage } = require("node:async_hooks");
const { createServer } = require("node:http");

const context = new AsyncLocalStorage();
const server = createServer((request, response) => context.run({ trace: new Array(500).fill(0) }, () => setImmediate(() => response.end("x".repeat(20_000)))));

server.listen(0, "127.0.0.1", () => {
  const url = `http://127.0.0.1:${server.address().port}/`;
  start(async () => {
    for (let i = 0; i < 10; i++) await (await fetch(url, { signal: AbortSignal.timeout(3000) })).text();
  });
});
