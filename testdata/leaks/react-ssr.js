// Leaks: a component remembers its rows under the props object, which is new at every render.
const { createElement: h } = require("react");
const { renderToString } = require("react-dom/server");
const { start } = require("./harness.js");

const rowCache = new Map();

function Basket(props) {
  if (!rowCache.has(props)) {
    const rows = [];
    for (const item of props.items) rows.push(h("li", { key: item }, `Item ${item}`));
    rowCache.set(props, rows);
  }
  return h("ul", null, rowCache.get(props));
}

const items = Array.from({ length: 40 }, (_, item) => item);
start(() => renderToString(h("main", null, h(Basket, { items }))));
