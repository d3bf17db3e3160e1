// Runs in a Node process around a timeline. When V8 compacts its heap, the objects that move lose
// their stacks.
/* exported stopCompacting, resumeCompacting */

/** @returns {{changed: boolean, covered: boolean}} Whether the flag must be restored, and whether the program measures its own coverage. */
function stopCompacting() {
  const changed = !process.execArgv.some((flag) => /^--(no[-_]?compact|never[-_]compact)$/.test(flag));
  if (changed) require("node:v8").setFlagsFromString("--no-compact");
  return { changed, covered: Boolean(process.env.NODE_V8_COVERAGE) };
}

function resumeCompacting() {
  require("node:v8").setFlagsFromString("--compact");
}
