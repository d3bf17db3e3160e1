// node streams.js leak|healthy: compresses with streams, whose state zlib allocates on the thread pool.
const { createGzip } = require("node:zlib");

const line = Buffer.alloc(20_000, "a log line ");
const open = new Set();

function compressLog(done) {
  const gzip = createGzip().resume();
  open.add(gzip.on("close", () => open.delete(gzip)));
  if (process.argv[2] === "leak") gzip.write(line, () => gzip.flush(done));
  else gzip.end(line).on("close", done);
}

globalThis.action = async () => {
  for (let i = 0; i < 5; i++) await new Promise(compressLog);
};
setInterval(() => {}, 1000);
console.log("ready");
