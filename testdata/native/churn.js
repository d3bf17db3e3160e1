// node churn.js ADDON MILLIONS: prints the CPU time of so many million pairs of malloc and free.
const churn = require(process.argv[2]);
const before = process.cpuUsage();
let left = Number(process.argv[3]);
(function step() {
  churn();
  if (--left > 0) return setImmediate(step);
  const { user, system } = process.cpuUsage(before);
  console.log(JSON.stringify({ cpu_ms: (user + system) / 1000 }));
})();
