// Runs on each thread of a Node process while heapspy is attached. It holds the thread still at the
// moments when samples are about to be lost. The inspector is served during Atomics.wait, so
// heapspy can read meanwhile, with no Debugger. Every wait ends by itself if heapspy is gone.
/* exported join */
/* global listenOnProcess, startInterval */

/** @typedef {{ask(reason: string): void, step(): boolean, isReleased(): boolean, isOrphan(): boolean, noteNewcomer?(): void}} Agent */
/** @typedef {{reopened(): void, moveTo(port: number): void, close(): void}} OwnInspector */

const globals = /** @type {Record<string | symbol, any>} */ (globalThis);
const node = /** @type {NodeJS.Process & {_debugEnd?(): void, _getActiveHandles?(): any[], moduleLoadList?: string[]}} */ (
  globals.process
);
const AGENTS = Symbol.for("heapspy.agents");
const OWN_INSPECTOR = Symbol.for("heapspy.inspector");

/**
 * @param {object} options
 * @param {string} options.id This agent's name, and that of the binding that reaches heapspy.
 * @param {string} options.release The symbol, by its description, that the preload waits for.
 * @returns {object | undefined} Who the thread is, or nothing if it is too young to be joined.
 */
function join({ id, release }) {
  if (!node?.prependListener || !globals.setInterval) return undefined;
  if (!globals[AGENTS]) Object.defineProperty(globals, AGENTS, { value: new Map(), configurable: true });
  if (!globals[AGENTS].has(id)) addAgent(globals[AGENTS], id, release);
  return {
    pid: node.pid,
    version: globals.Deno ? `Deno ${globals.Deno.version.deno}` : `Node ${node.version}`,
    entry: node.argv?.[1],
    uptime: node.uptime?.(),
    hasGetBuiltin: "getBuiltinModule" in node,
  };
}

/**
 * Takes charge of an inspector that a heapspy has opened. All that are attached share it, and the last to leave closes it.
 *
 * @param {number} port The one to go back to.
 * @returns {OwnInspector}
 */
function ownInspector(port) {
  // Time for a new heapspy, whose signal it may have been, to come in.
  const RECLOSE_MS = 1500;
  const { setImmediate, setTimeout } = globalThis;
  let pendingSignals = 0;
  let closed = false;

  // Whenever its inspector opens, a cluster's primary signals its workers to open theirs.
  const spareWorkers = (/** @type {any} */ message) => {
    if (message?.cmd === "NODE_DEBUG_ENABLED") message.cmd = "";
  };
  const events = /** @type {import("node:events").EventEmitter} */ (node);
  listenOnProcess("prependListener", "internalMessage", spareWorkers);

  function shut() {
    if (pendingSignals === 0) {
      events.removeListener("internalMessage", spareWorkers);
      delete globals[OWN_INSPECTOR];
    }
    node.debugPort = port;
    node._debugEnd?.();
  }

  function signalHandled() {
    // eslint-disable-next-line no-restricted-syntax -- The event loop has called this.
    if (closed) setTimeout(closeAgain, RECLOSE_MS).unref();
    else pendingSignals--;
  }

  function closeAgain() {
    pendingSignals--;
    if (globals[AGENTS]) closed = false;
    if (closed) shut();
  }

  const inspector = {
    // Node acts on one signal twice: at once, and when its event loop next polls. A blocked program
    // may get to the second only after heapspy has left, and must then close the inspector again.
    reopened() {
      closed = false;
      pendingSignals++;
      setImmediate(() => setImmediate(signalHandled));
    },
    /** @param {number} newPort Where the next signal opens it. */
    moveTo(newPort) {
      node.debugPort = newPort;
      node._debugEnd?.();
    },
    close() {
      if (closed) return;
      closed = true;
      shut();
    },
  };
  Object.defineProperty(globals, OWN_INSPECTOR, { value: inspector, configurable: true });
  return inspector;
}

/**
 * Node keeps the worker sessions of a client that has vanished, and so V8 would sample for ever.
 * The sampler ends when any session that has asked for it is detached.
 *
 * @param {NodeJS.Require} require
 */
function stopWorkerSamplers(require) {
  const session = new (require("node:inspector").Session)();
  const message = JSON.stringify({ id: 1, method: "HeapProfiler.startSampling" });
  /** @type {string[]} */
  const attached = [];
  session.connect();
  session.on("NodeWorker.attachedToWorker", (/** @type {any} */ event) => attached.push(event.params.sessionId));
  session.post("NodeWorker.enable", { waitForDebuggerOnStart: false });
  session.post("NodeWorker.disable");
  for (const sessionId of attached) {
    session.post("NodeWorker.sendMessageToWorker", { sessionId, message });
    session.post("NodeWorker.detach", { sessionId });
  }
  session.disconnect();
}

/**
 * @param {Map<string, Agent>} agents
 * @param {string} id
 * @param {string} release
 */
function addAgent(agents, id, release) {
  const STEP_MS = 5;
  // Steps and ticks, not the clock: time in which the thread cannot hear heapspy must not count.
  const PATIENCE_STEPS = 600;
  const TICK_MS = 500;
  const PATIENCE_TICKS = 60;
  /** @type {((message: string) => void) | undefined} */
  const notify = globals[id];
  delete globals[id];

  // The program may replace these later, with fake timers for one.
  const { setInterval, clearInterval, setImmediate, SharedArrayBuffer, Atomics } = globalThis;
  let steps = 0;
  let ticks = PATIENCE_TICKS;
  let released = false;
  let exiting = false;
  let left = false;
  let heapspyPid = 0;
  /** @type {(() => void) | undefined} */
  let stopWatchdog;
  /** @type {NodeJS.Require | undefined} Set on a main thread that has workers. */
  let requireBuiltin;
  let unhookTerminate = () => {};
  /** @type {Set<string>} The ids of the workers that this thread has started, and that still run. */
  const workers = new Set();

  // Set if heapspy was gone before the next one came. That one waits for the workers' samplers, and has none of them yet.
  let wasOrphanFirst = false;

  function isOrphan() {
    try {
      return ticks <= 0 || (heapspyPid !== 0 && !node.kill(heapspyPid, 0));
    } catch (error) {
      return /** @type {NodeJS.ErrnoException} */ (error).code === "ESRCH";
    }
  }

  /** Whether no other heapspy is at work here. */
  const isAlone = () => [...agents].every(([other, agent]) => other === id || agent.isOrphan());

  /**
   * @param {string} reason
   * @param {Agent[]} [asked] They share one wait, so that those of lost connections do not add up.
   * @returns {boolean} Whether a heapspy answered.
   */
  function hold(reason, asked = [agent]) {
    const sleeper = new Int32Array(new SharedArrayBuffer(4));
    for (const each of asked) each.ask(reason);
    let waiting = asked.filter((each) => each.step());
    while (waiting.length > 0) {
      Atomics.wait(sleeper, 0, 0, STEP_MS);
      waiting = waiting.filter((each) => each.step());
    }
    return asked.some((each) => each.isReleased());
  }

  function onExit() {
    if (exiting) return;
    const answered = hold("exit", [...agents.values()]);
    // Node would wait for a heapspy that is stopped or cut off.
    if (!answered) node._debugEnd?.();
  }

  /** @param {typeof import("node:worker_threads").Worker.prototype} prototype */
  function hookTerminate(prototype) {
    const original = prototype.terminate;
    let hooked = true;
    const hook = new Proxy(original, {
      apply(terminate, worker, args) {
        if (hooked && worker?.threadId > 0) {
          const answered = hold(`terminate ${worker.threadId}`);
          if (!answered) unhookTerminate();
        }
        return Reflect.apply(terminate, worker, args);
      },
    });
    prototype.terminate = hook;
    unhookTerminate = () => {
      hooked = false;
      if (prototype.terminate === hook) prototype.terminate = original;
    };
  }

  /** @param {import("node:worker_threads").Worker} worker */
  function noteWorker(worker) {
    const threadId = String(worker.threadId);
    workers.add(threadId);
    worker.once("exit", () => workers.delete(threadId));
  }

  function startWatchdog() {
    if (!left) stopWatchdog ??= startInterval({ setImmediate, setInterval, clearInterval }, tick, TICK_MS);
  }

  function tick() {
    if (requireBuiltin) ticks--;
    if (isOrphan()) abandon();
  }

  /** Cleans up after a heapspy that is gone. */
  function abandon() {
    try {
      if (requireBuiltin && (wasOrphanFirst || isAlone())) stopWorkerSamplers(requireBuiltin);
    } catch {
      // An error in a timer would end the program.
    }
    leave();
  }

  function remove() {
    left = true;
    stopWatchdog?.();
    node.removeListener("exit", onExit);
    node.removeListener("worker", noteWorker);
    unhookTerminate();
    agents.delete(id);
    if (agents.size === 0) delete globals[AGENTS];
  }

  function leave() {
    remove();
    if (isAlone()) globals[OWN_INSPECTOR]?.close();
  }

  const agent = {
    hold,
    leave,
    abandon,
    isOrphan,
    noteNewcomer() {
      wasOrphanFirst ||= isOrphan() && isAlone();
    },
    /** @param {string} reason */
    ask(reason) {
      released = false;
      exiting ||= reason === "exit";
      steps = PATIENCE_STEPS;
      notify?.(reason);
    },
    /** Whether to wait one more step. */
    step() {
      steps--;
      return !released && steps >= 0 && !isOrphan();
    },
    isReleased: () => released,
    /** heapspy is still there. */
    wait() {
      steps = PATIENCE_STEPS;
      ticks = PATIENCE_TICKS;
    },
    release() {
      released = true;
    },
    /** @param {number} [port] The inspector's port before heapspy opened it elsewhere. */
    adoptInspector(port = node.debugPort) {
      (globals[OWN_INSPECTOR] ?? ownInspector(port)).reopened();
    },
    /**
     * Leaves, and closes the inspector so that it opens at another port. It does neither under another heapspy.
     *
     * @param {number} port
     */
    moveInspector(port) {
      if (!isAlone()) return;
      remove();
      globals[OWN_INSPECTOR].moveTo(port);
    },
    /** The pids of the Node processes that this one has started. */
    children: () => (node._getActiveHandles?.() ?? []).filter((handle) => handle.spawnfile === node.execPath).map((child) => child.pid),
    workers: () => [...workers],
    /** Requiring a module that is loaded already is safe at any moment. */
    knowsWorkers: () => node.moduleLoadList?.includes("NativeModule worker_threads"),
    /**
     * @param {NodeJS.Require} require
     * @returns {number} The limit of a worker's heap.
     */
    guardWorkers(require) {
      const { Worker, isMainThread, resourceLimits } = require("node:worker_threads");
      hookTerminate(Worker.prototype);
      if (isMainThread) {
        requireBuiltin = require;
        startWatchdog();
      }
      return (resourceLimits?.maxOldGenerationSizeMb ?? 0) * 2 ** 20;
    },
    /** @param {number} pid heapspy's, if it means the same here. */
    serve(pid) {
      // Deno would ask its user before it checks a pid.
      heapspyPid = globals.Deno ? 0 : pid;
      if (globals[OWN_INSPECTOR]) startWatchdog();
      if (release) globals[Symbol.for(release)] = true;
    },
  };
  for (const other of agents.values()) other.noteNewcomer?.();
  agents.set(id, agent);

  listenOnProcess("prependListener", "exit", onExit);
  listenOnProcess("addListener", "worker", noteWorker);
}
