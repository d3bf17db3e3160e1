// Runs in a Node process or a page, to learn when an action may start.
/* exported entryHasRun, pageHasLoaded */

/**
 * Resolves at a turn of the event loop, and so after a CommonJS entry script. An ES module is read
 * from disk first, maybe through a loader's thread, so a young process must also have gone quiet.
 *
 * @returns {Promise<void>}
 */
async function entryHasRun() {
  const YOUNG_SECONDS = 3;
  const QUIET_TURNS = 3;
  const isLoading = (/** @type {string} */ resource) => /^(FSReq|FileHandle|CloseReq|MessagePort)/.test(resource);
  await new Promise((resolve) => setImmediate(resolve));
  for (let quiet = 0; quiet < QUIET_TURNS && process.uptime() < YOUNG_SECONDS; ) {
    // eslint-disable-next-line no-restricted-syntax -- The event loop has resumed this.
    await new Promise((resolve) => setTimeout(resolve, 5).unref());
    quiet = process.getActiveResourcesInfo().some(isLoading) ? 0 : quiet + 1;
  }
}

/** @returns {Promise<void>} Resolves after the page's own load listeners. */
async function pageHasLoaded() {
  if (globalThis.document && document.readyState !== "complete") {
    // eslint-disable-next-line no-restricted-syntax -- A page is never interrupted.
    await new Promise((resolve) => addEventListener("load", () => setTimeout(resolve), { once: true }));
  }
}
