// Runs in a Node process, to learn how much more memory it may take.
/* exported heapLimit, memoryFiles */

function heapLimit() {
  return require("node:v8").getHeapStatistics().heap_size_limit;
}

/**
 * process.availableMemory() counts a container's page cache as used, so the cgroup's own files are sent.
 *
 * @returns {{available: number, files: Record<string, string>}}
 */
function memoryFiles() {
  const fs = require("node:fs");
  const path = require("node:path").posix;
  const NAMES = ["memory.max", "memory.current", "memory.limit_in_bytes", "memory.usage_in_bytes", "memory.stat"];
  /** @type {Record<string, string>} */
  const files = {};
  /** @param {string} name */
  function add(name) {
    if (!(name in files) && fs.existsSync(name)) files[name] = fs.readFileSync(name, "latin1");
  }
  add("/proc/self/cgroup");
  for (const [, own] of files["/proc/self/cgroup"]?.matchAll(/^\d+:(?:[^:]*memory[^:]*)?:(.*)$/gm) ?? []) {
    for (let group = path.join("/", own, "child"); group !== "/"; ) {
      group = path.dirname(group);
      for (const mount of ["/sys/fs/cgroup", "/sys/fs/cgroup/memory"]) NAMES.forEach((name) => add(path.join(mount, group, name)));
    }
  }
  // On macOS, free memory leaves out the cache, and is next to nothing on a healthy machine.
  const os = require("node:os");
  return { available: process.platform === "darwin" ? os.totalmem() / 2 : os.freemem(), files };
}
