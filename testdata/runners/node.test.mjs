import assert from "node:assert";
import { test } from "node:test";
import { expectNoLeak } from "heapspy";
import { handleOrder } from "./orders.js";

test("an order leaves nothing behind", async (t) => {
  const notify = t.mock.fn(async () => ({ receipt: new Array(100).fill(0) }));
  t.mock.timers.enable();
  await expectNoLeak(async () => {
    await handleOrder({ body: new Array(500).fill(0) }, notify);
    assert.ok(notify.mock.callCount() > 0);
    console.log("handled an order");
  });
});
