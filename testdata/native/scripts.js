// Healthy: each action runs scripts that are new, so that every block from malloc has a stack that was never seen.
const { Script } = require("node:vm");

let count = 0;

globalThis.action = () => {
  for (let n = 0; n < 300; n++) {
    count++;
    const source = `(function render${count}() { return Buffer.alloc(65536).length; })();`;
    new Script(source, { filename: `templates/page-${count}.js` }).runInThisContext();
  }
};

setInterval(() => {}, 60_000);
