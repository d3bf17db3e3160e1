// Wasteful, but no leak: the table is built for every request, and collected soon after.
function priceTable() {
  const table = new Array(50_000);
  for (let product = 0; product < table.length; product++) table[product] = 500 + ((product * 37) % 900);
  return table;
}

/** @param {number} product */
function priceOf(product) {
  const table = priceTable();
  return table[product % table.length];
}

module.exports = { priceOf };
