// Runs on one thread of a Node process, which reads its own memory into a file that has no name.
// The thread runs nothing else meanwhile, so its heap stands still, except for what this code does to it.
/* exported prepare */
/* global startInterval */

/**
 * @param {object} options
 * @param {string} options.id The symbol, by its description, under which heapspy finds the reader.
 * @param {number} options.piece The bytes that are read at a time.
 */
function prepare({ id, piece }) {
  const fs = require("node:fs");
  const v8 = require("node:v8");
  const zlib = require("node:zlib");
  const IN_MEMORY = [0x01021994, 0x858458f6]; // tmpfs and ramfs
  const BIG_ALLOCATION = 1 << 20;
  const IDLE_MS = 5000;
  const WARM_UP_ROUNDS = 4000;
  const MOST_GARBAGE = 2 << 20;
  const globals = /** @type {Record<symbol, unknown>} */ (globalThis);
  const now = Date.now;

  const pageSize = readPageSize();
  const bytes = Buffer.allocUnsafeSlow(piece);
  const compressed = Buffer.allocUnsafeSlow(2 * piece);
  const deflater = /** @type {any} */ (zlib.createDeflateRaw({ level: 1 }));
  // A page's state is two words. The top bits of the second say "present" and "swapped".
  const states = new Int32Array((2 * piece) / pageSize);
  /** @type {number[]} */
  const opened = [];
  let memory = -1;
  let pagemap = -1;
  let output = -1;
  let asked = true;
  let garbage = 0;
  const gc = globalThis.gc ?? borrowCollector();

  /** @returns {NodeJS.GCFunction} The function that --expose-gc gives, with no trace of it left for the program. */
  function borrowCollector() {
    v8.setFlagsFromString("--expose-gc");
    try {
      return require("node:vm").runInNewContext("gc");
    } finally {
      v8.setFlagsFromString("--no-expose-gc");
    }
  }

  /** Left to itself, V8 would let a hundred megabytes of sent pieces pile up. A young collection takes a millisecond. */
  function collectYoung() {
    garbage = 0;
    gc({ type: "minor" });
  }

  function readPageSize() {
    const AT_PAGESZ = 6n;
    const entries = new BigUint64Array(new Uint8Array(fs.readFileSync("/proc/self/auxv")).buffer);
    return Number(entries[entries.findIndex((key, i) => i % 2 === 0 && key === AT_PAGESZ) + 1]);
  }

  /**
   * @param {string} name
   * @param {string} flags
   */
  function open(name, flags) {
    const descriptor = fs.openSync(name, flags, 0o600);
    opened.push(descriptor);
    return descriptor;
  }

  /** A file in memory would count against the limit of the process. */
  function createOnDisk() {
    for (const folder of [process.env.TMPDIR ?? "/tmp", "/var/tmp", "."]) {
      try {
        const disk = fs.statfsSync(folder);
        if (IN_MEMORY.includes(disk.type) || disk.bavail * disk.bsize < 2 * process.memoryUsage.rss()) continue;
        const descriptor = open(`${folder}/.${id}`, "wx+");
        fs.unlinkSync(`${folder}/.${id}`);
        return descriptor;
      } catch {
        // The next folder may do.
      }
    }
    throw new Error("it has no disk with space for the copy; give it a writable TMPDIR that is not a tmpfs");
  }

  /**
   * @param {number} address
   * @param {number} pages
   */
  function readStates(address, pages) {
    fs.readSync(pagemap, states, 0, 8 * pages, 8 * (address / pageSize));
  }

  /** @param {number} page Reading an untouched page would make the kernel map it. */
  function isTouched(page) {
    return states[2 * page + 1] >> 30 !== 0;
  }

  /**
   * glibc maps each large allocation by itself, behind a header. They hold Buffers, not objects.
   *
   * @param {number} start
   * @param {number} end
   */
  function skipBigAllocations(start, end) {
    const IS_MAPPED = 2;
    while (end - start >= BIG_ALLOCATION) {
      readStates(start, 1);
      if (!isTouched(0)) break;
      fs.readSync(memory, bytes, 0, 16, start);
      const size = Number(bytes.readBigUInt64LE(8)) - IS_MAPPED;
      const isHeader = bytes.readBigUInt64LE(0) === 0n && size % pageSize === 0;
      if (!isHeader || size < BIG_ALLOCATION || size > end - start) break;
      start += size;
    }
    return start;
  }

  /**
   * @param {string} maps
   * @returns {[number, number][]} The memory that no file backs.
   */
  function anonymousRanges(maps) {
    const listed = [...maps.matchAll(/^(\w+)-(\w+) r..p \w+ 00:00 0 +(?:\[(?:heap|stack|anon:.*)\])?$/gm)];
    /** @type {[number, number][]} */
    const ranges = [];
    // The kernel lists a mapping again if it grows while the list is read, so each ends where a later one starts.
    let limit = Infinity;
    for (const [, from, to] of listed.reverse()) {
      const end = Math.min(parseInt(to, 16), limit);
      limit = Math.min(parseInt(from, 16), limit);
      const start = skipBigAllocations(limit, end);
      if (start < end) ranges.push([start, end]);
    }
    return ranges.reverse();
  }

  /**
   * @param {number} address
   * @param {number} pages
   * @param {number} offset In the file, where untouched pages are holes.
   * @returns {number} How many pages were copied.
   */
  function copyPiece(address, pages, offset) {
    let copied = 0;
    readStates(address, pages);
    for (let first = 0, end = 0; first < pages; first = ++end) {
      while (end < pages && isTouched(end)) end++;
      if (end === first) continue;
      try {
        fs.readSync(memory, bytes, 0, (end - first) * pageSize, address + first * pageSize);
      } catch {
        continue; // Another thread has unmapped it.
      }
      if (fs.writeSync(output, bytes, 0, (end - first) * pageSize, offset + first * pageSize) < (end - first) * pageSize) {
        throw new Error("its disk is full");
      }
      copied += end - first;
    }
    return copied;
  }

  /**
   * Nothing here may keep an object that it makes: the copy could have the reference and lack the object.
   *
   * @param {Float64Array} pieces The address, the pages and the offset of each.
   * @param {Uint16Array} copied Takes the number of pages that were copied of each.
   * @param {number} deadline
   * @param {number} syncPages How many pages may wait for the disk, which count against a cgroup's limit.
   */
  function copyPieces(pieces, copied, deadline, syncPages) {
    let waiting = 0;
    for (let i = 0; i < copied.length; i++) {
      if (now() > deadline) return false;
      copied[i] = copyPiece(pieces[3 * i], pieces[3 * i + 1], pieces[3 * i + 2]);
      waiting += copied[i];
      if (waiting < syncPages) continue;
      fs.fdatasyncSync(output);
      waiting = 0;
    }
    return true;
  }

  /** @param {[number, number][]} ranges */
  function cut(ranges) {
    const pieces = [];
    let offset = 0;
    for (const [start, end] of ranges) {
      for (let at = start; at < end; at += piece) pieces.push(at, Math.min(piece, end - at) / pageSize, offset + at - start);
      offset += end - start;
    }
    fs.ftruncateSync(output, 0);
    fs.ftruncateSync(output, offset);
    return Float64Array.from(pieces);
  }

  /** Planning makes garbage, and a collection moves the pages. So it is repeated until they have stayed. */
  function plan() {
    const TRIES = 5;
    for (let tries = 1; ; tries++) {
      const maps = fs.readFileSync("/proc/self/maps", "latin1");
      const ranges = anonymousRanges(maps);
      const pieces = cut(ranges);
      const copied = new Uint16Array(pieces.length / 3);
      if (tries === TRIES || fs.readFileSync("/proc/self/maps", "latin1") === maps) return { maps, ranges, pieces, copied };
    }
  }

  /**
   * Each call of deflateRawSync would leave a native stream behind, which only a full collection frees.
   * So one stream is driven as Node itself does it, from and to buffers that are used again.
   *
   * @param {number} length Of the start of bytes.
   */
  function compress(length) {
    deflater.reset();
    deflater._handle.writeSync(zlib.constants.Z_FINISH, bytes, 0, length, compressed, 0, compressed.length);
    const [unused] = deflater._writeState;
    return compressed.toString("base64", 0, compressed.length - unused);
  }

  const reader = {
    /** V8 compiles a function when it is new and again when it is hot. That must be over before the copy. */
    warmUp() {
      asked = true;
      const [[start]] = anonymousRanges(fs.readFileSync("/proc/self/maps", "latin1").match(/^.*\[heap\]$/m)?.[0] ?? "").concat([[0, 0]]);
      const pieces = Float64Array.of(start, 1, 0, start, 1, 2 ** 32, 2 ** 40, 2, 0);
      for (let round = 0; round < WARM_UP_ROUNDS; round++) copyPieces(pieces, new Uint16Array(3), Infinity, round ? 2 ** 30 : 1);
    },

    /**
     * @param {number} limitMs
     * @param {number} syncBytes
     */
    copy(limitMs, syncBytes) {
      asked = true;
      const deadline = now() + limitMs;
      collectYoung(); // The next one is then far off.
      const collections = new v8.GCProfiler();
      const { maps, ranges, pieces, copied } = plan();
      let done, collected;
      collections.start();
      try {
        done = copyPieces(pieces, copied, deadline, Math.min(2 ** 30, Math.ceil(syncBytes / pageSize)));
      } finally {
        collected = collections.stop().statistics.length > 0;
      }
      return { done, collected, descriptor: output, pageSize, maps, ranges, copied: [...copied] };
    },

    /**
     * @param {string} name
     * @returns {number} A descriptor for read.
     */
    open: (name) => open(name, "r"),

    /**
     * @param {number} descriptor
     * @param {number} offset
     * @param {number} length At most a piece.
     */
    read(descriptor, offset, length) {
      asked = true;
      if (garbage > MOST_GARBAGE) collectYoung();
      const text = compress(fs.readSync(descriptor, bytes, 0, length, offset));
      garbage += text.length;
      return text;
    },

    close() {
      delete globals[Symbol.for(id)];
      // Destroying the deflater causes a tick, so that is left to the watchdog.
      asked = false;
      for (const descriptor of opened.splice(0)) fs.closeSync(descriptor);
    },
  };

  // If heapspy is killed, the file's space must come back.
  function closeIfIdle() {
    if (asked) return void (asked = false);
    stopWatchdog();
    deflater.destroy();
    reader.close();
  }
  const stopWatchdog = startInterval(require("node:timers"), closeIfIdle, IDLE_MS);
  Object.defineProperty(globals, Symbol.for(id), { value: reader, configurable: true });
  memory = open("/proc/self/mem", "r");
  pagemap = open("/proc/self/pagemap", "r");
  output = createOnDisk();
}
