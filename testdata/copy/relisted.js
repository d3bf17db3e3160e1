// Preloaded, it makes the kernel seem to list each anonymous mapping twice, the first time a page shorter.
const fs = require("node:fs");

const { readFileSync } = fs;
const relist = (line, start, end, rest) => `${start}-${(parseInt(end, 16) - 4096).toString(16)}${rest}\n${line}`;
fs.readFileSync = (name, options) => {
  const text = readFileSync(name, options);
  return name === "/proc/self/maps" ? text.replace(/^(\w+)-(\w+)( rw-p \w+ 00:00 0 +)$/gm, relist) : text;
};
