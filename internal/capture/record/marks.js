// Runs in each isolate whose allocations are recorded. V8's samples carry no time, so a mark can
// label them only if the program stands still at it while heapspy reads those that came before.
/* exported heapspyMarks */

/**
 * @param {object} options
 * @param {string} options.id The name of the symbol under which this is found and, in Node, of the binding.
 * @param {boolean} options.inNode
 */
function heapspyMarks({ id, inNode }) {
  const LONGEST_NAME = 200;
  // In milliseconds of waiting: for heapspy to show that it is still there, and then for it to read.
  const ANSWER_PATIENCE = 250;
  const READ_PATIENCE = 10_000;
  const globals = /** @type {Record<string | symbol, any>} */ (globalThis);
  const key = Symbol.for(id);
  const notify = globals[id];
  delete globals[id];
  if (globals[key]) return;

  const owner = Object.getPrototypeOf((inNode ? require("node:perf_hooks") : globals).performance);
  const original = owner.mark;
  const { Atomics, SharedArrayBuffer } = globalThis;
  let active = true;
  let current = "";
  let steps = 0;
  let released = false;

  /** @param {string} name */
  function holdInNode(name) {
    const sleeper = new Int32Array(new SharedArrayBuffer(4));
    released = false;
    steps = ANSWER_PATIENCE;
    notify(name);
    while (!released && steps-- > 0) Atomics.wait(sleeper, 0, 0, 1);
    if (!released) leave();
  }

  /** @param {string} name */
  function holdInPage(name) {
    return name; // heapspy's breakpoint
  }

  const wrapper = new Proxy(original, {
    apply(mark, self, args) {
      const entry = /** @type {PerformanceMark | undefined} */ (Reflect.apply(mark, self, args));
      // A mark with a time of its own is about some other moment.
      if (active && entry && entry.name !== current && args[1]?.startTime === undefined) {
        current = entry.name;
        (inNode ? holdInNode : holdInPage)(current.slice(0, LONGEST_NAME));
      }
      return entry;
    },
  });

  function leave() {
    active = false;
    released = true;
    if (owner.mark === wrapper) owner.mark = original;
    delete globals[key];
    for (let i = 0; !inNode && globals[i]; i++) {
      try {
        globals[i][key]?.leave();
      } catch {
        // A frame of another origin is out of reach.
      }
    }
  }

  owner.mark = wrapper;
  const value = { leave, wait: () => void (steps = READ_PATIENCE), release: () => void (released = true) };
  Object.defineProperty(globals, key, { value, configurable: true });
}
