// Takes the samples that a rewritten module hands out, and keeps their totals by stack.
/* exported HeapspyStacks, HeapspySampler, STACK_DEPTH, callSites */
/* global timers */

/**
 * @typedef {object} WasmSite The totals of one stack in one instance.
 * @property {number} id
 * @property {number} heap
 * @property {string} module
 * @property {number[] | undefined} stack It is sent once.
 * @property {number} samples
 * @property {number} bytes
 * @property {number} liveSamples
 * @property {number} liveBytes
 * @property {number} liveVariance
 *
 * @typedef {object} WasmSample A block that was sampled and is not freed yet.
 * @property {WasmSite} site
 * @property {number} size
 * @property {number} chance How likely it was to be sampled.
 * @property {number} chunk Its size by its header, or 0 if it has none.
 */

/** The most frames that a stack has. samples.go knows the same number. */
const STACK_DEPTH = 200;
/** What a chunk has besides its block, at least and at most, and the smallest chunk. */
const CHUNK_HEADER = 8;
const MOST_PADDING = 64;
const SMALLEST_CHUNK = 16;

const NativeError = /** @type {any} */ (Error);

/**
 * V8's frames of the running code, innermost first, without the agent's own.
 * @param {number} depth
 * @returns {any[]}
 */
function callSites(depth) {
  const { prepareStackTrace, stackTraceLimit } = NativeError;
  try {
    NativeError.prepareStackTrace = (/** @type {unknown} */ _, /** @type {unknown} */ sites) => sites;
    NativeError.stackTraceLimit = depth;
    const sites = new NativeError().stack;
    if (!Array.isArray(sites)) return [];
    return sites.filter((site) => !site.isAsync() && !site.getScriptNameOrSourceURL()?.startsWith("heapspy:"));
  } catch {
    return []; // Error is frozen.
  } finally {
    Reflect.set(NativeError, "stackTraceLimit", stackTraceLimit);
    if (prepareStackTrace) Reflect.set(NativeError, "prepareStackTrace", prepareStackTrace);
    else Reflect.deleteProperty(NativeError, "prepareStackTrace");
  }
}

/** Numbers frames and sites, and remembers which of them heapspy has yet to hear of. */
class HeapspyStacks {
  constructor() {
    /** @type {Map<string, Map<number, number>>} by script, then by position */
    this.places = new Map();
    /** @type {Map<string, number>} */
    this.frames = new Map();
    /** @type {object[]} */
    this.newFrames = [];
    /** @type {Set<WasmSite>} */
    this.changed = new Set();
    this.siteCount = 0;
  }

  capture() {
    return callSites(STACK_DEPTH).map((site) => {
      const url = site.getScriptNameOrSourceURL();
      if (!url) return this.frame(site, "");
      let positions = this.places.get(url);
      if (!positions) {
        positions = new Map();
        this.places.set(url, positions);
      }
      let id = positions.get(site.getPosition());
      if (id === undefined) {
        id = this.frame(site, url);
        positions.set(site.getPosition(), id);
      }
      return id;
    });
  }

  /** @param {any} site @param {string} url */
  frame(site, url) {
    const name = site.getFunctionName() ?? "";
    const wasm = /wasm-function\[(\d+)\]:0x[0-9a-f]+\)?$/.exec(String(site));
    const frame = wasm
      ? { url, name, wasm: true, index: Number(wasm[1]) }
      : { url, name, line: (site.getEnclosingLineNumber() ?? 0) - 1, column: (site.getEnclosingColumnNumber() ?? 0) - 1 };
    const key = JSON.stringify(frame);
    let id = this.frames.get(key);
    if (id === undefined) {
      id = this.frames.size;
      this.frames.set(key, id);
      this.newFrames.push(frame);
    }
    return id;
  }

  /** Returns what is new since the last call. */
  drain() {
    const news = { frames: this.newFrames, sites: Array.from(this.changed, (site) => ({ ...site })) };
    for (const site of this.changed) site.stack = undefined;
    this.newFrames = [];
    this.changed.clear();
    return news;
  }
}

/**
 * An interval that adapts doubles after a burst of samples within a period, and halves when few came.
 * Its floor doubles with each further lot of live samples, which cost memory and slow free down.
 */
const pace = { finest: 256, first: 4096, periodMs: 500, burst: 500, few: 100, lot: 4096, leastPeriods: 0.2 };

/**
 * @typedef {object} WasmSampling What a sampler needs of the agent: its memory's number and sites, and how to sample.
 * @property {number} heap
 * @property {Map<string, WasmSite>} sites
 * @property {HeapspyStacks} stacks
 * @property {number} interval
 * @property {boolean} adapts
 * @property {boolean} live
 * @property {number} seed
 */

/** The sampler of one instance. Only that instance and its memory hold it, so it keeps neither alive. */
class HeapspySampler {
  /**
   * @param {any} exports the instance's, with those that the rewriter added
   * @param {{id: string, headers: boolean}} module
   * @param {WasmSampling} options
   */
  constructor(exports, module, options) {
    /** @type {WebAssembly.Table} */
    this.marks = exports["heapspy:marks"];
    /** @type {WebAssembly.Global} */
    this.countdown = exports["heapspy:countdown"];
    /** @type {WebAssembly.Global} */
    this.busy = exports["heapspy:busy"];
    /** @type {WebAssembly.Memory} */
    this.memory = exports["heapspy:memory"];
    this.module = module;
    this.options = options;
    /** @type {Map<number, WasmSample>} */
    this.samples = new Map();
    /** How many samples hash to each slot of the marks. */
    this.marked = new Uint32Array(options.live ? this.marks.length : 0);
    this.words = new Uint32Array(0);
    // Math.random is the program's, which may have seeded it.
    this.seed = options.seed ^ timers.now() ^ Math.imul(options.heap, 0x85ebca6b);
    this.interval = options.adapts ? pace.first : options.interval;
    this.periodStart = timers.now();
    this.inPeriod = 0;
    this.arm();
  }

  /** Each sample carries its own chance, so the estimates stay unbiased. @param {number} factor */
  adapt(factor) {
    this.interval = Math.max(this.interval * factor, pace.finest * 2 ** (this.samples.size / pace.lot));
    this.periodStart = timers.now();
    this.inPeriod = 0;
    this.arm();
  }

  refine() {
    const periods = (timers.now() - this.periodStart) / pace.periodMs;
    if (!this.options.adapts || periods < pace.leastPeriods) return;
    if (this.inPeriod < pace.few * periods) this.adapt(0.5);
    else if (this.inPeriod > pace.burst * periods) this.adapt(2);
    else this.adapt(1);
  }

  /** Draws the bytes until the next sample from an exponential distribution. The generator is SplitMix32. */
  arm() {
    this.seed = (this.seed + 0x9e3779b9) | 0;
    let mixed = Math.imul(this.seed ^ (this.seed >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    const uniform = (((mixed ^ (mixed >>> 15)) >>> 0) + 1) / 2 ** 32;
    this.countdown.value = this.interval === 1 ? -1 : -Math.log(uniform) * this.interval;
  }

  stop() {
    this.countdown.value = Infinity;
    for (const block of this.samples.keys()) this.marks.set(HeapspySampler.slot(block), null);
    this.samples.clear();
  }

  /** The same hash as in the wrapper of free. @param {number} block */
  static slot(block) {
    return Math.imul(block, 0x9e3779b1) >>> 18;
  }

  /** @param {number} block */
  chunkSize(block) {
    if (!this.module.headers) return 0;
    if (block >= this.words.byteLength) this.words = new Uint32Array(this.memory.buffer);
    return (this.words[(block >>> 2) - 1] & ~3) >>> 0;
  }

  /** @param {number} block @param {number} size */
  allocated(block, size) {
    const { interval } = this;
    const { adapts, live, stacks, sites, heap } = this.options;
    this.inPeriod++;
    if (adapts && this.inPeriod > pace.burst) this.adapt(timers.now() - this.periodStart < pace.periodMs ? 2 : 1);
    else this.arm();
    const stack = stacks.capture();
    const key = stack.join();
    let site = sites.get(key);
    if (!site) {
      const id = stacks.siteCount++;
      site = { id, heap, module: this.module.id, stack, samples: 0, bytes: 0, liveSamples: 0, liveBytes: 0, liveVariance: 0 };
      sites.set(key, site);
    }
    const chance = interval === 1 ? 1 : -Math.expm1(-size / interval);
    site.samples++;
    site.bytes += size / chance;
    stacks.changed.add(site);
    if (!live) return;
    const chunk = this.chunkSize(block);
    const isPlausible = chunk >= size && chunk <= size + MOST_PADDING;
    this.keep(block, { site, size, chance, chunk: isPlausible ? chunk : 0 });
  }

  /** @param {number} block @param {WasmSample} sample */
  keep(block, sample) {
    this.freed(block);
    this.samples.set(block, sample);
    const slot = HeapspySampler.slot(block);
    this.marked[slot]++;
    if (this.marked[slot] === 1) this.marks.set(slot, true);
    this.count(sample, 1);
  }

  /** @param {number} block */
  freed(block) {
    const sample = this.samples.get(block);
    if (!sample) return undefined;
    this.samples.delete(block);
    const slot = HeapspySampler.slot(block);
    this.marked[slot]--;
    if (this.marked[slot] === 0) this.marks.set(slot, null);
    this.count(sample, -1);
    return sample;
  }

  /**
   * An inlined memalign gives back the front of a block, and the rest lives on.
   * @param {number} block @param {number} size
   */
  disposed(block, size) {
    const sample = this.freed(block);
    const rest = sample?.chunk ? this.chunkSize(block + size) : 0;
    if (sample && size + rest === sample.chunk) this.keep(block + size, { ...sample, size: rest - CHUNK_HEADER, chunk: rest });
  }

  /** @param {WasmSample} sample @param {1 | -1} sign */
  count({ site, size, chance }, sign) {
    site.liveSamples += sign;
    site.liveBytes += (sign * size) / chance;
    site.liveVariance += sign * (size / chance) ** 2 * (1 - chance);
    // Rounding would leave a little over.
    if (site.liveSamples === 0) Object.assign(site, { liveBytes: 0, liveVariance: 0 });
    this.options.stacks.changed.add(site);
  }

  /** Follows the blocks that an inlined realloc has resized in place, which no wrapper sees. */
  reconcile() {
    for (const [block, sample] of this.samples) {
      const chunk = sample.chunk && this.chunkSize(block);
      if (chunk === sample.chunk || chunk < SMALLEST_CHUNK || block + chunk > this.words.byteLength) continue;
      this.count(sample, -1);
      sample.size = chunk - CHUNK_HEADER;
      sample.chunk = chunk;
      this.count(sample, 1);
    }
  }
}
