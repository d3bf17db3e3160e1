// Leaks: a transcript is only ever added to.
const { start } = require("./harness.js");

let transcript = "";

function appendLine(line) {
  transcript += JSON.stringify({ line, at: Date.now(), padding: "-".repeat(300) });
}

start(() => {
  for (let line = 0; line < 10; line++) appendLine(line);
  return transcript.length;
});
