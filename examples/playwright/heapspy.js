// Lets heapspy repeat a Playwright journey, and returns what it found.
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");

/**
 * @param {string[]} args A command of heapspy with its target, such as ["leaks", "9222", "--cycles", "20"].
 * @param {() => Promise<unknown>} journey One cycle. It must leave the page as it found it.
 * @returns {Promise<any>} The command's JSON.
 */
exports.heapspy = async (args, journey) => {
  let failure;
  // heapspy's action is a shell command, and this server turns that into a call of the journey.
  const server = createServer((_, reply) => {
    journey()
      .catch((error) => ((failure = error), (reply.statusCode = 500)))
      .then(() => reply.end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    const action = `node -e "fetch('http://127.0.0.1:${port}/').then((reply) => process.exit(reply.ok ? 0 : 1))"`;
    const child = spawn("heapspy", [...args, "--json", "--exec", action], { stdio: ["ignore", "pipe", "inherit"] });
    const [output, [status]] = await Promise.all([text(child.stdout), once(child, "close")]);
    if (failure) throw failure;
    if (status !== 0 && status !== 3) throw new Error(`heapspy ended with status ${status}`);
    return JSON.parse(output);
  } finally {
    server.close();
  }
};
