// Runs in each document of a recorded tab. A navigation drops V8's samples, so heapspy puts a
// breakpoint on this listener and reads them first. Unlike a debugger statement, a breakpoint goes
// with its session: if heapspy is killed, an empty listener is all that is left.
/* exported watchLeaving */

function watchLeaving() {
  const globals = /** @type {Record<symbol, any>} */ (globalThis);
  const key = Symbol.for("heapspy.leaving");
  // A frame of the same origin has no samples of its own.
  if (window.frameElement || globals[key]) return;
  const onLeaving = () => {
    return undefined; // heapspy's breakpoint
  };
  window.addEventListener("beforeunload", onLeaving);
  const remove = () => {
    window.removeEventListener("beforeunload", onLeaving);
    delete globals[key];
  };
  Object.defineProperty(globals, key, { value: remove, configurable: true });
}
