// Leaks twice: much in Buffers, and a little in objects.
const { start } = require("./harness.js");

const uploads = {};
const seen = new Set();
let count = 0;

function storeUpload() {
  uploads["u" + count] = Buffer.alloc(100_000);
}

function remember() {
  for (let i = 0; i < 30; i++) seen.add({ id: count, i, when: new Date() });
}

start(() => (count++, storeUpload(), remember()));
