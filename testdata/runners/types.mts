import { expectNoLeak } from "heapspy";
import { test } from "heapspy/playwright";

await expectNoLeak(async () => 1, { cycles: 40 });
// @ts-expect-error The action is a function, not its result.
await expectNoLeak(Promise.resolve());
test("steps", ({ page, expectNoLeak }) => expectNoLeak(() => page.reload()));
