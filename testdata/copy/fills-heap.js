// node --max-old-space-size=32 fills-heap.js: dies of a full heap. A Map holds most of it, and a local variable the rest.
class Session {
  constructor(id) {
    this.name = `user ${id}`;
    this.cart = [id, {}];
  }
}

const sessions = new Map();

function serve() {
  const batch = [];
  for (let id = 0; ; id++) {
    if (id % 4 === 0) batch.push(new Session(id));
    else sessions.set(id, new Session(id));
  }
}

module.exports = { serve };
setTimeout(serve);
