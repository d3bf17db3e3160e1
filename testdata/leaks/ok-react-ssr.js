// Healthy: Express renders React for a client that uses fetch. All three are still being compiled.
const express = require("express");
const { createElement: h } = require("react");
const { renderToString } = require("react-dom/server");
const { start } = require("./harness.js");

const Row = ({ id }) => h("tr", null, h("td", null, `Row ${id}`), h("td", null, Math.random().toFixed(3)));
const Table = ({ first }) => h("table", null, h("tbody", null, Array.from({ length: 50 }, (_, i) => h(Row, { key: i, id: first + i }))));

let page = 0;
const server = express()
  .get("/:first", (request, response) => response.send(renderToString(h(Table, { first: Number(request.params.first) }))))
  .listen(0, "127.0.0.1", () =>
    start(async () => {
      for (let i = 0; i < 5; i++) await (await fetch(`http://127.0.0.1:${server.address().port}/${++page * 50}`)).text();
    }),
  );
