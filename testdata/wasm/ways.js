// Runs leak-rust.wasm once in each way of compiling and instantiating: in Node, a window or a worker.
// It reports all that a program can see of that, which must be the same under heapspy.
async function everyWay(bytes) {
  const response = () => new Response(bytes, { headers: { "content-type": "application/wasm" } });
  class Subclass extends WebAssembly.Module {}
  const module = await WebAssembly.compile(bytes);
  const instances = [
    await WebAssembly.instantiate(module),
    (await WebAssembly.instantiate(bytes)).instance,
    (await WebAssembly.instantiateStreaming(Promise.resolve(response()))).instance,
    new WebAssembly.Instance(await WebAssembly.compileStreaming(response())),
    new WebAssembly.Instance(new Subclass(new Uint8Array(bytes))),
  ];
  globalThis.instances = instances;
  const refusals = await Promise.allSettled([
    WebAssembly.compile(bytes.slice(0, 100)),
    WebAssembly.instantiate("no bytes"),
    WebAssembly.compileStreaming(new Response(bytes)),
  ]);
  const seen = {
    results: instances.map(({ exports }) => [exports.edit(), exports.memory.buffer.byteLength]),
    exports: instances.map((instance) => [Reflect.ownKeys(instance.exports), Object.isFrozen(instance.exports), instance.exports === instance.exports]),
    declared: [WebAssembly.Module.exports(module), WebAssembly.Module.imports(module)],
    classes: [module instanceof WebAssembly.Module, module.constructor === WebAssembly.Module, WebAssembly.Instance.name, WebAssembly.compile.length],
    refusals: refusals.map(({ reason }) => String(reason)),
    globals: Object.keys(globalThis).filter((name) => name.includes("heapspy")),
  };
  return { module, seen };
}

// A module that another thread compiled is one more way.
async function inWorker(module, bytes) {
  globalThis.received = new WebAssembly.Instance(module);
  return [Object.keys(globalThis.received.exports), globalThis.received.exports.edit(), (await everyWay(bytes)).seen];
}

if (globalThis.process) {
  const { Worker, parentPort, workerData } = require("node:worker_threads");
  const bytes = require("node:fs").readFileSync(`${__dirname}/leak-rust.wasm`);
  if (parentPort) inWorker(workerData, bytes).then((seen) => parentPort.postMessage(seen));
  else {
    everyWay(bytes).then(({ module, seen }) => {
      new Worker(__filename, { workerData: module }).on("message", (worker) => console.log(JSON.stringify([seen, worker])));
    });
  }
} else {
  const loading = fetch("leak-rust.wasm").then((response) => response.arrayBuffer());
  if (!globalThis.document) onmessage = async ({ data }) => postMessage(await inWorker(data, await loading));
  globalThis.action = async () => {
    const { module, seen } = await everyWay(await loading);
    const worker = (globalThis.worker = new Worker("ways.js"));
    worker.postMessage(module);
    return JSON.stringify([seen, await new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)))]);
  };
}
