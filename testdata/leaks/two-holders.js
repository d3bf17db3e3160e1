// One leak with two holders: a job stays until both the list and the index let go of it.
const { start } = require("./harness.js");

const jobs = [];
const jobsById = new Map();

function submit() {
  const job = { input: new Array(500).fill(0) };
  jobs.push(job);
  jobsById.set(jobs.length, job);
}

start(() => [1, 2, 3].forEach(submit));
