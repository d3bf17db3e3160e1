// Runs on each thread of a Node process while heapspy is attached. It holds the thread still at the
// moments when samples are about to be lost. The inspector is served during Atomics.wait, so
// heapspy can read meanwhile, with no Debugger. Every wait ends by itself if heapspy is gone.
/* exported join */

/** @typedef {{ask(reason: string): void, step(): boolean, isReleased(): boolean, isOrphan(): boolean}} Agent */

/**
 * @param {object} options
 * @param {string} options.id This agent's name, and that of the binding that reaches heapspy.
 * @param {string} options.release The symbol, by its description, that the preload waits for.
 * @returns {object | undefined} Nothing if the thread is too young to be joined.
 */
function join({ id, release }) {
  const STEP_MS = 5;
  // Steps and ticks, not the clock: time in which the thread cannot hear heapspy must not count.
  const PATIENCE_STEPS = 600;
  const TICK_MS = 500;
  const PATIENCE_TICKS = 60;
  const globals = /** @type {Record<string | symbol, any>} */ (globalThis);
  if (!globals.process?.prependListener || !globals.setInterval) return undefined;
  const node = /** @type {NodeJS.Process & {_debugEnd?(): void, moduleLoadList: string[]}} */ (process);
  const registry = Symbol.for("heapspy.agents");
  if (!globals[registry]) Object.defineProperty(globals, registry, { value: new Map(), configurable: true });
  /** @type {Map<string, Agent>} */
  const agents = globals[registry];
  /** @type {(message: string) => void} */
  const notify = globals[id];
  delete globals[id];

  // The program may replace these later, with fake timers for one.
  const { setInterval, clearInterval, SharedArrayBuffer, Atomics } = globalThis;
  let steps = 0;
  let ticks = PATIENCE_TICKS;
  let released = false;
  let exiting = false;
  let heapspyPid = 0;
  let ownsInspector = false;
  /** @type {NodeJS.Timeout | undefined} */
  let watchdog;
  /** @type {number | undefined} */
  let portToRestore;
  /** @type {NodeJS.Require | undefined} Set on a main thread that has workers. */
  let requireBuiltin;
  let unhookTerminate = () => {};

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
    for (let waiting = asked; (waiting = waiting.filter((each) => each.step())).length > 0; ) Atomics.wait(sleeper, 0, 0, STEP_MS);
    return asked.some((each) => each.isReleased());
  }

  function onExit() {
    // Node would wait for a heapspy that is stopped or cut off.
    if (!exiting && !hold("exit", [...agents.values()])) node._debugEnd?.();
  }

  /** @param {typeof import("node:worker_threads").Worker.prototype} prototype */
  function hookTerminate(prototype) {
    const original = prototype.terminate;
    let hooked = true;
    const hook = new Proxy(original, {
      apply(terminate, worker, args) {
        if (hooked && worker?.threadId > 0 && !hold(`terminate ${worker.threadId}`)) unhookTerminate();
        return Reflect.apply(terminate, worker, args);
      },
    });
    prototype.terminate = hook;
    unhookTerminate = () => {
      hooked = false;
      if (prototype.terminate === hook) prototype.terminate = original;
    };
  }

  // Node keeps the worker sessions of a client that has vanished, and so V8 would sample for ever.
  // The sampler ends when any session that has asked for it is detached.
  function stopWorkerSamplers() {
    const { Session } = requireBuiltin?.("node:inspector") ?? {};
    const session = new Session();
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

  function tick() {
    if (requireBuiltin) ticks--;
    if (!isOrphan()) return;
    const alone = isAlone();
    try {
      if (alone && requireBuiltin) stopWorkerSamplers();
    } catch {
      // An error in a timer would end the program.
    }
    leave(alone && ownsInspector);
  }

  /** @param {boolean} closeInspector */
  function leave(closeInspector) {
    node.removeListener("exit", onExit);
    clearInterval(watchdog);
    unhookTerminate();
    agents.delete(id);
    if (agents.size === 0) delete globals[registry];
    if (portToRestore !== undefined) node.debugPort = portToRestore;
    if (closeInspector) node._debugEnd?.();
  }

  const agent = {
    hold,
    leave,
    isOrphan,
    /** @param {string} reason */
    ask(reason) {
      released = false;
      exiting ||= reason === "exit";
      steps = PATIENCE_STEPS;
      notify(reason);
    },
    /** Whether to wait one more step. */
    step: () => !released && steps-- > 0 && !isOrphan(),
    isReleased: () => released,
    /** heapspy is still there. */
    wait: () => void ((steps = PATIENCE_STEPS), (ticks = PATIENCE_TICKS)),
    release: () => void (released = true),
    /** Requiring a module that is loaded already is safe at any moment. */
    knowsWorkers: () => node.moduleLoadList.includes("NativeModule worker_threads"),
    /**
     * @param {NodeJS.Require} require
     * @returns {number} The limit of a worker's heap.
     */
    guardWorkers(require) {
      const { Worker, isMainThread, resourceLimits } = require("node:worker_threads");
      hookTerminate(Worker.prototype);
      if (isMainThread) {
        requireBuiltin = require;
        watchdog ??= setInterval(tick, TICK_MS).unref();
      }
      return (resourceLimits?.maxOldGenerationSizeMb ?? 0) * 2 ** 20;
    },
    /**
     * @param {number} pid heapspy's, if it runs on this machine.
     * @param {boolean} [opened] Whether heapspy opened the inspector, so that it is closed even if heapspy is killed.
     * @param {number} [port] The inspector's port before heapspy moved it.
     */
    serve(pid, opened, port) {
      heapspyPid = pid;
      ownsInspector = opened === true;
      portToRestore = port || undefined;
      if (ownsInspector) watchdog ??= setInterval(tick, TICK_MS).unref();
      if (release) globals[Symbol.for(release)] = true;
    },
  };
  agents.set(id, agent);

  // One listener too many would make Node print a warning.
  const limit = node.getMaxListeners();
  node.setMaxListeners(0).prependListener("exit", onExit).setMaxListeners(limit);

  return { pid: node.pid, version: node.version, entry: node.argv?.[1], uptime: node.uptime?.(), hasGetBuiltin: "getBuiltinModule" in node };
}
