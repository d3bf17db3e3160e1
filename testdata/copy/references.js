// Holds objects in every way that JavaScript has, and lets go of others in every way. Each way has a class of its own,
// whose name starts with Live or with Dead. The program prints "ready" and goes idle.
const net = require("node:net");
const vm = require("node:vm");

const COUNT = 20;
const classes = new Map();

function make(name) {
  if (!classes.has(name)) classes.set(name, new Function(`return class ${name} {}`)());
  return new (classes.get(name))();
}

const many = (build) => Array.from({ length: COUNT }, (_, i) => build(i));

class Fields {
  #secret = make("LivePrivate");
  plain = make("LiveField");
  [Symbol("tag")] = make("LiveSymbolKey");
  ratio = 0.5;
  get secret() {
    return this.#secret;
  }
}

function outgrown() {
  const object = { first: 1 };
  for (const name of ["a", "b", "c", "d", "e", "f"]) Object.defineProperty(object, name, { value: make("LiveOutOfObject") });
  return object;
}

function dictionary() {
  const object = { gone: make("DeadDeleted"), kept: make("LiveDictionary"), last: 1 };
  delete object.gone;
  return object;
}

// A dead object's map shares its list of properties with that of a live one.
function outlivedByItsShape() {
  const live = { onlyHere: 1 };
  const captured = make("DeadInGetter");
  Object.defineProperty({ onlyHere: 2 }, "computed", { get: () => captured });
  return live;
}

function closure() {
  const captured = make("LiveCaptured");
  let replaced = make("DeadReplaced");
  const read = () => [captured, replaced];
  replaced = make("LiveAssigned");
  return read;
}

function wideScope() {
  const names = Array.from({ length: 100 }, (_, i) => `v${i}`);
  return new Function(...names, `return () => [${names}]`)(...names.map((_, i) => (i === 90 ? make("LiveWideScope") : i)));
}

function* generator() {
  const held = make("LiveGenerator");
  yield;
  yield held;
}

async function awaiting(promise) {
  const held = make("LiveAwaiting");
  await promise;
  return held;
}

function weakMap(keys) {
  const map = new WeakMap();
  for (const key of keys) {
    const nextKey = make("LiveWeakKey");
    map.set(nextKey, make("LiveWeakChain"));
    map.set(key, nextKey);
    const cycle = make("DeadWeakKey");
    map.set(cycle, Object.assign(make("DeadWeakValue"), { cycle }));
  }
  return map;
}

function registry(keys) {
  const registry = new FinalizationRegistry(() => {});
  for (const key of keys) registry.register(key, make("LiveHoldings"), make("DeadToken"));
  many(() => registry.register(make("DeadRegistered"), 1));
  return registry;
}

function sandbox(name) {
  const context = vm.createContext({});
  vm.runInContext(`class ${name} {}; let inside = new ${name}();`, context);
  return context;
}

function build() {
  const keys = many(() => make("LiveKey"));
  const pending = new Promise(() => {});
  const text = Buffer.alloc(40, "text ").toString();
  const started = generator();
  started.next();
  awaiting(pending);
  sandbox("DeadInContext");
  return {
    fields: new Fields(),
    outgrown: outgrown(),
    dictionary: dictionary(),
    array: many(() => make("LiveElement")),
    sparse: Object.assign([], { 100000: make("LiveSparse") }),
    map: new Map(many((i) => [make("LiveMapKey"), i % 2 ? make("LiveMapValue") : i])),
    set: new Set(many(() => make("LiveInSet"))),
    shape: outlivedByItsShape(),
    closure: closure(),
    wideScope: wideScope(),
    bound: make.bind(make("LiveBoundThis"), make("LiveBoundArgument")),
    proxy: new Proxy(make("LiveProxied"), {}),
    started,
    pending,
    resolved: Promise.resolve(make("LiveResolved")),
    keys,
    weakMap: weakMap(keys),
    weakRefs: many((i) => new WeakRef(i % 2 ? keys[i] : make("DeadWeakRef"))),
    registry: registry(keys),
    sandbox: sandbox("LiveInContext"),
    buffer: Buffer.alloc(3 << 20),
    joined: text + text,
    sliced: text.slice(5),
    twoByte: "é 世界",
    pattern: /a+b/,
    crowd: Array.from({ length: 20000 }, () => new Fields()),
  };
}

globalThis.held = build();
const server = net.createServer().listen(0, "127.0.0.1");
server.owner = make("LiveByHandle");
setTimeout(() => console.log("ready"), 20);
