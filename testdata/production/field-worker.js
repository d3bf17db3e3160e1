const { track } = await import(`${new URLSearchParams(location.search).get("collector")}/field.js`);
globalThis.memory = new WebAssembly.Memory({ initial: 512 });
track("worker", globalThis.memory);
