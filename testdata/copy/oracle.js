// Preloaded: on SIGHUP, writes V8's own snapshot into the working folder. An inspector would load modules first.
const v8 = require("node:v8");

process.on("SIGHUP", () => {
  v8.writeHeapSnapshot("v8.heapsnapshot");
  console.log("snapshot written");
});
