// Leaks: a call that gets no answer waits for ever.
const { start } = require("./harness.js");

class Client {
  #waiting = new Map();
  #last = 0;

  call(body) {
    const id = ++this.#last;
    if (id % 3) setImmediate(() => (this.#waiting.get(id)(), this.#waiting.delete(id)));
    return new Promise((resolve) => this.#waiting.set(id, resolve)).then(() => body.length);
  }
}

const client = new Client();
const buildBody = () => JSON.stringify(Array.from({ length: 200 }, Math.random));

start(() => {
  for (let i = 0; i < 6; i++) client.call(buildBody());
  return new Promise(setImmediate);
});
