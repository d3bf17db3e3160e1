// heapspy's agent in one realm: a Node thread, a document or a worker. It follows the Wasm memories
// there and tells heapspy of them. The files of this folder run as one script, which ends by calling startAgent.
/* exported startAgent */
/* global HeapspyLink, HeapspySampler, HeapspyStacks, NodeBuffer, PAGE_BYTES, STACK_DEPTH, callSites, fingerprint, hookWebAssembly,
   inferLayout, listenOnProcess, maximumOf, nativeWasm, stackPeak, startInterval, timers, toBase64, walkHeap */

/**
 * @typedef {object} WasmConfig
 * @property {string} key The one global that the agent takes.
 * @property {number} interval Mean bytes between samples, or 0 to rewrite nothing.
 * @property {boolean} adapts Whether the interval follows the program's pace.
 * @property {boolean} live
 * @property {number} seed
 * @property {boolean} inspects Whether heapspy wants each module's bytes, to read its layout.
 * @property {string[]} counters
 *
 * @typedef {object} WasmHeap What is known of one memory. It does not keep the memory alive.
 * @property {number} number
 * @property {WeakRef<WebAssembly.Memory>} memory
 * @property {boolean} owned Unset for a shared memory that another thread made.
 * @property {number} size
 * @property {number} [maximum] 0 if none is declared, and missing if that is unknown.
 * @property {string} module
 * @property {string[]} [exports] These stand for a module whose bytes the agent has not seen.
 * @property {Map<string, WasmSite>} sites
 * @property {WasmHeapRoot} [root]
 *
 * @typedef {{walk?: boolean, settle?: boolean, layouts?: Record<number, WasmLayout>}} WasmPoll
 */

/** A module that imports the hook and exports it again, because a table takes only Wasm functions. */
const trampoline = [0, 97, 115, 109, 1, 0, 0, 0, 1, 7, 1, 96, 3, 127, 127, 127, 0, 2, 7, 1, 1, 97, 1, 98, 0, 0, 7, 5, 1, 1, 99, 0, 0];

/** The first argument of a rewritten module's hook, as in wrappers.go. The remaining event is a growth. */
const ALLOCATED = 0;
const FREED = 1;
const DISPOSED = 2;
/** How far up the stack the script that compiles a module is looked for. */
const LOADER_DEPTH = 8;
/** A task that runs long sends its samples this often. */
const FLUSH_MS = 250;
/** The agent stops once heapspy has been silent for this many ticks. */
const TICK_MS = 1000;
const LONGEST_SILENCE = 30;

/** @param {WebAssembly.Module | undefined} module @param {any} imports @returns {any[]} */
function importedMemories(module, imports) {
  if (!module) return [];
  const wanted = nativeWasm.imports(module).filter(({ kind }) => kind === "memory");
  return wanted.map((memory) => imports[memory.module][memory.name]);
}

/** What heapspy wrote into a module that it rewrote. It travels with the module to other threads. @param {WebAssembly.Module} module */
function noteIn(module) {
  const [section] = nativeWasm.customSections(module, "heapspy");
  return section && JSON.parse(String.fromCharCode(...new Uint8Array(section)));
}

/** A page that fetched a module's bytes itself has their address in its resource timings. @param {Uint8Array} bytes */
function addressOf(bytes) {
  if (NodeBuffer) return undefined;
  const fetched = /** @type {PerformanceResourceTiming[]} */ (performance.getEntriesByType("resource"));
  return fetched.findLast((entry) => entry.decodedBodySize === bytes.length)?.name;
}

/** What lives as long as a memory does. leaks knows the agent's objects by their classes' names. */
class HeapspyAttachments {
  /** @param {WasmHeap} heap */
  constructor(heap) {
    this.heap = heap;
    /** @type {HeapspySampler[]} */
    this.samplers = [];
    /** @type {Map<string, any>} */
    this.counters = new Map();
  }
}

/** @implements {WasmObserver} */
class HeapspyAgent {
  /** @param {WasmConfig} config */
  constructor(config) {
    this.config = config;
    this.rewrites = config.interval > 0;
    this.link = new HeapspyLink(config.key);
    this.stacks = new HeapspyStacks();
    /** @type {WeakMap<WebAssembly.Module, string>} */
    this.moduleIds = new WeakMap();
    /** @type {Set<string>} the modules whose bytes heapspy has */
    this.sent = new Set();
    /** @type {Set<WasmHeap>} */
    this.heaps = new Set();
    /** @type {Set<WasmHeap>} those that heapspy has yet to hear of */
    this.changedHeaps = new Set();
    /** @type {WeakMap<WebAssembly.Memory, HeapspyAttachments>} */
    this.attached = new WeakMap();
    /** @type {object[]} */
    this.growths = [];
    this.heapCount = 0;
    this.flushedAt = 0;
    this.flushQueued = false;
    this.flushing = false;
    this.hidesExports = false;
    this.stopped = false;
    /** @type {(() => void) | undefined} */
    this.stopWatchdog = undefined;
    /** @type {WebAssembly.Module | undefined} */
    this.trampoline = undefined;
    this.atEnd = () => void this.poll({ settle: true });
    this.unhook = hookWebAssembly(this);
  }

  loader() {
    if (this.stopped) return undefined;
    const url = callSites(LOADER_DEPTH).map((site) => site.getScriptNameOrSourceURL()).find(Boolean) ?? "";
    // Node's HTTP parser, and its like, are not the program's.
    return url.startsWith("node:internal/deps/") ? undefined : url;
  }

  /** @param {Uint8Array} bytes @param {string} loader @param {string} url @returns {WasmLoad} */
  loading(bytes, loader, url) {
    this.startWatchdog();
    const id = fingerprint(bytes);
    const describe = () => {
      const known = { id, loader, url, size: bytes.length };
      if (this.sent.has(id)) return known;
      return { ...known, url: url || addressOf(bytes), bytes: this.config.inspects ? toBase64(bytes) : undefined };
    };
    /** @param {string} why */
    const leaveUntouched = (why) => void this.link.post({ module: describe(), untouched: why });
    /** @param {Uint8Array | Error} answer @param {unknown} options */
    const accept = (answer, options) => {
      if (!(answer instanceof Uint8Array)) return leaveUntouched(answer.message);
      this.sent.add(id);
      if (answer.length === 0) return undefined;
      if (!nativeWasm.validate(answer, options)) return leaveUntouched("V8 refused the rewritten module");
      this.hidesExports = true;
      return answer;
    };
    // A module that is not valid gets V8's own error, about its own bytes.
    return {
      rewritten: async (options) => {
        if (!nativeWasm.validate(bytes, options)) return undefined;
        return accept(await this.link.rewrite(describe()), options);
      },
      rewrittenNow: (options) => {
        if (!nativeWasm.validate(bytes, options)) return undefined;
        return accept(this.link.rewriteNow(describe()), options);
      },
      compiled: (module) => {
        this.moduleIds.set(module, id);
        if (!this.sent.has(id) && !this.rewrites) this.link.post({ module: describe() });
        this.sent.add(id);
      },
    };
  }

  /** @param {WebAssembly.Instance} instance @param {WebAssembly.Module | undefined} module @param {any} imports */
  instantiated(instance, module, imports) {
    const compiledId = module && this.moduleIds.get(module);
    if (this.loader() === undefined && !compiledId) return;
    const exports = nativeWasm.exportsOf.call(instance);
    const imported = importedMemories(module, imports);
    const values = new Set([...imported, exports["heapspy:memory"], ...Object.values(exports)]);
    const memories = [...values].filter((value) => value instanceof nativeWasm.Memory);
    if (memories.length === 0 || this.stopped) return;
    const [first] = memories.map((memory) => this.follow(memory, !imported.includes(memory)));
    const note = module && exports["heapspy:hook"] ? noteIn(module) : undefined;
    if (!first.heap.module && !first.heap.exports) {
      first.heap.module = note?.id ?? compiledId ?? "";
      if (!first.heap.module) first.heap.exports = Object.keys(exports);
    }
    for (const name of this.config.counters) if (name in exports) first.counters.set(name, exports[name]);
    if (note?.key === this.config.key) this.sample(exports, note, first);
  }

  /** @param {any} exports @param {{id: string, headers: boolean}} note @param {HeapspyAttachments} attachments */
  sample(exports, note, { heap, samplers }) {
    this.hidesExports = true;
    const { interval, adapts, live, seed } = this.config;
    const options = { heap: heap.number, sites: heap.sites, stacks: this.stacks, interval, adapts, live, seed };
    const sampler = new HeapspySampler(exports, note, options);
    /** @param {number} event @param {number} first @param {number} second */
    const hook = (event, first, second) => {
      try {
        if (this.stopped) return sampler.stop();
        if (event === ALLOCATED) sampler.allocated(first >>> 0, second >>> 0);
        else if (event === FREED) sampler.freed(first >>> 0);
        else if (event === DISPOSED) sampler.disposed(first >>> 0, second >>> 0);
        else this.grew(sampler.memory, first * PAGE_BYTES, note.id);
        this.flushSoon();
      } catch {
        // Such as a full stack. The program's malloc must not fail for it.
      }
    };
    this.trampoline ??= new nativeWasm.Module(new Uint8Array(trampoline));
    const hookInWasm = nativeWasm.exportsOf.call(new nativeWasm.Instance(this.trampoline, { a: { b: hook } })).c;
    exports["heapspy:hook"].set(0, hookInWasm);
    samplers.push(sampler);
  }

  /** @param {WebAssembly.Memory} memory */
  created(memory) {
    if (this.loader() !== undefined) this.follow(memory, true);
  }

  /** Takes over what existed before the agent came. @param {any[]} memories @param {any[]} instances @param {boolean} ownsShared */
  adopt(memories, instances, ownsShared) {
    /** @param {any[]} found @param {(object: any) => void} take */
    const each = (found, take) => {
      for (const object of found) {
        try {
          take(object);
        } catch {
          // It only inherits from the prototype.
        }
      }
    };
    const ofNode = new Set();
    each(instances, ({ exports }) => {
      if (exports.llhttp_alloc || exports.parseCJS) ofNode.add(exports.memory);
    });
    each(memories, (memory) => {
      if (!ofNode.has(memory)) this.follow(memory, ownsShared);
    });
    each(instances, (instance) => {
      if (!ofNode.has(instance.exports.memory)) this.instantiated(instance, undefined, undefined);
    });
    this.flush();
  }

  /** @param {WebAssembly.Memory} memory @param {boolean} madeHere */
  follow(memory, madeHere) {
    let attachments = this.attached.get(memory);
    if (!attachments) {
      const { buffer } = memory;
      const owned = madeHere || buffer instanceof ArrayBuffer;
      const heap = {
        number: this.heapCount++,
        memory: new WeakRef(memory),
        owned,
        size: buffer.byteLength,
        maximum: maximumOf(memory),
        module: "",
        sites: new Map(),
      };
      attachments = new HeapspyAttachments(heap);
      this.heaps.add(heap);
      this.attached.set(memory, attachments);
    }
    this.startWatchdog();
    this.changedHeaps.add(attachments.heap);
    this.flushSoon();
    return attachments;
  }

  /** @param {WebAssembly.Memory} memory @param {number} before @param {string} [module] the one whose code grew it */
  grew(memory, before, module) {
    if (this.stopped) return;
    // Growth gives away a memory that is older than the agent.
    if (!this.attached.has(memory) && this.loader() !== undefined) this.follow(memory, false).heap.size = before;
    const heap = this.attached.get(memory)?.heap;
    if (!heap?.owned) return;
    this.noteSize(heap, before);
    this.noteSize(heap, memory.buffer.byteLength, () => ({ stack: this.stacks.capture(), module: module ?? heap.module }));
    this.flushSoon();
  }

  /** @param {WasmHeap} heap @param {number} size @param {() => object} [cause] */
  noteSize(heap, size, cause) {
    if (size <= heap.size) return;
    if (heap.owned) this.growths.push({ heap: heap.number, from: heap.size, to: size, time: timers.now(), ...cause?.() });
    heap.size = size;
  }

  /** Sends at the end of the running task, so that little is lost however the target ends. */
  flushSoon() {
    if (this.stacks.changed.size > 0 && timers.now() - this.flushedAt > FLUSH_MS) this.flush();
    if (this.flushQueued) return;
    this.flushQueued = true;
    timers.queueMicrotask(() => {
      this.flushQueued = false;
      this.flush();
    });
  }

  /** @param {object} [extra] */
  flush(extra) {
    const changes = this.changedHeaps.size + this.growths.length + this.stacks.changed.size;
    if (this.stopped || (!extra && changes === 0)) return;
    const heaps = extra ? undefined : [...this.changedHeaps].map((heap) => this.describe(heap));
    this.flushing = true;
    try {
      this.changedHeaps.clear();
      this.link.post({ heaps, growths: this.growths.splice(0), ...this.stacks.drain(), ...extra });
      this.flushedAt = timers.now();
    } finally {
      this.flushing = false;
    }
  }

  /** @param {WasmHeap} heap */
  describe({ number, owned, size, maximum, module, exports }) {
    return { number, owned, size, maximum, module, exports };
  }

  /**
   * heapspy calls this twice a second, and for each reading. Node's inspector can interrupt anything
   * to do so, even the allocator or the agent.
   * @param {WasmPoll} options
   * @returns {string} the realm, or nothing if heapspy should ask again
   */
  poll(options) {
    this.link.heard++;
    if (this.flushing) return "";
    const inWasm = options.settle && callSites(STACK_DEPTH).some((site) => String(site).includes("wasm-function["));
    const heaps = [];
    for (const heap of this.heaps) {
      const memory = heap.memory.deref();
      if (memory) heaps.push(this.read(heap, memory, options, Boolean(options.settle && !inWasm)));
      else this.forget(heap);
    }
    this.flush({ heaps, complete: true });
    return this.link.realm;
  }

  /** @param {WasmHeap} heap @param {WebAssembly.Memory} memory @param {WasmPoll} options @param {boolean} atRest */
  read(heap, memory, { walk, layouts }, atRest) {
    const { buffer } = memory;
    const { samplers, counters } = /** @type {HeapspyAttachments} */ (this.attached.get(memory));
    const layout = layouts?.[heap.number];
    this.noteSize(heap, buffer.byteLength);
    /** @type {Record<string, any>} */
    const reading = { ...this.describe(heap), shared: !(buffer instanceof ArrayBuffer) };
    if (walk && heap.owned) {
      reading.triedWalk = true;
      reading.walk = walkHeap(buffer, layout, heap);
      reading.midChange = !reading.walk && heap.root !== undefined;
      const known = layout ?? (reading.walk && heap.root && inferLayout(buffer, reading.walk.start, heap.root));
      if (known?.stackTop) reading.stackPeak = stackPeak(buffer, known);
    }
    if (!atRest) return reading;
    for (const sampler of samplers) {
      sampler.reconcile();
      sampler.refine();
      // An exception that left the allocator has left it marked as running.
      reading.missed ||= sampler.busy.value !== 0;
      sampler.busy.value = 0;
    }
    reading.counters = {};
    for (const [name, counter] of counters) {
      try {
        reading.counters[name] = Number(typeof counter === "function" ? counter() : counter.value);
      } catch {
        reading.counters[name] = null;
      }
    }
    return reading;
  }

  /** A memory that was collected took its blocks with it. @param {WasmHeap} heap */
  forget(heap) {
    this.heaps.delete(heap);
    for (const site of heap.sites.values()) {
      Object.assign(site, { liveSamples: 0, liveBytes: 0, liveVariance: 0 });
      this.stacks.changed.add(site);
    }
  }

  /** Starts what only a realm with Wasm needs: a last report when it ends, and stopping if heapspy is gone. */
  startWatchdog() {
    if (this.stopWatchdog || this.stopped) return;
    const host = /** @type {any} */ (globalThis);
    if (NodeBuffer) listenOnProcess("addListener", "exit", this.atEnd);
    else host.addEventListener?.("pagehide", this.atEnd);
    let { heard } = this.link;
    let silentTicks = 0;
    // Ticks, not the clock: a target that is busy or suspended cannot hear heapspy.
    const tick = () => {
      silentTicks = heard === this.link.heard ? silentTicks + 1 : 0;
      heard = this.link.heard;
      if (silentTicks >= LONGEST_SILENCE) this.stop();
      else if (silentTicks > 1) this.link.post({});
    };
    this.stopWatchdog = startInterval(timers, tick, TICK_MS);
  }

  stop() {
    if (this.stopped) return;
    this.stopped = true;
    const host = /** @type {any} */ (globalThis);
    host.process?.off?.("exit", this.atEnd);
    host.removeEventListener?.("pagehide", this.atEnd);
    this.stopWatchdog?.();
    for (const question of this.link.waiting.keys()) this.link.answer(question, "");
    for (const heap of this.heaps) {
      const memory = heap.memory.deref();
      if (memory) for (const sampler of this.attached.get(memory)?.samplers ?? []) sampler.stop();
    }
    this.heaps.clear();
    this.link.outbox = [];
    this.attached = new WeakMap();
    // A rewritten module outlives heapspy, and must go on showing only its own exports.
    if (!this.hidesExports) this.unhook();
    delete host[this.config.key];
  }
}

/**
 * The agent's global reads as the agent, and takes the binding when the inspector assigns it.
 * @param {WasmConfig} config
 */
function startAgent(config) {
  const binding = /** @type {any} */ (globalThis)[config.key];
  if (typeof binding === "object") return;
  const agent = new HeapspyAgent(config);
  Object.defineProperty(globalThis, config.key, {
    configurable: true,
    enumerable: false,
    get: () => agent,
    set(given) {
      // V8 drops the calls of a process's first binding until this assignment has returned.
      timers.queueMicrotask(() => agent.link.connect(given));
    },
  });
  if (binding) agent.link.connect(binding);
}
