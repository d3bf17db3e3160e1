// The page of a recording of leaks: the verdict, and for each leak the way into the saved heap.

import { ask, bytes, chain, count, element, facts, objectAddress, place, section, stack, table, tag } from "./parts.js";

/** @import { Column, Frame, HeapObject, Leaks, Page, Site } from "./types.js" */

/**
 * @param {Leaks} leaks
 * @param {boolean} hasHeap
 * @returns {Promise<Page>}
 */
export async function leaksPage({ headline, tone, result }, hasHeap) {
  const growing = result.sites.filter((site) => site.verdict === "growing");
  // Sites whose objects have one holder share a number, and the first of them is the code to change.
  const leaks = [...Map.groupBy(growing, (site) => site.leak ?? site).values()];
  const others = result.sites.filter((site) => site.verdict !== "growing");
  return {
    title: "Leaks",
    content: [
      element(`div.verdict.${tone}`, {}, element("h1", {}, headline), result.advice && element("p", {}, result.advice)),
      result.warnings.map((warning) => element("p.warning", {}, warning)),
      await Promise.all(leaks.map((sites) => leakCard(sites, hasHeap && sites[0].target === result.saved_heap?.target))),
      !hasHeap &&
        leaks.length > 0 &&
        element(
          "p.dim",
          {},
          "To look at the leaked objects, run again with ",
          element("code", {}, "--save-heap leak.heapsnapshot"),
          ".",
        ),
      others.length > 0 && section("Not leaking", "", table({ items: others, offset: 0, total: others.length }, otherColumns)),
    ],
  };
}

/** @param {Site} site */
function rate(site) {
  if (site.per_cycle !== undefined) return `${bytes(site.per_cycle)} a cycle`;
  return site.per_minute === undefined ? "" : `${bytes(site.per_minute)} a minute`;
}

/**
 * @param {Site[]} sites
 * @param {boolean} isInHeap whether the saved heap is that of their isolate
 */
async function leakCard([site, ...along], isInHeap) {
  /** @type {HeapObject | undefined} */
  const example = isInHeap && site.object_id ? await ask("object", { id: String(site.object_id) }) : undefined;
  const idOf = new Map(example?.chain.map((link) => [link.name, link.id]));
  const links = (site.retained_by ?? []).map((name) => ({ name, id: idOf.get(name) }));
  const call = site.added_at?.find((frame) => frame.source);
  const open =
    example && element("a.button.stop", { href: objectAddress(example.id) }, `Open a leaked ${example.class} @${example.id}`);
  return element(
    site.doubt ? "section.leak.unsure" : "section.leak.bad",
    {},
    element(
      "h2",
      {},
      tag(site.leak ? `Leak ${site.leak}` : "Uncertain"),
      element("code", {}, site.name),
      element("small", {}, place(call ?? site)),
      open,
    ),
    excerpt(call),
    site.fix && element("p.fix", {}, element("b", {}, "Fix: "), site.fix),
    facts([
      ["Grows by", rate(site)],
      ["Gained", bytes(site.bytes)],
      ["New entries", site.entries ? count(site.entries) : ""],
      ["Class", site.class],
      ["In", site.target],
      ["Along with", along.map((other) => other.name).join(", ")],
    ]),
    links.length > 0 && [element("h3", {}, "Held by"), chain(links, site.holder)],
    [site.doubt, site.note].map((text) => text && element("p", {}, text)),
    site.other_chains?.map((other) => [element("h3", {}, "Also held by"), chain(other.map((name) => ({ name })))]),
    site.added_at?.length ? [element("h3", {}, "Added at"), stack(site.added_at)] : null,
    site.stack?.length ? element("details", {}, element("summary", {}, "Allocated by"), stack(site.stack)) : null,
  );
}

/** @param {Frame | undefined} call */
function excerpt(call) {
  if (!call?.source) return null;
  const lines = call.source.map((text, i) => {
    const number = (call.source_line ?? 1) + i;
    return element(number === call.line ? "mark" : "span", {}, element("i", {}, String(number)), text);
  });
  return element("pre.source", { title: place(call) }, lines);
}

/** @type {Column<Site>[]} */
const otherColumns = [
  { title: "Function", cell: (site) => [element("code", {}, site.name), element("span.preview", {}, place(site))] },
  { title: "Verdict", cell: (site) => tag(site.verdict) },
  { title: "Bytes", numeric: true, cell: (site) => bytes(site.bytes) },
];
