// Runs in a Node process whose disk heapspy cannot see.
/* exported readFile */

/**
 * @param {string} name A path or a file URL.
 * @returns {string} The content, in base64.
 */
function readFile(name) {
  const MAX_BYTES = 64 << 20;
  // Deno would stop the program to ask its user.
  const deno = /** @type {any} */ (globalThis).Deno;
  if (deno && deno.permissions.querySync({ name: "read" }).state !== "granted") throw new Error("Deno may not read files");
  const fs = require("node:fs");
  const file = name.startsWith("file:") ? new URL(name) : name;
  const stats = fs.statSync(file);
  // Reading a pipe or a device would block the program.
  if (!stats.isFile() || stats.size > MAX_BYTES) throw new Error("not a regular file of at most 64 MiB");
  return fs.readFileSync(file, "base64");
}
