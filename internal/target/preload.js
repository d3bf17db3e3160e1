// Loaded through NODE_OPTIONS into every thread of a launched command, before its first line.
// It opens the inspector and waits for heapspy. V8's own waits would outlast a killed heapspy, so
// this one gives up, and then the program just runs.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const threads = require("node:worker_threads");

const STEP_MS = 2;
const STEPS_BETWEEN_CHECKS = 25;
const PROCESS_PATIENCE_MS = 10_000;
// A worker is reached through its main thread, which may be blocked waiting for it.
const WORKER_PATIENCE_MS = 3_000;
const RELEASE = Symbol.for("heapspy.release");
const AGENTS = Symbol.for("heapspy.agents");
const globals = /** @type {Record<symbol, any>} */ (globalThis);

/**
 * @param {string} folder heapspy removes it when it is done.
 * @param {number} pid
 */
function heapspyListens(folder, pid) {
  try {
    process.kill(pid, 0);
    // The permission model allows neither of the checks below.
    if (process.permission) return true;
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
  for (let step = 1; !globals[RELEASE] && step * STEP_MS < patience; step++) {
    if (step % STEPS_BETWEEN_CHECKS === 0 && !listens()) break;
    Atomics.wait(sleeper, 0, 0, STEP_MS);
  }
  const released = globals[RELEASE] === true;
  delete globals[RELEASE];
  return released;
}

/**
 * @param {any} owner
 * @param {string} method
 * @param {(self: any, args: any[]) => void} listener Runs before each call of the method.
 */
function before(owner, method, listener) {
  owner[method] = new Proxy(owner[method], {
    apply(original, self, args) {
      listener(self, args);
      return Reflect.apply(original, self, args);
    },
  });
}

/**
 * A signal ends Node at once, with its samples. So heapspy reads a process before the program kills it.
 *
 * @param {number} pid
 * @param {unknown} signal
 */
function announceKill(pid, signal) {
  if (signal === 0) return;
  for (const agent of globals[AGENTS]?.values() ?? []) agent.hold(`kill ${pid}`);
}

/**
 * Under its permission model, Node 20 may not read this file, and would fail to start. Such a child runs without it.
 *
 * @param {{args?: string[], envPairs?: string[]}} options
 */
function spareRestrictedChild({ args = [], envPairs = [] }) {
  if (![...args, ...envPairs].some((text) => text.includes("--experimental-permission"))) return;
  const at = envPairs.findIndex((pair) => pair.startsWith("NODE_OPTIONS="));
  if (at >= 0) envPairs[at] = envPairs[at].replace(/--require "[^"]*heapspy-preload-[^"]*"/, "");
}

/**
 * @param {string} folder
 * @param {() => boolean} listens
 */
function offerProcess(folder, listens) {
  const offer = path.join(folder, `${process.pid}.json`);
  if (process.permission?.has("fs.write", offer) === false) {
    fs.writeSync(2, "heapspy: Node's permission model hides this process; give it --allow-inspector, and launch it directly\n");
    return;
  }
  const inspector = require("node:inspector");
  const opened = inspector.url() === undefined;
  const port = process.debugPort;
  if (opened) inspector.open(0, "127.0.0.1", false);
  try {
    const limit = require("node:v8").getHeapStatistics().heap_size_limit;
    fs.writeFileSync(offer, JSON.stringify({ url: inspector.url(), opened, port, limit }));
    const released = awaitRelease(listens, PROCESS_PATIENCE_MS);
    if (!released) throw new Error("heapspy did not come");
  } catch (error) {
    if (opened) inspector.close();
    throw error;
  }
  const child = require("node:child_process").ChildProcess.prototype;
  before(process, "_kill", (_, [pid, signal]) => announceKill(pid, signal));
  before(child, "kill", (self, [signal]) => announceKill(self.pid, signal));
  before(child, "spawn", (_, [options]) => spareRestrictedChild(options ?? {}));
}

/** The thread that runs module hooks is hidden from the inspector, so nobody would release it. */
function isListed() {
  return threads.parentPort !== null && !(/** @type {any} */ (threads).isInternalThread);
}

try {
  const { folder, pid, flags } = JSON.parse(process.env.HEAPSPY_LAUNCH ?? "");
  const listens = () => heapspyListens(folder, pid);
  if (threads.isMainThread && listens()) {
    // NODE_OPTIONS refuses these, and they count for whatever is optimized from now on.
    for (const flag of flags ?? []) require("node:v8").setFlagsFromString(flag);
    offerProcess(folder, listens);
    threads.setEnvironmentData("heapspy.followed", globals[AGENTS] !== undefined);
  } else if (threads.getEnvironmentData("heapspy.followed") && isListed() && listens()) {
    awaitRelease(listens, WORKER_PATIENCE_MS);
  }
} catch {
  // The program runs as it would without heapspy.
}
