// The pieces that pages are made of. Text from a heap only ever becomes a text node or an attribute's value.

/** @import { Child, Column, Frame, Item, Link, List } from "./types.js" */

/**
 * @param {string} tag with its classes, as in "td.number"
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes.filter(Boolean));
  for (const [attribute, value] of Object.entries(attributes)) made.setAttribute(attribute, value);
  made.append(...nodesOf(children));
  return made;
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
export function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  return child ? [child] : [];
}

/**
 * @param {string} question
 * @param {URLSearchParams | Record<string, string>} [parameters]
 * @returns {Promise<any>}
 */
export async function ask(question, parameters) {
  const reply = await fetch(`api/${question}?${new URLSearchParams(parameters)}`).catch(() => {
    throw new Error("heapspy has stopped. Run heapspy view again.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

/** All that decides a page is in the address after #, so that it can be reloaded and Back leads to it. */
export function currentRoute() {
  const [path, query = ""] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, parameters: new URLSearchParams(query) };
}

/**
 * @param {string} path
 * @param {Record<string, string | number>} [parameters]
 */
export function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return query.size > 0 ? `#/${path}?${query}` : `#/${path}`;
}

/** @param {Record<string, string | number>} changes */
function sameAddressWith(changes) {
  const { path, parameters } = currentRoute();
  return address(path, { ...Object.fromEntries(parameters), ...changes });
}

/** @param {number} id */
export const objectAddress = (id) => address("object", { id });

/** @param {number} n */
export const count = (n) => n.toLocaleString("en-US");

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} size */
export function bytes(size) {
  if (size < 1024) return `${Math.round(size)} B`;
  const power = Math.floor(Math.log2(size) / 10);
  return `${(size / 1024 ** power).toFixed(1)} ${"KMGTP"[power - 1]}iB`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export const share = (part, whole) => `${((100 * part) / Math.max(whole, 1)).toFixed(1)}%`;

/** @param {{ file?: string, line?: number }} at */
export const place = ({ file = "", line }) => (file && line ? `${file}:${line}` : file);

/**
 * A size, over a bar that shows its share.
 * @param {number} size
 * @param {number} whole
 */
export function sizeBar(size, whole) {
  const bar = element("span.size", { title: `${count(size)} bytes, ${share(size, whole)}` }, bytes(size));
  bar.style.setProperty("--share", share(size, whole));
  return bar;
}

/** @param {Item} item */
export function objectLink(item) {
  return [
    element("a.stop", { href: objectAddress(item.id) }, element("b", {}, item.class), element("span.id", {}, ` @${item.id}`)),
    item.preview && element("span.preview", { title: item.preview }, item.preview),
  ];
}

/**
 * @param {Link[]} links
 * @param {string} [growing] the step that grows
 */
export function chain(links, growing) {
  if (links.length === 0) return element("p.dim", {}, "Only weak references or the inspector hold it.");
  const marked = growing ? links.findLastIndex((link) => link.name === growing) : links.length - 1;
  const steps = links.map(({ name, id }, i) => {
    const tone = i !== marked ? "" : growing ? "growing" : "last";
    const step = id === undefined ? element(`code.${tone}`, {}, name) : element(`a.${tone}`, { href: objectAddress(id) }, name);
    return element("li", {}, step);
  });
  return element("ol.chain", {}, steps);
}

/** @param {string[]} words a chain, of which a table has room only for the ends */
export function shortChain(words) {
  const kept = words.length > 4 ? [words[0], "…", ...words.slice(-2)] : words;
  return element("span.dim", { title: words.join(" → ") }, kept.join(" → "));
}

/** @param {Frame[]} frames the innermost first */
export function stack(frames) {
  const rows = frames.map((frame) =>
    element(
      frame.package ? "li.dim" : "li",
      {},
      element("b", {}, frame.name || "(anonymous)"),
      element("span.dim", {}, place(frame)),
      frame.package && tag(frame.package),
    ),
  );
  return element("ol.stack", {}, rows);
}

/** @param {string} text */
export const tag = (text) => element("span.tag", {}, text);

/**
 * @param {string} title
 * @param {string} explanation
 * @param {Child[]} content
 */
export function section(title, explanation, ...content) {
  return element("section", {}, element("h2", {}, title, explanation && element("small", {}, explanation)), content);
}

/** @param {[string, Child][]} figures */
export function facts(figures) {
  const shown = figures.filter(([, value]) => value);
  return element(
    "dl.facts",
    {},
    shown.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))),
  );
}

/**
 * One page of a list, with headings that sort it and links to its other pages.
 * @template T
 * @param {List<T>} list
 * @param {Column<T>[]} columns
 * @param {string} [name] tells the list from others on the page
 */
export function table(list, columns, name = "") {
  const { parameters } = currentRoute();
  const sort = ((parameters.get("list") ?? "") === name && parameters.get("sort")) || "retained";
  const headings = columns.map((column) => {
    const label = column.sort
      ? element("a", { href: sameAddressWith({ list: name, sort: column.sort, offset: "" }) }, column.title)
      : column.title;
    const heading = element(column.numeric ? "th.number" : "th", { title: column.hint ?? "" }, label);
    if (column.sort === sort) heading.ariaSort = sort === "name" ? "ascending" : "descending";
    return heading;
  });
  const rows = list.items.map((row) =>
    element(
      "tr",
      {},
      columns.map((column) => element(column.numeric ? "td.number" : "td", {}, column.cell(row))),
    ),
  );
  const whole = element("table", {}, element("thead", {}, element("tr", {}, headings)), element("tbody", {}, rows));
  return [element("div.scroll", {}, whole), pager(list, { list: name, sort })];
}

const PAGE_LENGTH = 50;

/**
 * @param {List<unknown>} list
 * @param {Record<string, string>} kept
 */
function pager({ items, offset, total }, kept) {
  if (items.length === total) return null;
  const end = offset + items.length;
  return element(
    "p.pager",
    {},
    `${count(offset + 1)}–${count(end)} of ${count(total)}`,
    offset > 0 && element("a", { href: sameAddressWith({ ...kept, offset: Math.max(offset - PAGE_LENGTH, 0) }) }, "Previous"),
    end < total && element("a", { href: sameAddressWith({ ...kept, offset: end }) }, "Next"),
  );
}
