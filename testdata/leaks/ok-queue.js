// Healthy: jobs move through two linked queues that are always as long.
const { start } = require("./harness.js");

class Queue {
  push(job) {
    const link = { job, before: this.tail, after: null };
    if (this.tail) this.tail.after = link;
    this.head ??= link;
    this.tail = link;
  }

  shift() {
    const { job } = this.head;
    this.head = this.head.after;
    this.head.before = null;
    return job;
  }
}

const [waiting, running] = [new Queue(), new Queue()];
const newJob = () => ({ input: new Array(100).fill(0.5) });
for (let i = 0; i < 500; i++) [waiting, running].forEach((queue) => queue.push(newJob()));

start(() => {
  for (let i = 0; i < 10; i++) {
    waiting.push(newJob());
    running.push(waiting.shift());
    running.shift();
  }
});
