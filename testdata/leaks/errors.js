// Leaks: errors are kept, and their stacks keep the objects that threw them.
const { start } = require("./harness.js");

const failures = [];

class Importer {
  constructor() {
    this.rows = Array.from({ length: 200 }, (_, row) => ({ row }));
  }

  run() {
    throw new Error("bad row");
  }
}

start(() => {
  try {
    new Importer().run();
  } catch (error) {
    failures.push(error);
  }
});
