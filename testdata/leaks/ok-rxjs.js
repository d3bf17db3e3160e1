// Healthy: widgets unsubscribe, and the ReplaySubject, which is still filling, has a size.
const { ReplaySubject, Subject, bufferCount, map, takeUntil } = require("rxjs");
const { start } = require("./harness.js");

const prices = new Subject();
const latest = new ReplaySubject(500);

function showWidget() {
  const closed = new Subject();
  const history = new Array(800).fill(0.5);
  prices.pipe(map((price) => price * 2), bufferCount(2), takeUntil(closed)).subscribe(([price]) => history.fill(price));
  for (let i = 0; i < 10; i++) prices.next(Math.random());
  latest.next({ history: history.slice(0, 200) });
  closed.next();
}

start(showWidget);
