// Runs in a tab, to ask the browser what it counts for the page.
/* exported measurePage */

/** @returns {Promise<object[]>} the breakdown, which is empty unless the page is cross-origin isolated */
async function measurePage() {
  const measured = await /** @type {any} */ (performance).measureUserAgentSpecificMemory?.();
  return measured?.breakdown ?? [];
}
