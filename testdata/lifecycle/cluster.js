// node cluster.js PORT: three workers. As when no flag is given, all would open their inspectors at one port.
// work() makes each allocate 10 MiB.
const cluster = require("node:cluster");
const { once } = require("node:events");
require("./churn.js");
process.debugPort = Number(process.argv[2]);

if (cluster.isPrimary) {
  const workers = [cluster.fork(), cluster.fork(), cluster.fork()];
  const answers = () => Promise.all(workers.map((worker) => once(worker, "message")));
  answers().then(() => console.log("ready"));
  globalThis.work = () => {
    for (const worker of workers) worker.send("work");
    return answers();
  };
} else {
  process.on("message", function workerWork() {
    churn(10);
    process.send("done");
  });
  process.send("up");
}
