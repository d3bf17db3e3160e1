// Measures a page's memory in real users' browsers, and sends it to `heapspy collect`.
// field.d.ts documents the exports. Comments stand on lines of their own, and are not served.

/** @typedef {import("./field.d.ts").Method} Method */
/** @typedef {[name: string, bytes: number, shared: boolean]} Size */
/** @typedef {{sizes?: Size[], heard: number, bid: number, rival: number}} Peer */

const CHANNEL = "heapspy-field";
const BEAT_MS = 1000;
// A worker that has ended says nothing, so silence has to stand for its end.
const SILENCE_MS = 10000;
// The browser's own measure waits for a collection, and has been seen never to answer.
const MEASURE_MS = 120000;
const MAX_MARKS = 20;
const MAX_SENT_NAMES = 50;
// Only such names are sent, so that a URL, a path or a query cannot leave as one.
const PLAIN_NAME = /^[\w .:-]{1,64}$/;

/** @type {any} Much of what is used here is in no standard yet. */
const scope = globalThis;
/** @type {Map<string, WeakRef<WebAssembly.Memory>>} */
const tracked = new Map();
/** @type {Map<number, Peer>} The workers of every tab of this origin. */
const peers = new Map();
/** @type {import("./field.d.ts").Snapshot["marks"]} */
const marks = [];
const id = Math.random();
/** @type {Method} */
let method = "wasm";
/** @type {number | undefined} */
let page, pagePeak, born;
let wasmPeak = 0;
let beating = false;
let stop = () => {};

const now = () => performance.now();
// performance.timeOrigin falls behind the clock while a laptop sleeps.
const origin = () => Date.now() - now();

/** @param {() => void} action */
function quietly(action) {
  try {
    action();
  } catch {
    // A measurement is never worth an error in the page.
  }
}

/** @returns {Size[]} */
function ownSizes() {
  /** @type {Size[]} */
  const sizes = [];
  for (const [name, ref] of tracked) {
    const buffer = ref.deref()?.buffer;
    if (buffer) sizes.push([name, buffer.byteLength, !(buffer instanceof ArrayBuffer)]);
    else tracked.delete(name);
  }
  return sizes;
}

// A worker's postMessage would land in the site's own handler, so it broadcasts. It never listens,
// since a message would evict its page from the back/forward cache.
function beat() {
  quietly(() => {
    const channel = new BroadcastChannel(CHANNEL);
    channel.postMessage({ id, url: location.href, born: (born ??= origin()), sizes: ownSizes() });
    channel.close();
  });
}

function keepBeating() {
  if ((beating = tracked.size > 0)) {
    setTimeout(() => {
      beat();
      keepBeating();
    }, BEAT_MS);
  }
}

/**
 * Every tab hears every worker, and no API names a worker's parent. So tabs bid, and the lowest
 * wins: the one that loaded the worker's script as it was born, or else the last opened before it.
 * @param {string} url
 * @param {number} birth
 */
function bidFor(url, birth) {
  const age = birth - origin();
  const gaps = performance.getEntriesByName(url, "resource").map((load) => Math.abs(load.startTime - age));
  const gap = Math.min(...gaps);
  return age < 0 ? Infinity : gap < BEAT_MS ? gap : BEAT_MS + age;
}

function listen() {
  const channel = new BroadcastChannel(CHANNEL);
  channel.onmessage = ({ data }) =>
    quietly(() => {
      const peer = peers.get(data.id) ?? { heard: now(), bid: Infinity, rival: Infinity };
      peers.set(data.id, peer);
      if (data.sizes) {
        if (!peer.sizes) channel.postMessage({ id: data.id, bid: (peer.bid = bidFor(data.url, data.born)) });
        peer.sizes = data.sizes;
        peer.heard = now();
      } else if (data.bid > peer.bid) {
        channel.postMessage({ id: data.id, bid: peer.bid });
      } else {
        peer.rival = Math.min(peer.rival, data.bid);
      }
      // Rival bids have had their time, so this may set the high-water mark.
      setTimeout(quietly, BEAT_MS / 4, readWasm);
    });
  addEventListener("pagehide", () => channel.close(), { once: true });
}

function readWasm() {
  const sizes = ownSizes();
  for (const [key, peer] of peers) {
    if (now() - peer.heard > SILENCE_MS) peers.delete(key);
    else if (peer.bid < peer.rival) sizes.push(...(peer.sizes ?? []));
  }
  /** @type {Map<string, number>} */
  const byName = new Map();
  let wasm = 0;
  for (const [name, bytes, shared] of sizes) {
    // Threads see one shared memory, while a pool of workers has a memory each.
    const before = byName.get(name) ?? 0;
    const after = shared ? Math.max(before, bytes) : before + bytes;
    byName.set(name, after);
    wasm += after - before;
  }
  wasmPeak = Math.max(wasmPeak, wasm);
  return { wasm, memories: Object.fromEntries(byName) };
}

/** @param {number | undefined} bytes */
function notePage(bytes) {
  if (bytes !== undefined) pagePeak = Math.max(pagePeak ?? 0, (page = bytes));
}

function fallBack() {
  method = scope.performance.memory ? "performance.memory" : "wasm";
  page = pagePeak = undefined;
}

/**
 * Returns a function that takes a measurement, and gives the least-squares slope of all so far in
 * bytes a minute, once they span enough time for it to mean something.
 * @param {number} leastMinutes
 */
function slope(leastMinutes) {
  let start = 0, n = 0, x = 0, y = 0, xx = 0, xy = 0;
  return (/** @type {number | undefined} */ bytes) => {
    if (bytes === undefined) return undefined;
    if (!n++) start = now();
    const minutes = (now() - start) / 60000;
    x += minutes;
    y += bytes;
    xx += minutes * minutes;
    xy += minutes * bytes;
    return n > 1 && minutes >= leastMinutes ? Math.round((n * xy - x * y) / (n * xx - x * x)) : undefined;
  };
}

/** @type {typeof import("./field.d.ts").monitor} */
export function monitor(options) {
  let running = false;
  quietly(() => {
    const { endpoint, release, meanSeconds, fraction = 1 } = options;
    const mean = Number(meanSeconds) > 0 ? Number(meanSeconds) : 300;
    const newSlope = () => slope(mean / 300);
    const wasmSlope = newSlope();
    let pageSlope = newSlope();

    const measure = async () => {
      if (method === "measureUserAgentSpecificMemory") {
        try {
          const late = new Promise((resolve) => setTimeout(resolve, MEASURE_MS));
          const result = await Promise.race([scope.performance.measureUserAgentSpecificMemory(), late]);
          if (!result) return;
          notePage(result.bytes);
        } catch {
          fallBack();
          pageSlope = newSlope();
        }
      }
      if (!running) return;
      const state = snapshot();
      const memories = Object.entries(state.memories);
      const wasm = memories.length ? state.wasm : undefined;
      const body = JSON.stringify({
        method,
        release: String(release ?? ""),
        deviceMemory: scope.navigator.deviceMemory,
        seconds: state.seconds,
        page,
        pageGrowth: pageSlope(page),
        wasm,
        wasmGrowth: wasmSlope(wasm),
        memories: Object.fromEntries(memories.filter(([name]) => PLAIN_NAME.test(name)).slice(0, MAX_SENT_NAMES)),
        marks: state.marks.filter(({ name }) => PLAIN_NAME.test(name)),
      });
      // sendBeacon would send cookies, and the page's URL as the referrer.
      await fetch(endpoint, { method: "POST", body, keepalive: true, credentials: "omit", referrerPolicy: "no-referrer" });
    };
    // Exponential gaps favour no moment of a visit. A delay beyond 2^31 would fire at once.
    const schedule = () => {
      const delay = Math.min(-Math.log(1 - Math.random()) * mean * 1000, 2e9);
      setTimeout(() => running && measure().then(schedule, schedule), delay);
    };

    stop();
    stop = () => (running = false);
    // A server that renders the page runs this too, and is no visit.
    running = Boolean(endpoint && scope.location) && Math.random() < fraction;
    if (running) schedule();
  });
  return () => void (running = false);
}

/** @type {typeof import("./field.d.ts").track} */
export function track(name, memory) {
  quietly(() => {
    if (!(memory instanceof WebAssembly.Memory)) return;
    for (const [other, ref] of tracked) if (ref.deref() === memory) tracked.delete(other);
    tracked.set(String(name), new WeakRef(memory));
    readWasm();
    if (scope.DedicatedWorkerGlobalScope) {
      beat();
      if (!beating) keepBeating();
    }
  });
}

/** @type {typeof import("./field.d.ts").mark} */
export function mark(name) {
  quietly(() => {
    const { seconds, wasm } = snapshot();
    if (marks.push({ name: String(name).slice(0, 200), seconds, wasm }) > MAX_MARKS) marks.shift();
  });
}

/** @type {typeof import("./field.d.ts").snapshot} */
export function snapshot() {
  const state = { seconds: 0, wasm: 0, memories: {} };
  quietly(() => {
    Object.assign(state, { seconds: Math.round(now()) / 1000 }, readWasm());
    if (method === "performance.memory") notePage(scope.performance.memory.usedJSHeapSize);
  });
  return { method, ...state, wasmPeak, page, pagePeak, marks: [...marks] };
}

quietly(() => {
  fallBack();
  if (scope.crossOriginIsolated && scope.performance.measureUserAgentSpecificMemory) method = "measureUserAgentSpecificMemory";
  if (scope.document) {
    addEventListener("pageshow", (event) => event.persisted && quietly(listen));
    listen();
  }
});
