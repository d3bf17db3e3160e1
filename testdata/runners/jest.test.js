/* global expect, jest, test */
const { expectNoLeak } = require("heapspy");
const { handleOrder } = require("./orders.js");

test("an order leaves nothing behind", async () => {
  const notify = jest.fn(async () => ({ receipt: new Array(100).fill(0) }));
  jest.useFakeTimers();
  await expectNoLeak(async () => {
    await handleOrder({ body: new Array(500).fill(0) }, notify);
    expect(notify).toHaveBeenCalled();
    console.log("handled an order");
  });
}, 180_000);
