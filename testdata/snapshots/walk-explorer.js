// Uses the explorer at an address as a person would, on a recording of markup.js with its saved heap.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const [, , home] = process.argv;
const markup = "<img src=x onerror=alert()>";

/** Does something that leads to another page, and waits for the page whose title matches. */
async function expectPage(tab, title, action) {
  await action();
  await tab.waitForFunction((pattern) => new RegExp(pattern).test(document.title), title.source);
  assert.equal(await tab.locator("main img, main script, main [onerror]").count(), 0);
}

async function fromVerdictToObjectAndBack(tab) {
  await expectPage(tab, /^Leaks/, () => tab.goto(home));
  assert.match(await tab.locator("h1").innerText(), /^Leak/);
  assert.match(await tab.locator(".chain .growing").first().innerText(), /^visitors \(Map\)/);

  await expectPage(tab, /^Array @\d+/, () => tab.getByText("Open a leaked").first().click());
  await expectPage(tab, /^Visitor @\d+/, () => tab.locator(".chain").getByText("Visitor", { exact: true }).click());
  assert.ok((await tab.locator("#edges").innerText()).includes(markup));
  assert.doesNotMatch(await tab.locator("body").innerText(), /q7Rz2KfB/);
  const visitor = await tab.title();
  await expectPage(tab, /^Map @\d+/, () => tab.locator("#retainers a.stop").first().click());
  assert.match(await tab.locator("#retainers").innerText(), /visitors/);

  const firstRows = await tab.locator("#edges tbody").innerText();
  await tab.locator("#edges").getByText("Next").click();
  await tab.locator("#edges .pager", { hasText: "51–100" }).waitFor();
  await tab.reload();
  await tab.locator("#edges .pager", { hasText: "51–100" }).waitFor();
  assert.notEqual(await tab.locator("#edges tbody").innerText(), firstRows);

  await tab.goBack();
  await expectPage(tab, /^Visitor @/, () => tab.goBack());
  assert.equal(await tab.title(), visitor);
  await tab.goBack();
  await expectPage(tab, /^Leaks/, () => tab.goBack());
}

async function withTheKeyboardAlone(tab) {
  await expectPage(tab, /^Heap/, () => tab.keyboard.press("2"));
  await tab.keyboard.press("j");
  await expectPage(tab, /^Map @/, () => tab.keyboard.press("Enter"));
  await expectPage(tab, /^Heap/, () => tab.keyboard.press("Backspace"));
  assert.equal(await tab.evaluate(() => document.activeElement.textContent), "visitors (Map)");

  await tab.keyboard.press("/");
  await tab.keyboard.type("Visitor");
  await expectPage(tab, /^Search for Visitor/, () => tab.keyboard.press("Enter"));
  await tab.keyboard.press("j");
  await expectPage(tab, /^Visitor ·/, () => tab.keyboard.press("Enter"));
  assert.match(await tab.locator(".holders").innerText(), /visitors \(Map\)/);
}

async function zoomAndSort(tab) {
  await expectPage(tab, /^Heap/, () => tab.goto(`${home}#/heap`));
  await tab.locator(".tile > span", { hasText: "visitors (Map)" }).click();
  await tab.locator(".trail .last", { hasText: "visitors (Map)" }).waitFor();
  await tab.locator(".tile", { hasText: /^Visitor ×/ }).waitFor();

  await expectPage(tab, /^Classes/, () => tab.getByRole("link", { name: "Classes" }).click());
  await tab.getByRole("link", { name: "Count" }).click();
  await tab.locator("th[aria-sort]", { hasText: "Count" }).waitFor();
  const counts = (await tab.locator("td:nth-child(2)").allInnerTexts()).map((text) => Number(text.replaceAll(",", "")));
  assert.equal(counts.length, 50);
  assert.deepEqual(
    counts,
    counts.toSorted((a, b) => b - a),
  );

  await expectPage(tab, /^Not found/, () => tab.goto(`${home}#/object?id=${encodeURIComponent(markup)}`));
}

async function inTheDarkOnAPhone(tab) {
  const isDark = () => tab.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 100);
  await tab.setViewportSize({ width: 400, height: 800 });
  await expectPage(tab, /^Heap/, () => tab.goto(`${home}#/heap`));
  assert.ok(await tab.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert.equal(await isDark(), false);
  await tab.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await tab.locator("#theme").click();
  assert.equal(await isDark(), false);
}

async function main() {
  const browser = await chromium.launch({ executablePath: process.env.CHROME_PATH ?? "/usr/bin/chromium" });
  // The pages must be harmless without their policy too.
  const tab = await browser.newPage({ bypassCSP: true });
  tab.setDefaultTimeout(60_000);
  const trouble = [];
  tab.on("request", (request) => request.url().startsWith(home) || trouble.push(request.url()));
  tab.on("pageerror", (error) => trouble.push(error));
  tab.on("dialog", (dialog) => trouble.push(dialog.message()));
  for (const walk of [fromVerdictToObjectAndBack, withTheKeyboardAlone, zoomAndSort, inTheDarkOnAPhone]) await walk(tab);
  assert.deepEqual(trouble, []);
  await browser.close();
}

main();
