// What a script may do while it interrupts Node. An evaluation can stop the program at any call, also in the middle of
// Node's queue of timers or of its run of ticks. A timer or a tick that is made there can crash or stall the program.
/* exported listenOnProcess, startInterval */

/**
 * setInterval, except that Node's timers change only from the event loop.
 *
 * @param {any} timers The timer functions, taken before the program could replace them with fakes.
 * @param {() => void} tick
 * @param {number} periodMS
 * @param {{keepsAlive?: boolean}} [options] By default, the program can end in spite of it.
 * @returns {() => void} Stops it.
 */
function startInterval({ setImmediate, setInterval, clearInterval }, tick, periodMS, { keepsAlive = false } = {}) {
  const inNode = Boolean(/** @type {any} */ (globalThis).process?.versions?.node);
  /** @type {any} */
  let timer;
  let stopped = false;

  /** @param {() => void} work */
  function onEventLoop(work) {
    if (!inNode) return work();
    const immediate = setImmediate(work);
    if (!keepsAlive) immediate.unref?.();
  }

  onEventLoop(() => {
    if (stopped) return;
    timer = setInterval(() => stopped || tick(), periodMS);
    if (!keepsAlive) timer.unref?.();
  });
  return () => {
    stopped = true;
    // Even with no timer yet: this may have interrupted the call that sets it.
    onEventLoop(() => clearInterval(timer));
  };
}

/**
 * Adds a listener to the process, and lets nothing else run. With an IPC channel, Node answers each new listener
 * with process.nextTick. If that interrupts the end of Node's own run of ticks, no tick ever runs again.
 *
 * @param {"prependListener" | "addListener"} add
 * @param {string} event
 * @param {(...args: any[]) => void} listener
 */
function listenOnProcess(add, event, listener) {
  const emitter = /** @type {any} */ (globalThis).process;
  const { newListener } = emitter._events;
  if (newListener) emitter._events.newListener = undefined;
  // One listener too many would make Node print a warning.
  const limit = emitter.getMaxListeners();
  emitter.setMaxListeners(0)[add](event, listener).setMaxListeners(limit);
  if (newListener) emitter._events.newListener = newListener;
}
