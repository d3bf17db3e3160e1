// The leak: every request adds a listener to the warehouse, and nothing removes it.
const { EventEmitter } = require("node:events");

const warehouse = new EventEmitter().setMaxListeners(0);

/**
 * Keeps a product's stock in each store up to date while a response is written.
 * @param {number} product
 * @param {import("node:http").ServerResponse} response
 */
function followStock(product, response) {
  const stock = new Array(500).fill(product % 9);
  const update = (/** @type {number} */ store) => response.writableEnded || stock[store]++;
  warehouse.on("delivery", update);
  return stock;
}

module.exports = { followStock };
