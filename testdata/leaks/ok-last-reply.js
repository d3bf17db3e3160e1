// Healthy: only the last reply is kept, and its size is random.
const { start } = require("./harness.js");

const last = {};

start(() => {
  last.rows = Array.from({ length: Math.random() * 5000 }, (_, id) => ({ id }));
  last.text = JSON.stringify(last.rows);
  last.bytes = Buffer.from(last.text);
});
