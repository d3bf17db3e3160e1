// Leaks: a ReplaySubject with no size replays every event there ever was.
const { ReplaySubject } = require("rxjs");
const { start } = require("./harness.js");

const changes = new ReplaySubject();
changes.subscribe(() => {});

function publishChange(field) {
  changes.next({ field, before: new Array(30).fill(1), after: new Array(30).fill(2) });
}

start(() => ["name", "price", "stock"].forEach(publishChange));
