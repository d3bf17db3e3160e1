// Leaks into a plain object, under keys that look like the names of fields.
const { start } = require("./harness.js");

const uploads = {};
const randomName = () => Array.from({ length: 10 }, () => "abcdefghijklmnop"[Math.floor(Math.random() * 16)]).join("");

function beginUpload() {
  uploads[randomName()] = { parts: new Array(300).fill(0) };
}

start(beginUpload);
