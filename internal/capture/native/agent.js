// Runs in a Node process's main thread. It loads the helper, passes on its samples, and stops it if heapspy is gone.
/* exported heapspyNativeStart */
/* global startInterval */

/**
 * @typedef {object} NativeHelper The addon's functions, which helper/addon.c describes.
 * @property {(interval: number, allowance: number, earnsWhileIdle: number) => void} start
 * @property {() => {records: Buffer, totals: Buffer, librariesChanged: boolean, sampling: boolean, readsJavaScript: boolean}} read
 * @property {() => void} stop
 * @property {() => void} [leave] Ends the run that is under way.
 */

/**
 * @param {object} options
 * @param {string} options.id The description of the symbol under which this run is found.
 * @param {string} options.helperID Likewise for the loaded helper, which stays for later runs.
 * @param {string} options.binary The helper, in base64.
 * @param {number} options.interval
 * @param {number} options.allowance
 * @param {boolean} options.earnsWhileIdle
 * @param {number} options.leaseSeconds For how many seconds of a turning event loop it runs on without being read.
 */
function heapspyNativeStart({ id, helperID, binary, interval, allowance, earnsWhileIdle, leaseSeconds }) {
  const { readFileSync } = require("node:fs");
  const holder = /** @type {Record<symbol, any>} */ (/** @type {unknown} */ (process));
  const key = Symbol.for(id);
  const helperKey = Symbol.for(helperID);
  if (!holder[helperKey]) Object.defineProperty(holder, helperKey, { value: heapspyLoadHelper(binary) });
  /** @type {NativeHelper} */
  const helper = holder[helperKey];

  let unreadSeconds = 0;
  function leave() {
    helper.stop();
    helper.leave = undefined;
    delete holder[key];
    stopLease();
  }

  function heapspyNativeRead() {
    unreadSeconds = 0;
    const { records, totals, librariesChanged, sampling, readsJavaScript } = helper.read();
    const maps = librariesChanged ? readFileSync("/proc/self/maps", "utf8").match(/^\S+ r-x.* \/.*/gm) : null;
    const executable = process.execPath;
    return { records: records.toString("base64"), totals: totals.toString("base64"), maps, executable, sampling, readsJavaScript };
  }

  helper.leave?.();
  helper.start(interval, allowance, Number(earnsWhileIdle));
  helper.leave = leave;
  const stopLease = startInterval(require("node:timers"), () => ++unreadSeconds > leaseSeconds && leave(), 1000);
  Object.defineProperty(holder, key, { value: { read: heapspyNativeRead, leave }, configurable: true });
}

/**
 * The process writes the file itself, so that it works in a container too, and deletes it before anything else can run.
 * @param {string} binary
 * @returns {NativeHelper}
 */
function heapspyLoadHelper(binary) {
  const fs = require("node:fs");
  let folder;
  try {
    folder = fs.mkdtempSync(`${require("node:os").tmpdir()}/heapspy-`);
  } catch (error) {
    // A container with a read-only root still has shared memory.
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EROFS") throw error;
    folder = fs.mkdtempSync("/dev/shm/heapspy-");
  }
  const path = `${folder}/heapspy-helper.node`;
  try {
    fs.writeFileSync(path, binary, { encoding: "base64", mode: 0o500 });
    const module = { exports: {} };
    process.dlopen(module, path);
    return /** @type {NativeHelper} */ (module.exports);
  } finally {
    fs.rmSync(path, { force: true });
    fs.rmdirSync(folder);
  }
}
