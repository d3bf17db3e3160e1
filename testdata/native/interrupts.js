// node --compact-on-every-full-gc interrupts.js ADDON: has the code of a regular expression moved while it runs.
const interruptSoon = require(process.argv[2]);

for (let round = 0; round < 10; round++) {
  const slow = new RegExp(`^(a+)+b${round}`);
  // V8 interprets the first match, and compiles the second.
  slow.test("a");
  slow.test("a");
  const done = Buffer.alloc(1);
  interruptSoon(done);
  while (Atomics.load(done, 0) === 0) slow.test("a".repeat(18));
}
