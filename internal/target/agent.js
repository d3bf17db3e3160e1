// Runs on the main thread of a Node process while heapspy is attached. It holds the thread still at
// the moments when samples are about to be lost. The inspector is served during Atomics.wait, so
// heapspy can read meanwhile, with no Debugger. Every wait ends by itself if heapspy is gone.
/* exported join */

/**
 * @param {object} options
 * @param {string} options.id This agent's name, and that of the binding that reaches heapspy.
 * @param {string} options.release The symbol, by its description, that the preload waits for.
 */
function join({ id, release }) {
  const STEP_MS = 5;
  // Steps, not the clock: time that the thread spends answering heapspy must not count.
  const PATIENCE_STEPS = 400;
  const globals = /** @type {Record<string | symbol, any>} */ (globalThis);
  const node = /** @type {NodeJS.Process & {_debugEnd(): void}} */ (process);
  const registry = Symbol.for("heapspy.agents");
  if (!globals[registry]) Object.defineProperty(globals, registry, { value: new Map(), configurable: true });
  /** @type {Map<string, object>} */
  const agents = globals[registry];
  /** @type {(message: string) => void} */
  const notify = globals[id];
  delete globals[id];

  // The program may replace these later, with fake timers for one.
  const { setInterval, clearInterval, SharedArrayBuffer, Atomics } = globalThis;
  let steps = 0;
  let released = false;
  let heapspyPid = 0;
  let hasWorkers = false;
  /** @type {NodeJS.Timeout | undefined} */
  let watchdog;
  /** @type {number | undefined} */
  let portToRestore;

  const isNewest = () => [...agents.keys()].pop() === id;

  function heapspyIsGone() {
    try {
      return heapspyPid !== 0 && !node.kill(heapspyPid, 0);
    } catch (error) {
      return /** @type {NodeJS.ErrnoException} */ (error).code === "ESRCH";
    }
  }

  /**
   * @param {string} reason
   * @returns {boolean} Whether heapspy answered.
   */
  function hold(reason) {
    const sleeper = new Int32Array(new SharedArrayBuffer(4));
    released = false;
    steps = PATIENCE_STEPS;
    notify(reason);
    while (!released && steps-- > 0 && !heapspyIsGone()) Atomics.wait(sleeper, 0, 0, STEP_MS);
    return released;
  }

  function onExit() {
    // An ending worker waits for heapspy to detach, which an ending main thread no longer relays.
    if (!hold("exit") && hasWorkers && isNewest()) node._debugEnd();
  }

  /** @param {boolean} closeInspector */
  function leave(closeInspector) {
    node.removeListener("exit", onExit);
    clearInterval(watchdog);
    agents.delete(id);
    if (agents.size === 0) delete globals[registry];
    if (portToRestore !== undefined) node.debugPort = portToRestore;
    if (closeInspector) node._debugEnd();
  }

  agents.set(id, {
    hold,
    leave,
    wait: () => void (steps = PATIENCE_STEPS),
    release: () => void (released = true),
    noteWorker: () => void (hasWorkers = true),
    /**
     * @param {number} pid heapspy's, if it runs on this machine.
     * @param {boolean} ownsInspector Whether heapspy opened it, so that it is closed even if heapspy is killed.
     * @param {number} [port] The inspector's port before heapspy moved it.
     */
    serve(pid, ownsInspector, port) {
      heapspyPid = pid;
      portToRestore = port || undefined;
      if (ownsInspector && pid) watchdog = setInterval(() => heapspyIsGone() && leave(isNewest()), 1000).unref();
      if (release) globals[Symbol.for(release)] = true;
    },
  });

  // One listener too many would make Node print a warning.
  const limit = node.getMaxListeners();
  node.setMaxListeners(0).prependListener("exit", onExit).setMaxListeners(limit);

  return {
    pid: node.pid,
    version: node.version,
    entry: node.argv?.[1],
    uptime: node.uptime(),
  };
}
