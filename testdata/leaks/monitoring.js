// Leaks, in a class whose name has "ring" in it and that has a limit on something else.
const { start } = require("./harness.js");

class Monitoring {
  limit = 100_000;
  samples = [];

  note(latency) {
    this.samples.push({ late: latency > this.limit, buckets: new Array(500).fill(latency) });
  }
}

const monitoring = new Monitoring();
start(() => monitoring.note(12));
