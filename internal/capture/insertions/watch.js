// Watches a growing holder for one cycle, and has the inspector take the stack of each insertion.
// It puts everything back when it is stopped, or when its lease is no longer renewed.
/* exported heapspyWatch */
/* global startInterval */

/**
 * @typedef {object} WatchRequest
 * @property {string} id The description of the symbol under which the realm's watcher is found.
 * @property {number} number The request's own, which its insertions carry.
 * @property {number} leaseMS
 * @property {number} markerBytes If set, each insertion allocates this much, so that the sampler sees when it came.
 * @property {string} [metric] A count to watch, and no holder.
 * @property {boolean} [inBrowser] The entries are in a list of the browser's, such as its listeners.
 *
 * @typedef {object} Insertion
 * @property {number} request
 * @property {string} what Names an entry of the browser's, such as "resize listener of window".
 * @property {() => boolean} stays
 */

/**
 * @this {any} the holder, or any object of the realm to watch
 * @param {WatchRequest} request
 * @param {any} [owner] what has the holder as a property, and may replace it by a longer copy
 * @param {any} [callback] a function that one of the entries would call
 */
function heapspyWatch(request, owner, callback) {
  const realm = /** @type {any} */ (globalThis);
  const key = Symbol.for(request.id);
  if (!realm[key]) Object.defineProperty(realm, key, { value: heapspyWatcher(request), configurable: true });
  const watcher = realm[key];
  watcher.renew();
  const note = watcher.noteFor(request.number);
  try {
    if (request.metric) {
      heapspyWatchCount(watcher, note, request.metric);
    } else if (request.inBrowser) {
      heapspyWatchCallbacks(watcher, note, callback);
      heapspyWatchChildren(watcher, note, this);
    } else {
      heapspyWatchHolder(watcher, note, this, owner);
    }
  } catch {
    // The holder is not what it seems. The caller still needs the watcher, to stop it.
  }
  return watcher;
}

/** @typedef {ReturnType<typeof heapspyWatcher>} Watcher */
/** @typedef {(stays: () => boolean, what?: string) => void} Note */

/** @param {WatchRequest} request */
function heapspyWatcher({ id, leaseMS, markerBytes }) {
  const MOST_INSERTIONS = 300;
  const realm = /** @type {any} */ (globalThis);
  // The program may have replaced its console. These two reach the inspector alone.
  const inspector = realm.console?.context?.(id) ?? realm.process?.getBuiltinModule?.("node:inspector").console;
  /** @type {Insertion[]} */
  const insertions = [];
  /** @type {(() => unknown)[]} */
  const undo = [];
  /** @type {unknown[]} Keeps the compiler from dropping the allocation. */
  const marker = [];
  let watching = true;
  let renewed = true;

  function stop() {
    watching = false;
    for (const putBack of undo.splice(0).reverse()) {
      try {
        putBack();
      } catch {
        // The program has frozen the object meanwhile. What stays passes each call on.
      }
    }
    delete realm[Symbol.for(id)];
    stopLease();
  }

  function checkLease() {
    if (!renewed) stop();
    renewed = false;
  }
  const stopLease = startInterval(realm, checkLease, leaseMS);

  return {
    stop,
    renew: () => void (renewed = true),
    isWatching: () => watching,
    /** @param {() => unknown} putBack */
    atStop: (putBack) => void undo.push(putBack),

    /** @param {number} request @returns {Note} */
    noteFor(request) {
      let noted = 0;
      return function heapspyNote(stays, what = "") {
        if (!watching || noted >= MOST_INSERTIONS) return;
        noted++;
        if (markerBytes) marker[0] = heapspyMark(markerBytes);
        inspector?.trace(id, request, insertions.length);
        insertions.push({ request, what, stays });
      };
    },

    /** Lists the insertions whose entries are still there. Garbage must have been collected. */
    survivors: () => insertions.flatMap(({ request, what, stays }, index) => (stays() ? [{ request, index, what }] : [])),

    /**
     * Tells of each call of a method or a constructor, once it has returned.
     * @param {any} object
     * @param {string} name
     * @param {(self: any, args: any[], result: any) => void} called
     */
    wrap(object, name, called) {
      const original = object?.[name];
      if (typeof original !== "function") return;
      /** @param {any} self @param {any[]} args @param {any} result */
      function heapspyTell(self, args, result) {
        try {
          if (watching) called(self, args, result);
        } catch {
          // The program's own call has succeeded.
        }
        return result;
      }
      const wrapper = new Proxy(original, {
        apply: (method, self, args) => heapspyTell(self, args, Reflect.apply(method, self, args)),
        construct: (made, args, as) => heapspyTell(undefined, args, Reflect.construct(made, args, as)),
      });
      const own = Object.getOwnPropertyDescriptor(object, name);
      if (!Reflect.defineProperty(object, name, { value: wrapper, writable: true, configurable: true })) return;
      undo.push(() => object[name] === wrapper && (own ? Object.defineProperty(object, name, own) : delete object[name]));
    },
  };
}

/** @param {number} bytes */
function heapspyMark(bytes) {
  const SMALLEST_SLOT = 4;
  return new Array(bytes / SMALLEST_SLOT);
}

/** @param {any} value @returns {() => boolean} */
function heapspyIsAlive(value) {
  if (Object(value) !== value) return () => true;
  const reference = new WeakRef(value);
  return () => reference.deref() !== undefined;
}

/** @param {Watcher} watcher @param {Note} note @param {any} holder @param {any} owner */
function heapspyWatchHolder(watcher, note, holder, owner) {
  // An array that inherits from a proxy is shifted one element at a time.
  const LONGEST_ARRAY = 50000;
  const MOST_FIELDS = 64;
  const MOST_COPIES = 300;
  const kindOf = (/** @type {any} */ object) => Object.prototype.toString.call(object).slice("[object ".length, -1);
  const kind = kindOf(holder);
  let current = holder;

  /** @param {any} entry */
  const isElement = (entry) => () => Array.prototype.includes.call(current, entry);

  /** Code that calls the builtin push, or assigns to a new key, still asks the prototype. */
  function interpose(/** @type {any} */ object, /** @type {ProxyHandler<any>} */ traps) {
    const prototype = Object.getPrototypeOf(object);
    const proxy = new Proxy(Object.create(prototype), traps);
    if (!Reflect.setPrototypeOf(object, proxy)) return;
    watcher.atStop(() => Object.getPrototypeOf(object) === proxy && Object.setPrototypeOf(object, prototype));
  }

  /** @param {any} object */
  function watchNewKeys(object) {
    interpose(object, {
      set(prototype, key, value, receiver) {
        const isStored = Reflect.set(prototype, key, value, receiver);
        if (Object.hasOwn(object, key)) note(Array.isArray(object) ? isElement(value) : () => Object.hasOwn(current, key));
        return isStored;
      },
    });
  }

  /** @param {any} object @param {(field: any) => boolean} isWanted @param {(value: any, before: any) => void} changed */
  function watchFields(object, isWanted, changed) {
    const keys = Reflect.ownKeys(object);
    for (const key of keys.length <= MOST_FIELDS ? keys : []) {
      const field = Object.getOwnPropertyDescriptor(object, key);
      if (!field?.writable || !field.configurable || !isWanted(field.value)) continue;
      /** @this {any} @param {any} value */
      function heapspySet(value) {
        const before = field?.value;
        // What inherits from the object gets a field of its own, as it would have.
        if (this !== object && Object.prototype.isPrototypeOf.call(object, this)) {
          Object.defineProperty(this, key, { ...field, value });
          return;
        }
        Object.assign(field ?? {}, { value });
        if (value !== before && watcher.isWatching()) changed(value, before);
      }
      Object.defineProperty(object, key, { get: () => field.value, set: heapspySet });
      watcher.atStop(() => Object.getOwnPropertyDescriptor(object, key)?.set === heapspySet && Object.defineProperty(object, key, field));
    }
  }

  let copies = 0;
  /** @param {any} copy @param {any} before */
  function replaced(copy, before) {
    const sizeOf = (/** @type {any} */ value) => value.size ?? value.length ?? Object.keys(value).length;
    if (Object(copy) !== copy || Object(before) !== before || ++copies > MOST_COPIES) return;
    current = copy;
    if (sizeOf(copy) <= sizeOf(before)) return;
    const known = new Set(Array.isArray(before) ? before : []);
    note(Array.isArray(copy) ? isElement(copy.find((entry) => !known.has(entry))) : () => true);
  }

  if (["Map", "Set"].includes(kind)) {
    let size = holder.size;
    watcher.wrap(holder, kind === "Map" ? "set" : "add", (_, [key]) => {
      const isNew = holder.size !== size;
      size = holder.size;
      // Asking a cache of a class of its own could evict.
      if (isNew) note(() => (kind === "Map" ? Map : Set).prototype.has.call(holder, key));
    });
    watcher.wrap(holder, "delete", () => (size = holder.size));
  } else if (kind === "Promise") {
    // then, await and race all ask for this. An own then would slow every promise of the program for good.
    interpose(holder, {
      get(prototype, key, receiver) {
        if (key === "constructor") note(() => true);
        return Reflect.get(prototype, key, receiver);
      },
    });
  } else if (Array.isArray(holder) && holder.length > LONGEST_ARRAY) {
    watcher.wrap(holder, "push", (_, [entry]) => note(isElement(entry)));
  } else if (Array.isArray(holder)) {
    watchNewKeys(holder);
  } else if (!ArrayBuffer.isView(holder) && holder !== globalThis) {
    watchNewKeys(holder);
    // The head of a linked list, or a string that gets longer.
    const seen = new WeakSet();
    const isLink = (/** @type {any} */ value) => typeof value === "object" || typeof value === "string";
    watchFields(holder, isLink, (value, before) => {
      if (Object(before) === before) seen.add(before);
      const isNew = typeof value === "string" ? value.length > before?.length : Object(value) === value && !seen.has(value);
      if (isNew) note(heapspyIsAlive(value));
    });
  }
  if (kindOf(owner) === "Map" && owner.size <= MOST_FIELDS) {
    const [holderKey] = [...Map.prototype.entries.call(owner)].find(([, value]) => value === holder) ?? [];
    watcher.wrap(owner, "set", (_, [key, value]) => key === holderKey && value !== current && replaced(value, current));
  } else if (owner && owner !== globalThis) {
    watchFields(owner, (value) => value === holder, replaced);
  }
}

/** A heap does not say which event a listener is for, so entries are told apart by their function's text. */
function heapspyWatchCallbacks(/** @type {Watcher} */ watcher, /** @type {Note} */ note, /** @type {any} */ example) {
  if (typeof example !== "function") return;
  const textOf = (/** @type {any} */ f) => (typeof f === "function" ? Function.prototype.toString.call(f) : "");
  const wanted = textOf(example);
  const realm = /** @type {any} */ (globalThis);
  /** @type {{target: any, type: string, callback: WeakRef<any>, removed: boolean}[]} */
  const listeners = [];

  /** @param {any} target */
  function nameOf(target) {
    if (target === realm) return "window";
    if (target === realm.document) return "document";
    return target.localName ? `<${target.localName}>` : target[Symbol.toStringTag];
  }

  watcher.wrap(EventTarget.prototype, "addEventListener", (self, [type, callback]) => {
    if (textOf(callback) !== wanted) return;
    const target = self ?? realm;
    const listener = { target: new WeakRef(target), type, callback: new WeakRef(callback), removed: false };
    listeners.push(listener);
    // The listeners of a node that has left its document are a leak's cargo, and not its holder.
    const isHeld = () => listener.target.deref() !== undefined && listener.target.deref().isConnected !== false;
    note(() => !listener.removed && listener.callback.deref() !== undefined && isHeld(), `${type} listener of ${nameOf(target)}`);
  });
  watcher.wrap(EventTarget.prototype, "removeEventListener", (self, [type, callback]) => {
    for (const listener of listeners) {
      listener.removed ||= listener.type === type && listener.callback.deref() === callback && listener.target.deref() === (self ?? realm);
    }
  });
  for (const name of ["setInterval", "setTimeout", "ResizeObserver", "IntersectionObserver", "MutationObserver", "PerformanceObserver"]) {
    const what = name.startsWith("set") ? `timer of ${name}` : name;
    watcher.wrap(realm, name, (_, [callback]) => textOf(callback) === wanted && note(heapspyIsAlive(callback), what));
  }
}

/** @param {Watcher} watcher @param {(parent: any, child: any) => void} added */
function heapspyOnChild(watcher, added) {
  const realm = /** @type {any} */ (globalThis);
  for (const name of ["appendChild", "insertBefore"]) watcher.wrap(realm.Node?.prototype, name, (self, [child]) => added(self, child));
  for (const name of ["append", "prepend"]) watcher.wrap(realm.Element?.prototype, name, (self, [child]) => added(self, child));
  for (const name of ["after", "before"]) watcher.wrap(realm.Element?.prototype, name, (self, [child]) => added(self.parentNode, child));
  for (const name of ["insertAdjacentElement", "insertAdjacentHTML"]) {
    watcher.wrap(realm.Element?.prototype, name, (self, [where, child]) => {
      const isInside = /^(afterbegin|beforeend)$/i.test(where);
      added(isInside ? self : self.parentNode, child);
    });
  }
}

/** @param {Watcher} watcher @param {Note} note @param {any} holder The parent, or the sibling from which the row hangs. */
function heapspyWatchChildren(watcher, note, holder) {
  if (!holder.nodeType) return;
  heapspyOnChild(watcher, (parent, child) => {
    if (parent === holder || parent === holder.parentNode) note(() => child.isConnected !== false);
  });
}

/** @param {Watcher} watcher @param {Note} note @param {string} metric */
function heapspyWatchCount(watcher, note, metric) {
  const realm = /** @type {any} */ (globalThis);
  const released = new Set();
  if (metric === "object_urls") {
    watcher.wrap(URL, "createObjectURL", (_, __, url) => note(() => !released.has(url)));
    watcher.wrap(URL, "revokeObjectURL", (_, [url]) => released.add(String(url)));
  } else if (metric === "workers" && !realm.Worker) {
    // Node's constructor publishes each worker here. One that has ended has the id -1.
    const channel = realm.process.getBuiltinModule("node:diagnostics_channel").channel("worker_threads");
    const started = (/** @type {any} */ { worker }) => note(() => worker.threadId !== -1);
    channel.subscribe(started);
    watcher.atStop(() => channel.unsubscribe(started));
  } else if (metric === "workers") {
    watcher.wrap(realm.Worker?.prototype, "terminate", (worker) => released.add(worker));
    watcher.wrap(realm, "Worker", (_, __, worker) => note(() => !released.has(worker)));
  } else if (metric === "css_rules") {
    watcher.wrap(realm.CSSStyleSheet?.prototype, "insertRule", (sheet, _, index) => {
      const rule = sheet.cssRules[index];
      note(() => rule.parentStyleSheet !== null);
    });
    heapspyOnChild(watcher, (parent, child) => {
      if (parent.localName === "style" || child.localName === "style") note(() => child.isConnected);
    });
  }
}
