// Loaded through NODE_OPTIONS into every thread of a launched command, before its first line.
// It opens the inspector and waits for heapspy. V8's own waits would outlast a killed heapspy, so
// this one gives up, and then the program just runs.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const threads = require("node:worker_threads");

const STEP_MS = 2;
const PROCESS_PATIENCE_MS = 10_000;
// A worker is reached through its main thread, which may be blocked waiting for it.
const WORKER_PATIENCE_MS = 3_000;
const RELEASE = Symbol.for("heapspy.release");
const globals = /** @type {Record<symbol, any>} */ (globalThis);

/**
 * @param {string} folder heapspy removes it when it is done.
 * @param {number} pid
 */
function heapspyListens(folder, pid) {
  try {
    process.kill(pid, 0);
    fs.accessSync(folder, fs.constants.W_OK);
    // A killed process that its parent has not yet collected still takes signals.
    return process.platform !== "linux" || !/\) Z /.test(fs.readFileSync(`/proc/${pid}/stat`, "latin1"));
  } catch {
    return false;
  }
}

/**
 * @param {() => boolean} listens
 * @param {number} patience
 * @returns {boolean} Whether heapspy let the thread go.
 */
function awaitRelease(listens, patience) {
  const sleeper = new Int32Array(new SharedArrayBuffer(4));
  globals[RELEASE] ??= false;
  for (let step = 1; !globals[RELEASE] && step * STEP_MS < patience && (step % 25 !== 0 || listens()); step++) {
    Atomics.wait(sleeper, 0, 0, STEP_MS);
  }
  const released = globals[RELEASE] === true;
  delete globals[RELEASE];
  return released;
}

/**
 * A signal ends Node at once, with its samples. So heapspy reads a process before the program kills it.
 *
 * @param {any} owner
 * @param {(self: any, args: any[]) => [number, unknown]} pidAndSignal
 * @param {string} method
 */
function announceKills(owner, method, pidAndSignal) {
  owner[method] = new Proxy(owner[method], {
    apply(kill, self, args) {
      const [pid, signal] = pidAndSignal(self, args);
      if (signal !== 0) for (const agent of globals[Symbol.for("heapspy.agents")]?.values() ?? []) agent.hold(`kill ${pid}`);
      return Reflect.apply(kill, self, args);
    },
  });
}

/**
 * @param {string} folder
 * @param {() => boolean} listens
 */
function offerProcess(folder, listens) {
  const inspector = require("node:inspector");
  const opened = inspector.url() === undefined;
  const port = process.debugPort;
  if (opened) inspector.open(0, "127.0.0.1", false);
  const file = path.join(folder, `${process.pid}`);
  const limit = require("node:v8").getHeapStatistics().heap_size_limit;
  fs.writeFileSync(file, JSON.stringify({ url: inspector.url(), opened, port, limit }));
  fs.renameSync(file, `${file}.json`);
  if (!awaitRelease(listens, PROCESS_PATIENCE_MS)) {
    if (opened) inspector.close();
    return;
  }
  announceKills(process, "_kill", (_, args) => [args[0], args[1]]);
  announceKills(require("node:child_process").ChildProcess.prototype, "kill", (child, args) => [child.pid, args[0]]);
}

try {
  const { folder, pid, flags } = JSON.parse(process.env.HEAPSPY_LAUNCH ?? "");
  const listens = () => heapspyListens(folder, pid);
  if (listens()) {
    if (threads.isMainThread) {
      // NODE_OPTIONS refuses these, and they count for whatever is optimized from now on.
      for (const flag of flags ?? []) require("node:v8").setFlagsFromString(flag);
      offerProcess(folder, listens);
      threads.setEnvironmentData("heapspy.followed", globals[Symbol.for("heapspy.agents")] !== undefined);
    } else if (threads.getEnvironmentData("heapspy.followed") && isListed()) {
      awaitRelease(listens, WORKER_PATIENCE_MS);
    }
  }
} catch {
  // The program runs as it would without heapspy.
}

/** The thread that runs module hooks is hidden from the inspector, so nobody would release it. */
function isListed() {
  return threads.parentPort !== null && !(/** @type {any} */ (threads).isInternalThread);
}
