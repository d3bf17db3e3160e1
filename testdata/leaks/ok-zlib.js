// Healthy: streams, zlib and crypto, whose memory is mostly native.
const { start } = require("./harness.js");
const { createHash, randomBytes } = require("node:crypto");
const { Readable } = require("node:stream");
const { pipeline } = require("node:stream/promises");
const { createGzip } = require("node:zlib");

start(() => pipeline(Readable.from([randomBytes(200_000)]), createGzip(), createHash("sha1"), async (sums) => sums.toArray()));
