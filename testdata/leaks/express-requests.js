// Leaks whole requests, nearly all of whose bytes Node and Express allocate: the wrong event ends the tracking.
const express = require("express");
const { listen, start } = require("./harness.js");

const inFlight = new Set();
const app = express();

app.use(function trackRequest(request, response, next) {
  inFlight.add(request);
  response.on("finished", () => inFlight.delete(request));
  next();
});
app.get("/items/:id", (request, response) => response.json({ id: request.params.id }));

let id = 0;
listen(app, (call) => start(() => Promise.all([1, 2, 3].map(() => call(`/items/${++id}?fields=name,price`)))));
