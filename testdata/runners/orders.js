// The code under test. With LEAK set, each request leaves its order in a Map.
const pending = new Map();
let nextId = 0;

async function handleOrder(request, notify) {
  const id = nextId++;
  pending.set(id, { request, lines: Array.from({ length: 200 }, (_, n) => ({ n })) });
  await notify(request);
  if (!process.env.LEAK) pending.delete(id);
}

module.exports = { handleOrder };
