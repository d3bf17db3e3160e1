// Runs in a Node thread during a timeline. The timer that drives V8's ticks keeps the event loop
// alive, so a program that has finished would never exit.
/* exported heapspyIsDrained */

/** @returns {boolean} Whether nothing but that timer seems to be left. Work on the thread pool does not show. */
function heapspyIsDrained() {
  const node = /** @type {any} */ (process);
  // A pipe or a terminal is listed even when nothing waits for it.
  if (process.getActiveResourcesInfo().some((name) => name !== "PipeWrap" && name !== "TTYWrap")) return false;
  if (node._getActiveHandles().some((/** @type {any} */ stream) => stream._handle?.reading)) return false;

  // Only the report, which costs more, knows of workers and addons.
  const { excludeNetwork } = node.report;
  if (excludeNetwork === false) node.report.excludeNetwork = true;
  try {
    /** @type {{is_active: boolean, is_referenced?: boolean}[]} */
    const handles = node.report.getReport().libuv;
    return handles.filter((handle) => handle.is_active && handle.is_referenced).length <= 1;
  } finally {
    if (excludeNetwork === false) node.report.excludeNetwork = false;
  }
}
