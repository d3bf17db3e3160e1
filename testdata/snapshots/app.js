// Holds 2,000 Sessions in cache.js. Each step() adds 500 for good, and 300 Drafts until the next step.
const { login } = require("./cache.js");

class Draft {}

globalThis.step = () => {
  login(500);
  globalThis.drafts = Array.from({ length: 300 }, () => new Draft());
};

login(2000);
console.log("ready");
if (process.argv[2] === "busy") for (;;) Math.random();
if (process.argv[2] !== "exit") setInterval(() => {}, 1 << 30);
