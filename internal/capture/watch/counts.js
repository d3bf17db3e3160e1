// Part of the probe in a browser. It counts what costs memory outside the JavaScript heap.
/* exported heapspyCounts */

/** A browser cannot list its object URLs, so those are counted that are made from now on. */
function heapspyCounts() {
  // The probe's own memory stays bounded. What is made beyond this is not counted.
  const MOST_URLS = 100000;
  /** @type {Map<string, {bytes: number, urls: number}>} */
  const blobOfURL = new Map();
  /** @type {WeakMap<Blob, {bytes: number, urls: number}>} */
  const known = new WeakMap();
  let blobBytes = 0;

  /** @param {string} url @param {unknown} source */
  function heapspyCreated(url, source) {
    // The URL of a MediaSource revokes itself.
    if (!(source instanceof Blob) || blobOfURL.size >= MOST_URLS) return;
    const blob = known.get(source) ?? { bytes: source.size, urls: 0 };
    known.set(source, blob);
    blobOfURL.set(url, blob);
    if (blob.urls === 0) blobBytes += blob.bytes;
    blob.urls++;
  }

  /** @param {unknown} _ @param {string} url */
  function heapspyRevoked(_, url) {
    const blob = blobOfURL.get(String(url));
    if (!blob) return;
    blobOfURL.delete(String(url));
    blob.urls--;
    if (blob.urls === 0) blobBytes -= blob.bytes;
  }

  function countRules() {
    let rules = 0;
    for (const sheet of [...document.styleSheets, ...document.adoptedStyleSheets]) {
      try {
        rules += sheet.cssRules.length;
      } catch {
        // A sheet from another origin can be neither read nor added to.
      }
    }
    return rules;
  }

  /** @type {Map<string, (result: any, argument: any) => void>} */
  const notes = new Map();
  notes.set("createObjectURL", heapspyCreated);
  notes.set("revokeObjectURL", heapspyRevoked);
  const undo = [...notes.keys()].map((name) => heapspyWrapURL(name, new WeakRef(notes)));
  return {
    read: () => ({ objectURLs: blobOfURL.size, blobBytes, cssRules: globalThis.document ? countRules() : 0 }),
    leave() {
      notes.clear();
      blobOfURL.clear();
      for (const putBack of undo) putBack();
    },
  };
}

/**
 * The page can reach the wrapper. If that held the probe's records, a snapshot would take them for a leak of the page's.
 * @param {string} name
 * @param {WeakRef<Map<string, (result: any, argument: any) => void>>} notes
 * @returns {() => void} puts the method back, unless the page has wrapped it meanwhile
 */
function heapspyWrapURL(name, notes) {
  const original = Reflect.get(URL, name);
  if (typeof original !== "function") return () => {};
  const wrapper = new Proxy(original, {
    apply(method, self, args) {
      const result = Reflect.apply(method, self, args);
      notes.deref()?.get(name)?.(result, args[0]);
      return result;
    },
  });
  Reflect.set(URL, name, wrapper);
  return () => Reflect.get(URL, name) === wrapper && Reflect.set(URL, name, original);
}
