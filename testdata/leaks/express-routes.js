// Leaks: every request adds a route to the app.
const { start } = require("./harness.js");
const express = require("express");
const { listen } = require("./harness.js");

const app = express();
app.get("/export", function startExport(request, response) {
  const id = Math.random().toString(36).slice(2);
  app.get(`/download/${id}`, (_, reply) => reply.send(id));
  response.json({ id });
});

listen(app, (call) => start(() => Promise.all([call("/export"), call("/export")])));
