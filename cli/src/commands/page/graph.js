// Lays tasks out from left to right, each after all that it waits for.

import { fill, make } from "./elements.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [200, 56, 48, 12, 12];

/** @param {string} name @param {Record<string, string | number>} attributes @param {Element[]} parts */
function shape(name, attributes, ...parts) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, `${value}`);
  element.append(...parts);
  return element;
}

/**
 * The column and the row of each node. What is in a circle goes where it is first met.
 * @param {number[]} nodes @param {{ first: number, then: number }[]} arrows
 */
function arrange(nodes, arrows) {
  /** @type {Map<number, number[]>} */
  const before = new Map(nodes.map((it) => [it, []]));
  for (const { first, then } of arrows) before.get(then)?.push(first);
  /** @type {Map<number, number>} */
  const columns = new Map();
  /** @type {(node: number) => number} */
  const column = (node) => {
    if (!columns.has(node)) columns.set(node, -1).set(node, 1 + Math.max(-1, ...(before.get(node) ?? []).map(column)));
    return columns.get(node) ?? 0;
  };
  const linked = new Set(arrows.flatMap((it) => [it.first, it.then]));
  /** @type {Map<number, [number, number]>} */
  const places = new Map();
  /** @type {number[]} */
  const heights = [];
  /** Beside the highest of those before it, if there is room. @param {number} node */
  const wanted = (node) => Math.min(...(before.get(node) ?? []).map((it) => places.get(it)?.[1] ?? Infinity), Infinity);
  const count = 1 + Math.max(0, ...[...linked].map(column));
  for (let at = 0; at < count; at++) {
    for (const node of [...linked].filter((it) => column(it) === at).sort((a, b) => wanted(a) - wanted(b) || 0)) {
      const row = Math.max(heights[at] ?? 0, Number.isFinite(wanted(node)) ? wanted(node) : 0);
      places.set(node, [at, row]);
      heights[at] = row + 1;
    }
  }
  // Those with no links fill the rows below.
  const top = Math.max(0, ...heights.filter(Boolean));
  nodes.filter((it) => !linked.has(it)).forEach((node, at) => places.set(node, [at % count, top + Math.floor(at / count)]));
  return places;
}

/**
 * An arrow leads from what is done first to what follows. A dashed one leads from a part to its parent.
 * @template T @param {HTMLElement} frame @param {(?T)[]} items @param {[number, string, number][]} links
 * @param {(item: T) => HTMLElement} draw
 */
export function drawGraph(frame, items, links, draw) {
  const nodes = items.flatMap((it, at) => (it ? [at] : []));
  const arrows = links
    .filter(([from, kind, to]) => kind !== "found-in" && items[from] && items[to])
    .map(([from, kind, to]) => (kind === "after" ? { first: to, then: from, kind } : { first: from, then: to, kind }));
  const places = arrange(nodes, arrows);
  const corner = (/** @type {number} */ node) => (places.get(node) ?? [0, 0]).map((it, axis) => MARGIN + it * (axis ? HEIGHT + GAP_Y : WIDTH + GAP_X));
  const [width, height] = [WIDTH, HEIGHT].map((size, axis) => size + MARGIN + Math.max(0, ...nodes.map((it) => corner(it)[axis])));

  const [sheet] = fill(frame, [null], () => make("div", make("div"), make("div")));
  Object.assign(sheet.style, { width: `${width}px`, height: `${height}px` });
  const curves = arrows.map(({ first, then, kind }) => {
    const [[x1, y1], [x2, y2]] = [corner(first), corner(then)].map(([x, y], end) => [end ? x : x + WIDTH, y + HEIGHT / 2]);
    return [kind, `M${x1} ${y1}C${x1 + GAP_X / 2} ${y1} ${x2 - GAP_X / 2} ${y2} ${x2} ${y2}`];
  });
  fill(sheet.children[0], [{ width, height, curves }], () => {
    const head = shape("marker", { id: "head", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" }, shape("path", { d: "M0 0L6 3L0 6Z" }));
    const paths = curves.map(([kind, d]) => shape("path", { class: kind, d, "marker-end": "url(#head)" }));
    return make("div", shape("svg", { width, height, "aria-hidden": "true" }, head, ...paths));
  });
  fill(sheet.children[1], nodes.map((it) => /** @type {T} */ (items[it])), draw).forEach((element, at) => {
    const [left, top] = corner(nodes[at]);
    Object.assign(element.style, { left: `${left}px`, top: `${top}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` });
  });
}
