// Healthy: a worker thread for each job, which ends with it.
const { once } = require("node:events");
const { Worker, isMainThread } = require("node:worker_threads");
const { start } = require("./harness.js");

if (isMainThread) start(() => once(new Worker(__filename), "exit"));
else Array.from({ length: 10_000 }, (_, id) => ({ id }));
