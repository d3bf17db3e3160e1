// Leaks: a connection is opened for each query, and never closed.
const { start } = require("./harness.js");
const { once } = require("node:events");
const { connect, createServer } = require("node:net");
const { Worker, isMainThread, parentPort } = require("node:worker_threads");

async function query(port) {
  const socket = connect(port, "127.0.0.1");
  socket.on("error", () => {}).rows = new Array(500).fill(0);
  await once(socket, "data");
}

if (isMainThread) {
  new Worker(__filename).on("message", (port) => start(() => query(port)));
} else {
  const server = createServer((socket) => socket.write("hello")).listen(0, "127.0.0.1", () => parentPort.postMessage(server.address().port));
}
