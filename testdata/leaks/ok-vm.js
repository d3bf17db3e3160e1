// Healthy: templates are compiled and run in new contexts.
const { start } = require("./harness.js");
const vm = require("node:vm");

start(() => {
  for (let i = 0; i < 3; i++) vm.runInNewContext(`data.map((n) => n * ${Math.random()})`, { data: [1, 2, 3] });
  new Function("a", `return a + ${Math.random()}`)(1);
  new RegExp("a" + Math.random()).test("abc");
});
