// A busy shop with a large catalogue, a full LRU, sessions that expire and much garbage. With the
// argument "auto" it is under an uneven load of its own. The shop itself is healthy.
const express = require("express");
const { LRUCache } = require("lru-cache");
const { listen } = require("./harness.js");

const catalogue = Array.from({ length: 40_000 }, (_, id) => ({ id, name: `product ${id}`, tags: [`tag ${id % 91}`], price: id / 7 }));
const pages = new LRUCache({ max: 300 });
const sessions = new Map();
const pick = (count) => Math.floor(Math.random() * count);

function renderPage(first) {
  return catalogue.slice(first, first + 10 + pick(60)).map((product) => ({ title: product.name.toUpperCase(), price: product.price.toFixed(2) }));
}

function pageOf(first) {
  if (!pages.has(first)) pages.set(first, renderPage(first));
  return pages.get(first);
}

function openSession() {
  const id = Math.random().toString(36).slice(2);
  sessions.set(id, { cart: Array.from({ length: pick(8) }, () => ({ product: pick(40_000) })) });
  setTimeout(() => sessions.delete(id), 50 + pick(200));
  return id;
}

module.exports = (onRequest) => {
  for (let i = 0; i < 300; i++) pageOf(i);
  const app = express();
  app.get("/page/:first", (request, response) => {
    onRequest(request.params.first);
    const body = { session: openSession(), page: pageOf(Number(request.params.first)) };
    setTimeout(() => response.json(body), pick(10));
  });
  listen(app, (call) => {
    globalThis.action = () => Promise.all(Array.from({ length: 20 }, () => call(`/page/${pick(39_000)}`)));
    const browse = async () => {
      await call(`/page/${pick(39_000)}`);
      setTimeout(browse, pick(60));
    };
    for (let visitor = 0; visitor < 12 && process.argv[2] === "auto"; visitor++) browse();
    console.log("ready");
  });
};
