// Draws the dominator tree as nested boxes whose areas are retained sizes.

import { address, bytes, count, element, objectAddress, share } from "./parts.js";

/** @import { Branch, Tree } from "./types.js" */
/** @typedef {{ x: number, y: number, width: number, height: number }} Box */

// In pixels: the line for a box's name, its margin around the boxes in it, and the smallest box that is drawn.
const LABEL = 21;
const MARGIN = 3;
const SMALLEST = 5;
const SMALLEST_LABELLED = 44;
const MOST = 0.7;
const HUES = [250, 175, 55, 310, 135, 20, 215, 90];

/** @param {Tree} tree */
export function treemap(tree) {
  const map = element("div.treemap");
  new ResizeObserver(() => {
    const box = { x: 0, y: 0, width: map.clientWidth, height: map.clientHeight };
    map.replaceChildren(...draw(tree, box, { total: tree.retained, depth: 0 }));
  }).observe(map);
  return map;
}

/**
 * Draws the children of a branch. What is left of the box stands for its own bytes, and for parts too small to see.
 * @param {Branch} branch
 * @param {Box} box
 * @param {{ total: number, depth: number, hue?: number }} style
 * @returns {HTMLElement[]}
 */
function draw(branch, box, style) {
  const children = branch.children ?? [];
  const sizes = children.map((child) => child.retained);
  const boxes = squarify(sizes, branch.retained, box);
  return children.flatMap((child, i) => {
    const { width, height } = boxes[i];
    if (Math.min(width, height) < SMALLEST) return [];
    // Colours tell the large parts apart. One that is most of the picture passes that on to its own parts.
    const isMost = style.hue === undefined && child.retained > style.total * MOST;
    const hue = style.hue ?? HUES[(i + 3 * style.depth) % HUES.length];
    const tile = drawTile(child, boxes[i], hue, style);
    const hasRoom = width >= SMALLEST_LABELLED && height >= 2 * LABEL;
    tile.classList.toggle("one-line", !hasRoom || Boolean(child.children));
    if (!hasRoom) return [tile];
    const inside = { x: boxes[i].x + MARGIN, y: boxes[i].y + LABEL, width: width - 2 * MARGIN, height: height - LABEL - MARGIN };
    return [tile, ...draw(child, inside, { total: style.total, depth: style.depth + 1, hue: isMost ? undefined : hue })];
  });
}

/**
 * @param {Branch} branch
 * @param {Box} box
 * @param {number} hue
 * @param {{ total: number, depth: number }} style
 */
function drawTile(branch, { x, y, width, height }, hue, { total, depth }) {
  const href = branch.children || !branch.id ? address("heap", { zoom: branch.key }) : objectAddress(branch.id);
  const name = branch.count > 1 ? `${branch.name} ×${count(branch.count)}` : branch.name;
  const title = `${name}\n${bytes(branch.retained)}, ${share(branch.retained, total)}`;
  const labelled = width >= SMALLEST_LABELLED && height >= LABEL - MARGIN;
  const tile = element(
    "a.tile",
    { href, title },
    labelled && [element("span", {}, name), element("i", {}, bytes(branch.retained))],
  );
  if (!labelled) tile.tabIndex = -1;
  Object.assign(tile.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
  tile.style.setProperty("--hue", String(hue));
  tile.style.setProperty("--depth", String(Math.min(depth, 5)));
  return tile;
}

/**
 * The squarified layout of Bruls, Huizing and van Wijk: a row along the short side takes boxes for as long as that makes them squarer.
 * @param {number[]} sizes the largest first
 * @param {number} total the size that would fill the box
 * @param {Box} box
 */
function squarify(sizes, total, box) {
  const areas = sizes.map((size) => (size / total) * box.width * box.height);
  /** @type {Box[]} */
  const boxes = [];
  let rest = box;
  while (boxes.length < areas.length) {
    const side = Math.min(rest.width, rest.height);
    const row = squarestRow(areas.slice(boxes.length), side);
    const thickness = sum(row) / side;
    const isColumn = rest.width >= rest.height;
    let along = 0;
    for (const area of row) {
      const length = area / thickness;
      boxes.push(
        isColumn
          ? { x: rest.x, y: rest.y + along, width: thickness, height: length }
          : { x: rest.x + along, y: rest.y, width: length, height: thickness },
      );
      along += length;
    }
    rest = isColumn
      ? { ...rest, x: rest.x + thickness, width: rest.width - thickness }
      : { ...rest, y: rest.y + thickness, height: rest.height - thickness };
  }
  return boxes;
}

/**
 * @param {number[]} areas
 * @param {number} side
 */
function squarestRow(areas, side) {
  const worstRatio = (/** @type {number} */ length) => {
    const thicknessSquared = (sum(areas.slice(0, length)) / side) ** 2;
    return Math.max(areas[0] / thicknessSquared, thicknessSquared / areas[length - 1]);
  };
  let length = 1;
  while (length < areas.length && worstRatio(length + 1) <= worstRatio(length)) length++;
  return areas.slice(0, length);
}

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
