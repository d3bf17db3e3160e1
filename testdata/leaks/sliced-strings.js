// Leaks: a short slice of each large document keeps all of it.
const { start } = require("./harness.js");

const titles = new Set();

function download() {
  return Array.from({ length: 3000 }, () => Math.random().toString(36)).join(" ");
}

start(() => titles.add(download().slice(0, 30)));
