// Leaks: a closed widget never unsubscribes from the prices.
const { Subject, filter, map } = require("rxjs");
const { start } = require("./harness.js");

const prices = new Subject();

function openWidget(symbol) {
  const history = new Array(800).fill(0.5);
  prices.pipe(filter((tick) => tick.symbol === symbol), map((tick) => tick.price)).subscribe((price) => history.fill(price));
}

start(() => {
  openWidget("ACME");
  prices.next({ symbol: "ACME", price: Math.random() });
});
