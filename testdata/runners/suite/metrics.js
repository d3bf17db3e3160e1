// Each test file loads this anew. With LEAK set it listens on an object that outlives the file, and so keeps all of it.
const { globalAgent } = require("node:http");

const counts = Array.from({ length: 20_000 }, (_, route) => ({ route, sockets: 0 }));

function countSockets() {
  globalAgent.on("free", () => counts[0].sockets++);
}

if (process.env.LEAK) {
  globalAgent.setMaxListeners(0);
  countSockets();
}

module.exports = { counts };
