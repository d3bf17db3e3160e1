// Prints how many leaks memlab finds in three snapshots, and their traces.
// Usage: node memlab-leaks.js FOLDER_ABOVE_NODE_MODULES LEAST_BYTES BASELINE TARGET FINAL
const { createRequire } = require("node:module");
const { join } = require("node:path");

const [peers, leastBytes, ...snapshots] = process.argv.slice(2);
const { ConsoleMode, config, findLeaksBySnapshotFilePaths } = createRequire(join(peers, "index.js"))("@memlab/api");

// By default memlab looks only for detached DOM and React fibers. This is its --trace-object-size-above.
if (Number(leastBytes) > 0) Object.assign(config, { oversizeObjectAsLeak: true, oversizeThreshold: Number(leastBytes) });

findLeaksBySnapshotFilePaths(...snapshots, { workDir: process.cwd(), consoleMode: ConsoleMode.SILENT }).then((leaks) => {
  console.log(JSON.stringify({ leaks: leaks.length, traces: leaks.flatMap(Object.keys).join("\n") }));
});
