// Shows the page that the address names, and takes the keyboard.

import { classesPage, classPage, findPage, heapPage, objectPage } from "./heap.js";
import { leaksPage } from "./leaks.js";
import { address, ask, currentRoute, element, nodesOf, objectAddress } from "./parts.js";

/** @import { OpenFile, Page } from "./types.js" */

/** @param {string} selector of something that index.html has */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

const main = part("main");
const searchField = /** @type {HTMLInputElement} */ (part("#search input"));

/** @type {OpenFile} */
const file = await ask("file");
const home = file.leaks ? "leaks" : "heap";

/** @type {Map<string, (parameters: URLSearchParams) => Promise<Page>>} */
const pages = new Map(
  file.has_heap
    ? Object.entries({ heap: heapPage, classes: classesPage, class: classPage, object: objectPage, find: findPage })
    : [],
);
const { leaks } = file;
if (leaks) pages.set("leaks", () => leaksPage(leaks, file.has_heap));

const tabs = [
  leaks && element("a", { href: address("leaks") }, "Leaks"),
  file.has_heap && element("a", { href: address("heap") }, "Heap"),
  file.has_heap && element("a", { href: address("classes") }, "Classes"),
  file.has_heap && element("a", { href: "ui/flamegraph" }, "Flame graph"),
  leaks && element("a", { href: "report" }, "Charts"),
].filter((tab) => tab instanceof HTMLElement);

/** Where each page that was left had been scrolled to, and which row had the focus. */
const left = new Map();
let shownHash = "";

async function show() {
  const { hash } = location;
  const { path, parameters } = currentRoute();
  main.ariaBusy = "true";
  const page = await load(path || home, parameters);
  if (hash !== location.hash) return; // the user has moved on
  const isSamePage = page.title === main.dataset.title;
  left.set(shownHash, { top: scrollY, row: rows().findIndex((row) => row === document.activeElement) });
  shownHash = hash;
  main.replaceChildren(...nodesOf([file.warnings.map((warning) => element("p.warning", {}, warning)), page.content]));
  main.dataset.title = page.title;
  main.ariaBusy = "false";
  document.title = `${page.title} · ${file.name} · heapspy`;
  for (const tab of tabs) tab.ariaCurrent = tab.getAttribute("href") === address(path || home) ? "page" : null;
  searchField.value = path === "find" ? (parameters.get("q") ?? "") : "";
  restorePlace(left.get(hash), isSamePage, parameters.get("list"));
}

/**
 * @param {string} path
 * @param {URLSearchParams} parameters
 * @returns {Promise<Page>}
 */
async function load(path, parameters) {
  try {
    const page = pages.get(path);
    if (!page) throw new Error("This file has no such page.");
    return await page(parameters);
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    return { title: "Not found", content: element("p.warning", { role: "alert" }, message) };
  }
}

/**
 * @param {{ top: number, row: number } | undefined} earlier
 * @param {boolean} isSamePage whether only a list's order or part has changed
 * @param {string | null} list
 */
function restorePlace(earlier, isSamePage, list) {
  (rows()[earlier?.row ?? -1] ?? main).focus({ preventScroll: true });
  const changed = list && document.getElementById(list);
  if (changed) changed.scrollIntoView({ block: "nearest" });
  else scrollTo(0, isSamePage ? 0 : (earlier?.top ?? 0));
}

/** The links that j and k stop at. */
const rows = () => [...main.querySelectorAll("a")].filter((link) => link.classList.contains("stop"));

/** @param {number} step */
function moveFocus(step) {
  const all = rows();
  const next = all.findIndex((row) => row === document.activeElement) + step;
  all[Math.max(0, Math.min(next, all.length - 1))]?.focus();
}

/** @type {Map<string, () => void>} */
const keys = new Map(
  Object.entries({
    "/": () => searchField.select(),
    j: () => moveFocus(1),
    k: () => moveFocus(-1),
    Backspace: () => history.back(),
  }),
);
tabs.forEach((tab, i) => keys.set(String(i + 1), () => tab.click()));

addEventListener("keydown", (event) => {
  if (event.target === searchField) {
    if (event.key === "Escape") main.focus();
    return;
  }
  const action = keys.get(event.key);
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (event.key === "/") searchField.focus();
  action();
});

part("#search").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = searchField.value.trim();
  if (text) location.hash = /^@\d+$/.test(text) ? objectAddress(Number(text.slice(1))) : address("find", { q: text });
});

const { style } = document.documentElement;
style.colorScheme = localStorage.getItem("scheme") ?? "";
part("#theme").addEventListener("click", () => {
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  localStorage.setItem("scheme", style.colorScheme);
});

part("#file").textContent = file.name;
part("#tabs").append(...tabs);
part("#last-tab").textContent = String(tabs.length);
part("#search").hidden = !file.has_heap;
part("#masked").hidden = !file.masked;
history.scrollRestoration = "manual";
addEventListener("hashchange", show);
await show();
