// Large, and innocent: this cache holds more than the leak does, but it stops growing.
const MOST_PAGES = 150;

/** @type {Map<number, string>} */
const pages = new Map();

/** @param {number} product */
function renderPage(product) {
  const rows = [];
  for (let row = 0; row < 1000; row++) rows.push(`<li>Review ${row} of product ${product}: very good</li>`);
  return rows.join("\n");
}

/** @param {number} product */
function productPage(product) {
  const page = pages.get(product) ?? renderPage(product);
  pages.set(product, page);
  if (pages.size > MOST_PAGES) pages.delete(pages.keys().next().value ?? product);
  return page;
}

module.exports = { productPage };
