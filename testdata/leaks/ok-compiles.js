// Healthy: hundreds of functions are compiled bit by bit, so the heap creeps up through the whole run.
const { start } = require("./harness.js");

const source = (rule) => `function (order) { const lines = [{ rule: ${rule} }, { n${rule}: order.id }]; return lines.map((line) => line.rule).join("${rule}"); }`;
const rules = new Function(`return [${Array.from({ length: 1200 }, (_, rule) => source(rule))}]`)();
let used = 0;

start(() => {
  used += 40;
  for (let id = 0; id < 20; id++) rules.slice(0, used).forEach((rule) => rule({ id }));
});
