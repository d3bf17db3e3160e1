// Puts the agent between the program and the WebAssembly API, which behaves as before.
/* exported PAGE_BYTES, hookWebAssembly, maximumOf, nativeWasm */

/**
 * @typedef {object} WasmObserver
 * @property {(bytes: Uint8Array, loader: string, url: string) => WasmLoad} loading
 * @property {() => string | undefined} loader The script that is calling, or nothing if the call is not to be seen.
 * @property {(instance: WebAssembly.Instance, module: WebAssembly.Module, imports: any) => void} instantiated
 * @property {(memory: WebAssembly.Memory) => void} created
 * @property {(memory: WebAssembly.Memory, before: number) => void} grew
 * @property {boolean} rewrites
 *
 * @typedef {object} WasmLoad One compilation.
 * @property {(options: unknown) => Promise<Uint8Array | undefined>} rewritten
 * @property {(options: unknown) => Uint8Array | undefined} rewrittenNow
 * @property {(module: WebAssembly.Module) => void} compiled
 */

const PAGE_BYTES = 65536;

/** The API as it was. */
const nativeWasm = {
  Module: WebAssembly.Module,
  Instance: WebAssembly.Instance,
  Memory: WebAssembly.Memory,
  validate: /** @type {(bytes: Uint8Array, options?: unknown) => boolean} */ (WebAssembly.validate),
  imports: WebAssembly.Module.imports,
  customSections: WebAssembly.Module.customSections,
  exportsOf: /** @type {() => any} */ (Object.getOwnPropertyDescriptor(WebAssembly.Instance.prototype, "exports")?.get),
};

/** @type {WebAssembly.Module | undefined} It imports a memory of at most 0 pages. */
let memoryProbe;

/**
 * The API does not tell a memory's maximum, but V8's refusal to link it does.
 * @param {WebAssembly.Memory} memory
 * @returns {number | undefined} bytes, or 0 if it declares none
 */
function maximumOf(memory) {
  try {
    memoryProbe ??= new nativeWasm.Module(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0, 2, 9, 1, 1, 97, 1, 98, 2, 1, 0, 0]));
    new nativeWasm.Instance(memoryProbe, { a: { b: memory } });
  } catch (refusal) {
    const pages = /larger maximum size (\d+)|no maximum/.exec(String(refusal));
    if (pages) return Number(pages[1] ?? 0) * PAGE_BYTES;
  }
  return undefined;
}

/** A copy, since the program may change its bytes as soon as the call returns. @param {any} source */
function copyOfBytes(source) {
  try {
    if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength).slice();
    return Object.prototype.toString.call(source) === "[object ArrayBuffer]" ? new Uint8Array(source).slice() : undefined;
  } catch {
    return undefined; // It is detached, and the API will say so.
  }
}

/**
 * Returns the function that takes the hooks away again.
 * @param {WasmObserver} observer
 */
function hookWebAssembly(observer) {
  /** @type {(() => void)[]} */
  const undo = [];

  /** A proxy keeps the name, the length and the prototype. @param {any} owner @param {string} name @param {ProxyHandler<any>} handler */
  function hook(owner, name, handler) {
    const before = Object.getOwnPropertyDescriptor(owner, name);
    const slot = before?.get ? "get" : "value";
    if (!before?.[slot]) return undefined;
    const proxy = new Proxy(before[slot], handler);
    Reflect.defineProperty(owner, name, { ...before, [slot]: proxy });
    undo.push(() => {
      const isStillOurs = Object.getOwnPropertyDescriptor(owner, name)?.[slot] === proxy;
      if (isStillOurs) Reflect.defineProperty(owner, name, before);
    });
    return proxy;
  }

  /** @param {"Module" | "Instance" | "Memory"} name @param {(args: any[], make: (args: any[]) => any) => any} construct */
  function hookClass(name, construct) {
    const native = nativeWasm[name];
    const proxy = hook(WebAssembly, name, {
      construct(_, args, subclass) {
        const wanted = subclass === proxy ? native : subclass;
        return construct(args, (given) => Reflect.construct(native, given, wanted));
      },
    });
    Reflect.set(native.prototype, "constructor", proxy);
    undo.push(() => Reflect.set(native.prototype, "constructor", WebAssembly[name]));
  }

  /** A fault of the agent's must not reach the program. @param {() => void} observe */
  function quietly(observe) {
    try {
      observe();
    } catch {
      // The figures go without it.
    }
  }

  /** @param {any} result a module, or a module and its instance @param {WasmLoad | undefined} load @param {any} imports */
  function finished(result, load, imports) {
    quietly(() => {
      const isPair = !(result instanceof nativeWasm.Module);
      load?.compiled(isPair ? result.module : result);
      if (isPair) observer.instantiated(result.instance, result.module, imports);
    });
    return result;
  }

  /** @param {boolean} instantiates @returns {ProxyHandler<any>} */
  const fromBytes = (instantiates) => ({
    apply(native, self, args) {
      const [source, ...rest] = args;
      const loader = observer.loader();
      if (loader === undefined && !observer.rewrites) return Reflect.apply(native, self, args);
      if (instantiates && source instanceof nativeWasm.Module) {
        const observe = (/** @type {any} */ instance) => finished({ module: source, instance }, undefined, rest[0]).instance;
        return Reflect.apply(native, self, args).then(observe);
      }
      const bytes = loader === undefined ? undefined : copyOfBytes(source);
      if (!bytes) return Reflect.apply(native, self, args);
      const load = observer.loading(bytes, loader ?? "", "");
      const result = observer.rewrites
        ? load.rewritten(rest[instantiates ? 1 : 0]).then((rewritten) => native.call(self, rewritten ?? bytes, ...rest))
        : Reflect.apply(native, self, args);
      return result.then((/** @type {any} */ made) => finished(made, load, rest[0]));
    },
  });

  /** @param {boolean} instantiates @returns {ProxyHandler<any>} */
  const fromResponse = (instantiates) => ({
    async apply(native, self, [source, ...rest]) {
      const loader = observer.loader();
      const response = await source;
      /** @type {Promise<WasmLoad | undefined> | undefined} */
      let loading;
      quietly(() => {
        // The API refuses any other response, and programs rely on that to fall back.
        const isWasm = response.ok && response.headers.get("content-type")?.trim().toLowerCase() === "application/wasm";
        if (loader === undefined || !isWasm) return;
        const read = (/** @type {ArrayBuffer} */ buffer) => observer.loading(new Uint8Array(buffer), loader, response.url);
        loading = response.clone().arrayBuffer().then(read, () => undefined);
      });
      const rewritten = observer.rewrites && (await (await loading)?.rewritten(rest[instantiates ? 1 : 0]));
      if (rewritten) response.arrayBuffer().catch(() => {});
      const headers = { "content-type": "application/wasm" };
      const result = await native.call(self, rewritten ? new Response(/** @type {any} */ (rewritten), { headers }) : response, ...rest);
      return finished(result, await loading, rest[0]);
    },
  });

  hook(WebAssembly, "compile", fromBytes(false));
  hook(WebAssembly, "instantiate", fromBytes(true));
  hook(WebAssembly, "compileStreaming", fromResponse(false));
  hook(WebAssembly, "instantiateStreaming", fromResponse(true));
  hookClass("Module", (args, make) => {
    const loader = observer.loader();
    const bytes = loader === undefined ? undefined : copyOfBytes(args[0]);
    if (!bytes) return make(args);
    const load = observer.loading(bytes, loader ?? "", "");
    const rewritten = observer.rewrites ? load.rewrittenNow(args[1]) : undefined;
    const module = make([rewritten ?? bytes, ...args.slice(1)]);
    quietly(() => load.compiled(module));
    return module;
  });
  hookClass("Instance", (args, make) => finished({ module: args[0], instance: make(args) }, undefined, args[1]).instance);
  hookClass("Memory", (args, make) => {
    const memory = make(args);
    quietly(() => observer.created(memory));
    return memory;
  });
  hook(nativeWasm.Memory.prototype, "grow", {
    apply(native, memory, args) {
      const pages = Reflect.apply(native, memory, args);
      quietly(() => observer.grew(memory, Number(pages) * PAGE_BYTES));
      return pages;
    },
  });
  if (observer.rewrites) hideAddedExports(hook);
  return () => undo.forEach((step) => step());
}

/** @param {(owner: any, name: string, handler: ProxyHandler<any>) => void} hook */
function hideAddedExports(hook) {
  const isAdded = (/** @type {string} */ name) => name.startsWith("heapspy:");
  hook(nativeWasm.Module, "exports", {
    apply: (native, self, args) => Reflect.apply(native, self, args).filter((/** @type {{name: string}} */ { name }) => !isAdded(name)),
  });
  /** @type {WeakMap<object, object>} */
  const shown = new WeakMap();
  hook(nativeWasm.Instance.prototype, "exports", {
    apply(native, instance) {
      const all = Reflect.apply(native, instance, []);
      if (!all["heapspy:hook"]) return all;
      if (!shown.has(all)) {
        const own = Object.fromEntries(Object.entries(all).filter(([name]) => !isAdded(name)));
        shown.set(all, Object.freeze(Object.setPrototypeOf(own, null)));
      }
      return shown.get(all);
    },
  });
}
