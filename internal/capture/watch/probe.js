// Runs in each watched isolate. It tells what the protocol does not: Node's own figures, the heap's
// limit, marks and collections. What it keeps is bounded, and it removes itself if heapspy is gone.
/* exported heapspyProbe */
/* global heapspyCounts, startInterval */

/**
 * @param {object} options
 * @param {string} options.id The description of the symbol under which the probe is found.
 * @param {boolean} options.inNode
 * @param {boolean} options.events Whether to observe marks and collections.
 * @param {number} options.leaseMS How long the probe stays without being read.
 */
function heapspyProbe({ id, inNode, events, leaseMS }) {
  const MOST_KEPT = 1000;
  const LONGEST_NAME = 200;
  const TICK_MS = 2000;
  const STALL_MS = 3 * TICK_MS;
  const MAJOR = 4;
  const MINOR = 1;
  const globals = /** @type {Record<string | symbol, any>} */ (globalThis);
  const key = Symbol.for(id);
  if (globals[key]) return;

  // The program may replace the globals, with fake timers for one.
  const { performance, PerformanceObserver } = inNode ? require("node:perf_hooks") : globals;
  const timers = inNode ? require("node:timers") : globals;
  const now = performance.now.bind(performance);
  const limit = inNode ? heapspyHeapLimit() : performance.memory?.jsHeapSizeLimit;
  const memoryUsage = inNode ? process.memoryUsage : undefined;
  const counts = inNode ? undefined : heapspyCounts();

  const noCollections = { count: 0, pause_ms: 0, longest_ms: 0 };
  // A read can interrupt heapspyNote at any call, so it empties these and never replaces them.
  const seen = {
    /** @type {{at: number, name: string}[]} */
    marks: [],
    droppedMarks: 0,
    minor: { ...noCollections },
    /** @type {{at: number, ms: number}[]} */
    major: [],
  };
  let newestMark = -1;
  let lastRead = now();
  let lastTick = now();
  let stalled = false;

  /** @param {any[]} entries */
  function heapspyNote(entries) {
    for (const { entryType, name, startTime: at, duration: ms, detail } of entries) {
      if (entryType === "mark") {
        if (seen.marks.length < MOST_KEPT) seen.marks.push({ at, name: name.slice(0, LONGEST_NAME) });
        else seen.droppedMarks++;
        if (at > newestMark) newestMark = at;
      } else if (detail.kind === MAJOR) {
        if (seen.major.length < MOST_KEPT) seen.major.push({ at, ms });
      } else if (detail.kind === MINOR) {
        seen.minor.count++;
        seen.minor.pause_ms += ms;
        if (ms > seen.minor.longest_ms) seen.minor.longest_ms = ms;
      }
    }
  }

  const observer = () => new PerformanceObserver((/** @type {any} */ list) => heapspyNote(list.getEntries()));
  const marks = events ? observer() : undefined;
  const collections = events && inNode ? observer() : undefined;
  marks?.observe({ type: "mark", buffered: true });
  collections?.observe({ type: "gc" });

  function tick() {
    lastTick = now();
    if (stalled) collections?.observe({ type: "gc" });
    stalled = false;
    if (lastTick - lastRead > leaseMS) leave();
  }
  const stopTicking = startInterval(timers, tick, TICK_MS);

  function leave() {
    stopTicking();
    marks?.disconnect();
    collections?.disconnect();
    counts?.leave();
    delete globals[key];
  }

  function heapspyRead() {
    lastRead = now();
    const memory = memoryUsage?.();
    heapspyNote([...(marks?.takeRecords() ?? []), ...(collections?.takeRecords() ?? [])]);
    // Node queues each collection for the event loop, without bound if that never turns.
    if (collections && lastRead - lastTick > STALL_MS) {
      collections.disconnect();
      stalled = true;
    }
    const taken = { marks: seen.marks.splice(0), droppedMarks: seen.droppedMarks, minor: { ...seen.minor }, major: seen.major.splice(0) };
    seen.droppedMarks = 0;
    Object.assign(seen.minor, noCollections);
    return { ...taken, now: lastRead, origin: performance.timeOrigin, limit, memory, stalled, page: counts?.read() };
  }

  function heapspyLeave() {
    leave();
    // This call may have interrupted the delivery of a mark, which the timeline has too.
    if (marks) heapspyNote(performance.getEntriesByType("mark").filter((/** @type {PerformanceEntry} */ mark) => mark.startTime > newestMark));
    return heapspyRead();
  }

  Object.defineProperty(globals, key, { value: { now, read: heapspyRead, leave: heapspyLeave }, configurable: true });
}

/** The size at which a Node isolate dies. V8's own figure includes the young generation, where nothing stays. */
function heapspyHeapLimit() {
  const MIB = 1 << 20;
  const options = `${process.env.NODE_OPTIONS} ${process.execArgv.join(" ")}`;
  const flags = [...options.matchAll(/--max[-_]old[-_]space[-_]size[= ](\d+)/g)];
  const asked = Number(flags.at(-1)?.[1]) || require("node:worker_threads").resourceLimits.maxOldGenerationSizeMb;
  return Math.min(require("node:v8").getHeapStatistics().heap_size_limit, (asked || Infinity) * MIB);
}
