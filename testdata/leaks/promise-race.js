// Leaks: each job races against a promise that lasts as long as the program, which then holds its result.
const { start } = require("./harness.js");

const shutdown = new Promise((resolve) => process.once("SIGUSR2", resolve));

async function runJob() {
  return { rows: new Array(1000).fill(0.5) };
}

start(() => Promise.race([runJob(), shutdown]));
