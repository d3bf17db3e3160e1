import { expectNoLeak } from "heapspy";
import { expect, test, vi } from "vitest";
import { handleOrder } from "./orders.js";

test("an order leaves nothing behind", async () => {
  const notify = vi.fn(async () => ({ receipt: new Array(100).fill(0) }));
  vi.useFakeTimers();
  await expectNoLeak(async () => {
    await handleOrder({ body: new Array(500).fill(0) }, notify);
    expect(notify).toHaveBeenCalled();
    console.log("handled an order");
  });
}, 180_000);
