// Leaks: a module is loaded afresh each time, and its parent lists every copy.
const { start } = require("./harness.js");

function reloadPlugin() {
  delete require.cache[require.resolve("./harness.js")];
  require("./harness.js");
}

start(reloadPlugin);
