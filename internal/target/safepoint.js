// Runs in Node before an evaluation that loads a module, or that runs the user's action in a program that is busy.
/* exported isSafePoint */

/**
 * An evaluation interrupts the program wherever it is. If that is inside Node's loader, a module that heapspy loads
 * gets the exports of one that is half loaded, and stays broken: the program's next performance.mark throws, say.
 * If it is inside Node's queue of timers or of ticks, the action's own would be put into one that is half changed.
 *
 * @returns {boolean} Whether the interrupted code is outside both.
 */
function isSafePoint() {
  /** @type {[string, unknown][]} */
  const settings = [
    ["stackTraceLimit", Infinity],
    ["prepareStackTrace", (/** @type {Error} */ _, /** @type {NodeJS.CallSite[]} */ frames) => frames.join("\n")],
  ];
  const originals = settings.map(([name]) => Reflect.getOwnPropertyDescriptor(Error, name));
  for (const [name, value] of settings) Reflect.defineProperty(Error, name, { value, configurable: true });
  const stack = String(new Error().stack);
  settings.forEach(([name], index) => {
    const original = originals[index];
    if (original) Reflect.defineProperty(Error, name, original);
    else Reflect.deleteProperty(Error, name);
  });

  // A timer's callback has the timers' frames below it too, so only the innermost frame with a file counts.
  const innermost = stack.split("\n").find((frame) => /[/\\]|\(node:|^node:|\[eval\]/.test(frame)) ?? "";
  const inQueue = /node:(internal\/)?(timers|fixed_queue|process\/task_queues)/.test(innermost);
  return !inQueue && !/node:internal\/(priority_queue|linkedlist)/.test(stack) && !stack.includes("compileForInternalLoader");
}
