// The agent's line to heapspy. Nothing here waits without a limit: heapspy may be gone at any moment.
/* exported HeapspyLink, NodeBuffer, fingerprint, timers, toBase64 */
/* global startInterval */

/**
 * A global function from before the program could replace it with a fake. A worker that is held at
 * its start has none of these yet.
 * @template {"setImmediate" | "setInterval" | "clearInterval" | "queueMicrotask"} Name
 * @param {Name} name
 * @returns {(typeof globalThis)[Name]}
 */
function early(name) {
  const host = /** @type {any} */ (globalThis);
  return host[name]?.bind(host) ?? ((/** @type {unknown[]} */ ...args) => host[name](...args));
}

const timers = {
  setImmediate: early("setImmediate"),
  setInterval: early("setInterval"),
  clearInterval: early("clearInterval"),
  queueMicrotask: early("queueMicrotask"),
  now: Date.now,
};

/** How long heapspy may be silent while it rewrites a module: this long, and a millisecond for so many characters of it. */
const ANSWER_MS = 3000;
const CHARACTERS_PER_MS = 4000;
/** How often a wait for that answer is checked, by a timer and in a blocked thread. */
const TIMER_STEP_MS = 100;
const BLOCKED_STEP_MS = 5;

/** Node's Buffer, and nothing in a page. */
const NodeBuffer = /** @type {any} */ (globalThis).process?.versions?.node && /** @type {any} */ (globalThis).Buffer;

/** @param {Uint8Array} bytes @returns {string} */
function toBase64(bytes) {
  if (NodeBuffer) return NodeBuffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64");
  let text = "";
  const mostArguments = 8192;
  for (let i = 0; i < bytes.length; i += mostArguments) {
    text += String.fromCharCode.apply(null, /** @type {any} */ (bytes.subarray(i, i + mostArguments)));
  }
  return btoa(text);
}

/** @param {string} text @returns {Uint8Array} */
function fromBase64(text) {
  if (NodeBuffer) return NodeBuffer.from(text, "base64");
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** Names a module by its length and a 64-bit hash. Web Crypto has no synchronous one. @param {Uint8Array} bytes */
function fingerprint(bytes) {
  let a = 0x811c9dc5;
  let b = 0x1b873593;
  for (let i = 0; i < bytes.length; i++) {
    a = Math.imul(a ^ bytes[i], 0x01000193);
    b = Math.imul(b ^ (b >>> 15) ^ bytes[i], 0x85ebca6b) + 1;
  }
  return `${bytes.length}-${(a >>> 0).toString(16)}-${(b >>> 0).toString(16)}`;
}

class HeapspyLink {
  /** @param {string} key names the binding, and the path at which heapspy answers a page's requests */
  constructor(key) {
    this.key = key;
    // In Node, the first use of performance loads a module, which is unsafe in an interrupt.
    this.realm = `${timers.now()}-${NodeBuffer ? 0 : performance.now()}`;
    /** @type {((text: string) => void) | undefined} */
    this.binding = undefined;
    /** @type {string[]} what waits for the binding, which a new document gets only after it has started */
    this.outbox = [];
    /** @type {Map<number, (answer: string) => void>} */
    this.waiting = new Map();
    this.questions = 0;
    /** How often heapspy was heard from, and what that count was when it last failed to answer. */
    this.heard = 0;
    this.gaveUpAt = -1;
  }

  /** @param {(text: string) => void} binding */
  connect(binding) {
    this.binding = binding;
    for (const text of this.outbox.splice(0)) binding(text);
    this.post({});
  }

  /** @param {object} message */
  post(message) {
    const text = JSON.stringify({ realm: this.realm, now: timers.now(), ...message });
    const { binding } = this;
    if (binding) binding(text);
    else this.outbox.push(text);
  }

  /** @param {number} question @param {string} answer */
  answer(question, answer) {
    this.heard++;
    this.waiting.get(question)?.(answer);
  }

  /**
   * Posts a module, and returns a function to call every few milliseconds until the answer has come.
   * heapspy calls in twice a second even while it works, so a long silence means that it is gone.
   * @param {{bytes?: string}} module @param {number} step @param {(bytes: Uint8Array | Error) => void} done
   */
  ask(module, step, done) {
    const question = ++this.questions;
    const timeout = ANSWER_MS + (module.bytes?.length ?? 0) / CHARACTERS_PER_MS;
    this.waiting.set(question, (answer) => {
      this.waiting.delete(question);
      done(fromBase64(answer));
    });
    this.post({ module, question });
    let { heard } = this;
    let silence = 0;
    return () => {
      silence = heard === this.heard ? silence + step : 0;
      heard = this.heard;
      if (silence < timeout && this.gaveUpAt !== heard) return;
      this.gaveUpAt = heard;
      this.waiting.delete(question);
      done(new Error("heapspy did not answer in time"));
    };
  }

  /**
   * Has a module rewritten. No bytes mean that it is to run as it is.
   * @param {object} module
   * @returns {Promise<Uint8Array | Error>}
   */
  rewrite(module) {
    return new Promise((resolve) => {
      // The timer also keeps Node alive, as the compilation that it stands for would.
      const stopChecking = startInterval(timers, () => check(), TIMER_STEP_MS, { keepsAlive: true });
      const check = this.ask(module, TIMER_STEP_MS, (result) => {
        stopChecking();
        resolve(result);
      });
    });
  }

  /**
   * The same for new WebAssembly.Module, which cannot wait for the event loop.
   * @param {object} module
   * @returns {Uint8Array | Error}
   */
  rewriteNow(module) {
    if (!NodeBuffer) return this.rewriteByRequest(module);
    /** @type {Uint8Array | Error | undefined} */
    let result;
    const check = this.ask(module, BLOCKED_STEP_MS, (answer) => {
      result = answer;
    });
    const sleeper = new Int32Array(new SharedArrayBuffer(4));
    while (!result) {
      // Node serves the inspector during Atomics.wait.
      Atomics.wait(sleeper, 0, 0, BLOCKED_STEP_MS);
      if (!result) check();
    }
    return result;
  }

  /**
   * A page can block only on a request, which heapspy intercepts. The first one is empty, so that the
   * module is never sent to a server if heapspy is gone.
   * @param {object} module
   */
  rewriteByRequest(module) {
    /** @param {string | null} body */
    const request = (body) => {
      const xhr = new XMLHttpRequest();
      xhr.open(body ? "POST" : "GET", `${origin.startsWith("http") ? origin : "https://heapspy.invalid"}/${this.key}`, false);
      xhr.send(body);
      if (!xhr.responseText.startsWith(this.key)) throw new Error("not heapspy's answer");
      return xhr.responseText.slice(this.key.length);
    };
    try {
      if (this.gaveUpAt === this.heard) throw new Error("asked before");
      request(null);
      return fromBase64(request(JSON.stringify(module)));
    } catch {
      this.gaveUpAt = this.heard;
      return new Error("it is compiled synchronously, and the page does not allow the request that rewriting then takes");
    }
  }
}
