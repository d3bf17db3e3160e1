// The pages of a heap: its holders, its classes, one class, one object, and a search.

import { address, ask, bytes, chain, count, element, facts, objectAddress, objectLink, place, plural } from "./parts.js";
import { section, share, shortChain, sizeBar, stack, table, tag } from "./parts.js";
import { treemap } from "./treemap.js";

/** @import { Class, Column, Found, Group, HeapObject, Instances, Item, List, Overview, Page, Reference, Tree } from "./types.js" */

const RETAINED = "What would be freed with it";
const SHALLOW = "Its own bytes";
const LONGEST_IN_HEADING = 40;

/**
 * @param {URLSearchParams} parameters
 * @returns {Promise<Page>}
 */
export async function heapPage(parameters) {
  /** @type {[Overview, Tree]} */
  const [overview, tree] = await Promise.all([ask("overview"), ask("tree", parameters)]);
  const [largest] = overview.holders;
  const headline = element(
    "h1",
    {},
    `${bytes(overview.bytes)} in ${plural(overview.objects, "object")}`,
    largest?.chain.length > 0 &&
      element(
        "small",
        {},
        `${share(largest.retained, overview.bytes)} is held by `,
        element("code", {}, largest.chain.at(-1)?.name),
      ),
  );
  const lists = [
    section("Largest holders", "where memory piles up", groups(overview.holders, overview.bytes, "object")),
    overview.detached.length > 0 &&
      section("Detached DOM", "in no document, and still held", groups(overview.detached, overview.bytes, "tree")),
  ];
  const picture = section("Retained size", "click to zoom", zoomTrail(tree), treemap(tree));
  return { title: "Heap", content: [headline, element("div.split", {}, element("div", {}, lists), picture)] };
}

/** @param {Tree} tree */
function zoomTrail(tree) {
  const steps = [...tree.above, tree].map(({ key, name }) =>
    element(
      "li",
      {},
      element(key === tree.key ? "a.last" : "a", { href: address("heap", { zoom: key || "" }) }, key ? name : "whole heap"),
    ),
  );
  const open =
    tree.id &&
    element(
      "a",
      { href: objectAddress(tree.id) },
      tree.count > 1 ? `Open the largest of ${count(tree.count)}` : "Open this object",
    );
  return element("div.trail", {}, element("ol.chain", {}, steps), element("span.dim", {}, bytes(tree.retained)), open || null);
}

/**
 * @param {Group[]} list
 * @param {number} whole
 * @param {string} noun what a group's count counts
 */
function groups(list, whole, noun) {
  if (list.length === 0) return element("p.dim", {}, "Nothing stands out.");
  const rows = list.map((group) => {
    const words = group.chain.map((link) => link.name);
    const name = element("a.stop", { href: objectAddress(group.id) }, element("b", {}, words.at(-1) ?? `@${group.id}`));
    return element(
      "li",
      {},
      element("div", {}, name, shortChain(words.slice(0, -1))),
      element("div.number", {}, sizeBar(group.retained, whole), element("span.dim", {}, plural(group.count, noun))),
    );
  });
  return element("ol.holders", {}, rows);
}

/**
 * @param {URLSearchParams} parameters
 * @returns {Promise<Page>}
 */
export async function classesPage(parameters) {
  /** @type {[Overview, List<Class>]} */
  const [overview, classes] = await Promise.all([ask("overview"), ask("classes", parameters)]);
  const heading = element("h1", {}, "Classes", element("small", {}, "Classes retain each other, so their sizes overlap."));
  return { title: "Classes", content: [heading, element("section", {}, classTable(classes, overview.bytes))] };
}

/**
 * @param {List<Class>} classes
 * @param {number} whole
 */
function classTable(classes, whole) {
  return table(classes, [
    { title: "Class", sort: "name", cell: (c) => [classLink(c.name), element("span.preview", { title: place(c) }, place(c))] },
    { title: "Count", sort: "count", numeric: true, cell: (c) => count(c.count) },
    { title: "Shallow", sort: "shallow", hint: SHALLOW, numeric: true, cell: (c) => bytes(c.shallow) },
    { title: "Retained", sort: "retained", hint: RETAINED, numeric: true, cell: (c) => sizeBar(c.retained, whole) },
  ]);
}

/** @param {string} name */
const classLink = (name) => element("a.stop", { href: address("class", { name }) }, element("b", {}, name));

/**
 * @param {number} whole
 * @returns {Column<Item>[]}
 */
function sizeColumns(whole) {
  return [
    { title: "Shallow", sort: "shallow", hint: SHALLOW, numeric: true, cell: (item) => bytes(item.shallow) },
    { title: "Retained", sort: "retained", hint: RETAINED, numeric: true, cell: (item) => sizeBar(item.retained, whole) },
  ];
}

/** @type {Column<Item>} */
const objectColumn = {
  title: "Object",
  sort: "id",
  hint: "Sorts the highest id first: in V8's snapshots, the youngest",
  cell: objectLink,
};

/**
 * @param {URLSearchParams} parameters
 * @returns {Promise<Page>}
 */
export async function classPage(parameters) {
  /** @type {Instances} */
  const { rows, objects, groups: chains } = await ask("class", parameters);
  const figures = rows.map((row) =>
    facts([
      ["Objects", count(row.count)],
      ["Retained", bytes(row.retained)],
      ["Shallow", bytes(row.shallow)],
      ["Source", place(row)],
    ]),
  );
  const held = chains.items.map((group) =>
    element(
      "li",
      {},
      chain(group.chain),
      element("div.number", {}, element("b", {}, plural(group.count, "object")), element("span.dim", {}, bytes(group.retained))),
    ),
  );
  const more = chains.total - chains.items.length;
  return {
    title: rows[0].name,
    content: [
      element("h1", {}, element("code", {}, rows[0].name), element("small", {}, "class")),
      figures,
      section("Held by", more > 0 ? `the commonest of ${count(chains.total)} chains` : "", element("ol.holders", {}, held)),
      section("Objects", "", table(objects, [objectColumn, ...sizeColumns(rows[0].retained)])),
    ],
  };
}

/** @type {Column<Reference>} */
const referenceColumn = {
  title: "Reference",
  cell: (r) => [element(isOwn(r) ? "code" : "code.dim", {}, r.name), !isOwn(r) && tag(r.type)],
};

/** @param {Reference} reference */
const isOwn = ({ type }) => type !== "internal" && type !== "weak";

/** @type {Column<Reference>} */
const freesColumn = {
  title: "Frees",
  hint: "What is freed if only this reference goes: nothing, if another still holds the object",
  numeric: true,
  cell: (r) => (r.frees > 0 ? element("b.frees", {}, bytes(r.frees)) : element("span.dim", {}, "–")),
};

/**
 * @param {URLSearchParams} parameters
 * @returns {Promise<Page>}
 */
export async function objectPage(parameters) {
  /** @type {HeapObject} */
  const o = await ask("object", parameters);
  const heldColumns = [referenceColumn, objectColumn, freesColumn, ...sizeColumns(o.retained)];
  /** @type {Column<Reference>[]} */
  const retainerColumns = [
    referenceColumn,
    objectColumn,
    { title: "Held by", cell: (r) => shortChain(r.retained_by ?? []) },
    freesColumn,
  ];
  const ofClass = element(
    "a",
    { href: address("class", { name: o.class }), title: "All objects of this class" },
    element("code", {}, o.class),
  );
  const isShort = o.preview !== undefined && o.preview.length <= LONGEST_IN_HEADING;
  return {
    title: `${o.class} @${o.id}`,
    content: [
      element("h1", {}, ofClass, isShort && element("code", {}, o.preview), element("small", {}, `@${o.id}`)),
      !isShort && o.preview && element("pre", {}, o.preview),
      facts([
        ["Retained", bytes(o.retained)],
        ["Shallow", bytes(o.shallow)],
        ["Objects kept", count(o.objects)],
        [
          "Freed with",
          o.dominator && element("a", { href: objectAddress(o.dominator.id) }, `${o.dominator.class} @${o.dominator.id}`),
        ],
        ["Source", place(o)],
      ]),
      section("Held by", "the shortest chain", chain(o.chain)),
      o.stack && section("Allocated by", "", stack(o.stack)),
      listSection("Retainers", "all that refers to it", o.retainers, retainerColumns),
      listSection("Variables", "what this closure keeps, used or not", o.variables, heldColumns),
      listSection("Edges", "what it refers to", o.edges, heldColumns),
      listSection("Dominated", "what is freed with it", o.dominated, [objectColumn, ...sizeColumns(o.retained)]),
    ],
  };
}

/**
 * @template T
 * @param {string} title which in lower case is the list's name on the server
 * @param {string} explanation
 * @param {List<T>} list
 * @param {Column<T>[]} columns
 */
function listSection(title, explanation, list, columns) {
  if (list.total === 0) return null;
  const made = section(title, `${count(list.total)} · ${explanation}`, table(list, columns, title.toLowerCase()));
  made.id = title.toLowerCase();
  return made;
}

/**
 * @param {URLSearchParams} parameters
 * @returns {Promise<Page>}
 */
export async function findPage(parameters) {
  const text = parameters.get("q") ?? "";
  /** @type {[List<Found>, List<Class>]} */
  const [found, classes] = await Promise.all([ask("find", parameters), ask("classes", { q: text })]);
  /** @type {Column<Found>[]} */
  const columns = [
    objectColumn,
    { title: "Match", cell: (f) => tag(f.match) },
    { title: "Held by", cell: (f) => shortChain(f.retained_by) },
    ...sizeColumns(Math.max(...found.items.map((f) => f.retained))),
  ];
  const classLinks = classes.items
    .slice(0, 12)
    .map((c) => element("li", {}, classLink(c.name), element("span.dim", {}, ` ×${count(c.count)}`)));
  return {
    title: `Search for ${text}`,
    content: [
      element("h1", {}, element("code", {}, text), element("small", {}, `is in ${plural(found.total, "object")}`)),
      classLinks.length > 0 && section("Classes", "", element("ul.inline", {}, classLinks)),
      found.total > 0
        ? section("Objects", "whole names first", table(found, columns))
        : element(
            "p.dim",
            {},
            "Only classes are found in any case of letters. A snapshot has the first 1,024 characters of each string.",
          ),
    ],
  };
}
