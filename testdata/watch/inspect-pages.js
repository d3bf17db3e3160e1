// Opens each .html file of the current folder in Chromium, light and wide, then dark and narrow,
// and prints what it saw.
const { readdirSync } = require("node:fs");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

function look() {
  const luminance = (colour) => {
    const [r, g, b] = colour.match(/[\d.]+/g).map((n) => ((n / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const all = (selector) => [...document.querySelectorAll(selector)];
  const background = luminance(getComputedStyle(document.body).backgroundColor);
  const inks = all("h1, h2, p, th, td, code, pre, figcaption *, text").map((element) =>
    luminance(getComputedStyle(element)[element instanceof SVGElement ? "fill" : "color"]),
  );
  return {
    headline: document.querySelector("main > :first-child h1").textContent,
    text: document.body.innerText,
    foreign: all("script, img, iframe, a, [onerror]").map((element) => element.outerHTML),
    charts: all("polyline").filter((line) => line.getBBox().width > 0).length,
    marks: all(".mark").length,
    contrast: Math.min(...inks.map((ink) => Math.max(ink / background, background / ink))),
    dark: background < 0.2,
    overflows: document.documentElement.scrollWidth > innerWidth,
  };
}

async function main() {
  const browser = await chromium.launch({ executablePath: process.env.CHROME_PATH ?? "/usr/bin/chromium" });
  const seen = [];
  for (const [scheme, width] of Object.entries({ light: 1200, dark: 400 })) {
    // The page must be harmless without its policy too.
    const tab = await browser.newPage({ colorScheme: scheme, viewport: { width, height: 800 }, bypassCSP: true });
    const events = [];
    tab.on("request", (request) => request.isNavigationRequest() || events.push(request.url()));
    tab.on("dialog", (dialog) => (events.push("a dialog"), dialog.dismiss()));
    for (const file of readdirSync(".").filter((name) => name.endsWith(".html"))) {
      await tab.goto(pathToFileURL(file).href);
      const found = await tab.evaluate(look);
      seen.push({ ...found, page: file.replace(".html", ""), scheme, foreign: [...found.foreign, ...events.splice(0)] });
    }
  }
  await browser.close();
  console.log(JSON.stringify(seen));
}

main();
