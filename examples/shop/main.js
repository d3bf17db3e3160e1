// A small shop with three memory habits, of which one is a leak. It needs nothing but Node.
const { once } = require("node:events");
const { createServer, get } = require("node:http");
const { productPage } = require("./pages.js");
const { priceOf } = require("./pricing.js");
const { followStock } = require("./stock.js");

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 */
function showProduct(request, response) {
  const product = Number(request.url?.split("/").pop()) || 0;
  const stock = followStock(product, response);
  response.setHeader("Content-Type", "text/html");
  response.end(`${productPage(product)}<p>${priceOf(product)} cents, ${stock[0]} in stock</p>`);
}

// The shop is its own client, so it keeps idle sockets: closing one after a long pause could cut off a request.
const server = createServer({ keepAliveTimeout: 0 }, showProduct).listen(Number(process.env.PORT ?? 0), "127.0.0.1");
const address = once(server, "listening").then(() => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`ready at http://127.0.0.1:${port}/products/1`);
  return `http://127.0.0.1:${port}`;
});

let viewed = 0;

/** One visitor looks at twenty products. */
async function browse() {
  for (let i = 0; i < 20; i++) {
    const [reply] = await once(get(`${await address}/products/${viewed++}`), "response");
    await once(reply.resume(), "end");
  }
}

Object.assign(globalThis, { browse });
