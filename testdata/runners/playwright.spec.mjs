import { test } from "heapspy/playwright";

test("the dialog leaves nothing behind", async ({ page, expectNoLeak }) => {
  await page.goto(process.env.PAGE + (process.env.LEAK ? "?leak" : ""));
  await expectNoLeak(async () => {
    await page.getByRole("button", { name: "Open" }).click();
    await page.getByRole("button", { name: "Close" }).click();
  });
});
