// One leak for each kind of holder. Each entry is made by one function, and added by another.
// Usage: node holders.js [hang]. With "hang", a cycle that is watched never ends.
const { EventEmitter } = require("node:events");
const { start } = require("../leaks/harness");

const map = new Map();
const set = new Set();
const array = [];
const dictionary = {};
const store = { copies: [] };
const queue = { newest: null };
const emitter = new EventEmitter().setMaxListeners(0);
const pending = new Promise(() => {});
let serial = 0;

function makeEntry() {
  return { id: ++serial, cells: new Array(400).fill(serial) };
}

function intoMap(entry) {
  const apiKey = "sk_live_4eC39HqLyjWDarjtT1zdp7dc";
  map.set(entry.id, Object.assign(entry, { apiKey }));
}

function throughMap(entry) {
  map.set(-entry.id, entry);
  map.delete(-entry.id);
}

function intoSet(entry) {
  set.add(entry);
}

function intoArray(entry) {
  Array.prototype.push.call(array, entry);
}

function intoDictionary(entry) {
  dictionary[`key-${entry.id}`] = entry;
}

function intoCopy(entry) {
  store.copies = [...store.copies, entry];
}

function intoList(entry) {
  queue.newest = { entry, older: queue.newest };
}

function intoEmitter(entry) {
  emitter.on("change", () => entry);
}

function intoTimers(entry) {
  setInterval(() => entry, 1e6);
}

function intoPromise(entry) {
  pending.then(() => entry);
}

const isPlain = (object, key) => "value" in Object.getOwnPropertyDescriptor(object, key);

globalThis.isUntouched = () =>
  [map, set, array, dictionary, queue, pending].every((holder) => Object.getPrototypeOf(holder) === holder.constructor.prototype) &&
  Reflect.ownKeys(map).length + Reflect.ownKeys(set).length === 0 &&
  isPlain(store, "copies") &&
  isPlain(queue, "newest") &&
  !Object.getOwnPropertySymbols(globalThis).some((key) => key.description.includes("insertions"));

start(async () => {
  for (let i = 0; i < 3; i++) throughMap(makeEntry());
  for (const add of [intoMap, intoSet, intoArray, intoDictionary, intoCopy, intoList, intoEmitter, intoTimers, intoPromise]) add(makeEntry());
  if (process.argv[2] === "hang" && !globalThis.isUntouched()) {
    console.log("watched");
    await pending;
  }
});
