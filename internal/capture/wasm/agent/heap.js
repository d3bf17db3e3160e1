// Reads an allocator's heap out of linear memory. It only reads, and believes no pointer unchecked.
/* exported inferLayout, walkHeap, stackPeak */

/**
 * @typedef {object} WasmLayout What the module says about its memory.
 * @property {number} stackTop
 * @property {number} stackSize
 * @property {boolean} stackExact
 * @property {number} dataStart
 * @property {number} dataEnd
 *
 * @typedef {object} WasmHeapRoot Where an allocator keeps its list of segments, once found.
 * @property {"dlmalloc" | "emmalloc"} allocator
 * @property {number} word
 */

/** Adds up the blocks of one walk, and how full each cell of the memory's map is. */
class HeapspyTally {
  /** @param {number} memorySize */
  constructor(memorySize) {
    const mostCells = 256;
    const smallestCell = 256;
    this.cellSize = Math.max(smallestCell, 2 ** Math.ceil(Math.log2(memorySize / mostCells)));
    this.freeInCell = new Float64Array(Math.ceil(memorySize / this.cellSize));
    this.heapInCell = new Float64Array(this.freeInCell.length);
    this.start = Infinity;
    this.size = 0;
    this.free = 0;
    this.largestFree = 0;
    this.blocks = 0;
  }

  /** @param {Float64Array} cells @param {number} from @param {number} to */
  spread(cells, from, to) {
    for (let cell = Math.floor(from / this.cellSize); from < to; cell++) {
      const next = Math.min(to, (cell + 1) * this.cellSize);
      cells[cell] += next - from;
      from = next;
    }
  }

  /** @param {number} start @param {number} size */
  addSegment(start, size) {
    this.start = Math.min(this.start, start);
    this.size += size;
    this.spread(this.heapInCell, start, start + size);
  }

  /** @param {number} start @param {number} size */
  addFree(start, size) {
    this.free += size;
    this.largestFree = Math.max(this.largestFree, size);
    this.spread(this.freeInCell, start, start + size);
  }

  /** @param {WasmHeapRoot} root */
  result(root) {
    // A cell is the percentage that is in use, rounded up so that one small block shows, or -1 outside the heap.
    const cells = Array.from(this.heapInCell, (bytes, i) => {
      const inUse = bytes - this.freeInCell[i];
      return bytes ? Math.ceil((100 * inUse) / this.cellSize) : -1;
    });
    const { start, free, largestFree, blocks, cellSize } = this;
    return { allocator: root.allocator, start, inUse: this.size - free, free, largestFree, blocks, cellSize, cells };
  }
}

/** An allocator has a few segments at most for each time that the memory grew. */
const maxSegments = 65536;

/** @param {number} value */
const isWordAligned = (value) => (value & 3) === 0;

/**
 * dlmalloc ends its newest segment with a foot, whose head holds its own size: 40 bytes where blocks
 * are aligned to 8, and 56 where to 16. Returns that size, or 0 if this is no such segment.
 * @param {Uint32Array} words @param {number} record the word at which a segment's base and size stand
 */
function dlmallocFoot(words, record) {
  const base = words[record];
  const size = words[record + 1];
  const smallestSegment = 64;
  const liesAboveRecord = base > record * 4 && base + size <= words.byteLength;
  if (!liesAboveRecord || size < smallestSegment || !isWordAligned(base | size)) return 0;
  const end = base + size;
  // A chunk's head is its second word.
  if (words[(end - 40) / 4 + 1] === 40) return 40;
  return words[(end - 56) / 4 + 1] === 56 ? 56 : 0;
}

/**
 * Counts as mallinfo does. It gives up unless every chunk agrees with the next about being in use.
 * @param {Uint32Array} words @param {number} first @param {HeapspyTally} tally
 */
function walkDlmalloc(words, first, tally) {
  const foot = dlmallocFoot(words, first);
  if (!foot) return false;
  const alignment = foot === 40 ? 8 : 16;
  const fencepost = 7;
  for (let record = first, n = 1; record; record = words[record + 2] >>> 2, n++) {
    const base = words[record];
    const end = base + words[record + 1];
    if (!(end <= words.byteLength) || n > maxSegments) return false;
    const last = record === first ? end - foot : end;
    let chunk = base + (-(base + 8) & (alignment - 1));
    let previousInUse = 1;
    while (chunk < last) {
      // The head has the chunk's size, and in its two lowest bits whether the chunk before and this one are in use.
      const head = words[(chunk >>> 2) + 1];
      if (head === fencepost) break;
      const size = (head & ~7) >>> 0;
      if (size === 0 || chunk + size > last || (head & 1) !== previousInUse) return false;
      previousInUse = (head >> 1) & 1;
      if (previousInUse) tally.blocks++;
      else tally.addFree(chunk, size);
      chunk += size;
    }
    // The newest segment ends in a free chunk, and an older one in a fencepost.
    const endsWell = record === first ? chunk === last && !previousInUse : chunk < last;
    if (!endsWell) return false;
    if (record === first) tally.addFree(last, foot);
    tally.addSegment(base, end - base);
  }
  return true;
}

/** A region of emmalloc's has its size in its first and its last word, where a free one has 1 more. */
const smallestRegion = 16;
/** @param {number} size */
const isRegionSize = (size) => size >= smallestRegion && isWordAligned(size);

/**
 * emmalloc starts and ends a segment with a region of 16 bytes. The first holds the next segment and the
 * end, and takes the padding if the block after it is aligned.
 * @param {Uint32Array} words @param {number} start
 */
function isEmmallocSegment(words, start) {
  const size = words[start >>> 2];
  if (!isWordAligned(start) || start + 3 * smallestRegion > words.byteLength) return false;
  if (!isRegionSize(size) || words[(start + size) / 4 - 1] !== size) return false;
  const end = words[start / 4 + 2];
  if (end <= start || !isWordAligned(end)) return false;
  return words[end / 4 - 1] === smallestRegion && words[(end - smallestRegion) / 4] === smallestRegion;
}

/**
 * Counts as emmalloc's mallinfo does, to which the two size words of a free region are in use.
 * @param {Uint32Array} words @param {number} list @param {HeapspyTally} tally
 */
function walkEmmalloc(words, list, tally) {
  for (let start = words[list], n = 1; start || n === 1; start = words[start / 4 + 1], n++) {
    if (!isEmmallocSegment(words, start) || n > maxSegments) return false;
    const end = words[start / 4 + 2];
    for (let region = start; region < end; ) {
      const size = words[region >>> 2];
      if (!isRegionSize(size) || region + size > end) return false;
      const ceiling = words[((region + size) >>> 2) - 1];
      if (ceiling === size + 1) tally.addFree(region + 4, size - 8);
      else if (ceiling === size) tally.blocks++;
      else return false;
      region += size;
    }
    tally.addSegment(start, end - start);
  }
  return true;
}

/** @param {Uint32Array} words @param {number} word @returns {WasmHeapRoot["allocator"] | undefined} */
function allocatorRootedAt(words, word) {
  if (dlmallocFoot(words, word)) return "dlmalloc";
  return isEmmallocSegment(words, words[word]) ? "emmalloc" : undefined;
}

/**
 * Walks the heap, or returns nothing if there is none that it knows, or one in mid-change. The
 * allocator's own state is looked for among the static data, so no name and no export is needed.
 * @param {ArrayBufferLike} buffer @param {WasmLayout | undefined} layout @param {{root?: WasmHeapRoot}} known
 */
function walkHeap(buffer, layout, known) {
  const words = new Uint32Array(buffer);
  /** @param {WasmHeapRoot} root */
  const walk = (root) => {
    const tally = new HeapspyTally(words.byteLength);
    const walker = root.allocator === "dlmalloc" ? walkDlmalloc : walkEmmalloc;
    if (!walker(words, root.word, tally)) return undefined;
    known.root = root;
    return tally.result(root);
  };
  if (known.root) return walk(known.root);
  // Zeroed variables follow the data, and the module does not say how many there are.
  const mostZeroed = 16 << 20;
  const mostTries = 16;
  const end = Math.min(words.length - 4, ((layout?.dataEnd ?? 0) + mostZeroed) / 4);
  for (let word = (layout?.dataStart ?? 0) >>> 2, tries = 0; word < end && tries < mostTries; word++) {
    if (words[word] <= word * 4) continue;
    const allocator = allocatorRootedAt(words, word);
    if (!allocator) continue;
    const heap = walk({ allocator, word });
    if (heap) return heap;
    tries++;
  }
  return undefined;
}

/**
 * Finds the stack of a module whose bytes were never seen. The linker puts static data at 1 KiB and
 * the stack between that and the heap, unless it puts the stack first, and then 1 KiB is its far end.
 * @param {ArrayBufferLike} buffer @param {number} heapStart @param {WasmHeapRoot} root
 * @returns {WasmLayout | undefined}
 */
function inferLayout(buffer, heapStart, root) {
  if (!new Uint32Array(buffer, 1024, 64).some(Boolean)) return undefined;
  const dataEnd = root.word * 4 + 1024;
  return { stackTop: heapStart, stackSize: heapStart - dataEnd, stackExact: false, dataStart: 1024, dataEnd };
}

/**
 * The depth of the lowest word of the stack that was ever written.
 * @param {ArrayBufferLike} buffer @param {WasmLayout} layout
 */
function stackPeak(buffer, { stackTop, stackSize, stackExact }) {
  if (stackTop > buffer.byteLength) return 0;
  const words = new Uint32Array(buffer);
  const top = stackTop >>> 2;
  // Emscripten's own check for overflow writes a cookie into the last words.
  const bottom = ((stackTop - stackSize) >>> 2) + 4;
  // Where the stack's end is a guess, what lies beyond a long run of zeros may be a variable.
  const longestGap = stackExact ? Infinity : 4096;
  let lowest = top;
  for (let word = top - 1; word >= bottom && lowest - word <= longestGap; word--) {
    if (words[word] !== 0) lowest = word;
  }
  return (top - lowest) * 4;
}
