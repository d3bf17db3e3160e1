// Leaks in a child process. The parent is healthy.
const { fork } = require("node:child_process");
const { once } = require("node:events");
const { start } = require("./harness.js");

const receipts = [];

function sendMail(to) {
  receipts.push({ to, headers: new Array(500).fill(0) });
  process.send(to);
}

if (process.send) {
  process.on("message", sendMail);
} else {
  const mailer = fork(__filename);
  start(() => (mailer.send("someone"), once(mailer, "message")));
}
