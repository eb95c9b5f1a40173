// The heat map and the shrunk block. Pointing at an element in any part lights it up in all.

import { arrowKeys, figure, make, setTabStop } from "./dom.js";
import { bitGroups, hex, valueText } from "./numbers.js";

/**
 * @typedef {object} StoredValue
 * @property {string} name
 * @property {number[]} bits least significant first
 */

/**
 * @typedef {object} BlockElement
 * @property {number} expected
 * @property {number | null} actual
 * @property {boolean} wrong
 * @property {string} formula
 * @property {StoredValue[]} madeOf
 */

/**
 * @typedef {object} Block
 * @property {number[]} bytes
 * @property {string} output
 * @property {[name: string, offset: number, size: number][]} fields
 * @property {BlockElement[]} elements
 */

const FIELD_COLOURS = 6;

/**
 * @param {string} unit
 * @param {number[]} heat
 * @param {Block | null} block
 */
export function drawBlock(unit, heat, block) {
  const counts = heat.length > 0 ? heat : (block?.elements.map(({ wrong }) => +wrong) ?? []);
  const map = drawHeat(counts);
  const bytes = block && drawBytes(block);
  const list = block && drawElements(block);
  const inspector = make("div", "inspector");
  inspector.setAttribute("aria-live", "polite");

  const select = (/** @type {number} */ position) => {
    const element = block?.elements[position];
    const heading = make("h3", "", `${unit === "byte" ? "Byte" : "Element"} ${position}`);
    if (heat.length > 0) heading.append(make("small", "", ` ${timesWrong(heat[position] ?? 0)}`));
    inspector.replaceChildren(heading, ...(block && element ? inspect(block, element) : []));
    setTabStop(map.cells, map.cells[position]);
    light(map.cells, (at) => at === position);
    list?.rows.forEach((row, at) => row.classList.toggle("lit", at === position));
    const lit = new Set(element?.madeOf.flatMap(({ bits }) => bits));
    light(bytes?.bits ?? [], (bit) => lit.has(bit));
  };
  for (const targets of [map.cells, list?.rows ?? []]) {
    targets.forEach((target, position) => {
      target.addEventListener("pointerenter", () => select(position));
      target.addEventListener("focus", () => select(position));
    });
  }
  bytes?.cells.forEach((cell, index) => {
    const holds = (/** @type {StoredValue} */ { bits }) => bits.some((bit) => bit >> 3 === index);
    cell.addEventListener("pointerenter", () => {
      light(map.cells, (at) => block?.elements[at]?.madeOf.some(holds) ?? false, "fed");
    });
    cell.addEventListener("pointerleave", () => light(map.cells, () => false, "fed"));
  });
  const firstWrong = block?.elements.findIndex(({ wrong }) => wrong) ?? -1;
  select(Math.max(firstWrong >= 0 ? firstWrong : counts.findIndex((count) => count > 0), 0));

  const wrong = counts.filter((count) => count > 0).length;
  const lead = `${wrong} of ${counts.length} positions were wrong. Point at one, or use the arrow keys.`;
  const left = figure("Where in the block", lead, map.node, inspector);
  if (!bytes || !list) return make("div", "block", left);
  const right = figure(
    "The simplest block that fails",
    "Each byte with its bits, highest first. The bits that make the chosen element are lit.",
    bytes.node,
  );
  right.className = "bytes";
  return make("div", "block", left, right, list.node);
}

/**
 * @param {HTMLElement[]} nodes
 * @param {(index: number) => boolean} isLit
 */
function light(nodes, isLit, className = "lit") {
  nodes.forEach((node, index) => node.classList.toggle(className, isLit(index)));
}

/** @param {number} count */
function timesWrong(count) {
  if (count === 0) return "never wrong in this job";
  return `wrong ${count === 1 ? "once" : `${count.toLocaleString("en")} times`} in this job`;
}

/** @param {number[]} counts */
function drawHeat(counts) {
  const most = counts.reduce((a, b) => Math.max(a, b), 1);
  const grid = make("div", "heat");
  const cells = counts.map((count, position) => {
    if (position % 16 === 0) {
      grid.append(make("span", position % 32 === 0 ? "tick" : "tick half", String(position)));
    }
    const cell = grid.appendChild(make("button", count > 0 ? "hot" : ""));
    // The floor keeps a position that was wrong once in a million apart from a right one.
    if (count > 0) cell.style.setProperty("--heat", `${Math.round(35 + (65 * count) / most)}%`);
    cell.setAttribute("aria-label", `position ${position}, ${timesWrong(count)}`);
    return cell;
  });
  arrowKeys(grid, cells);
  const key = make("p", "key", make("i"), "never wrong", make("i", "ramp"), "seldom to often");
  return { node: make("div", "", grid, key), cells };
}

/** @param {Block} block */
function drawBytes({ bytes, fields }) {
  const bits = bytes.flatMap((byte) =>
    Array.from({ length: 8 }, (_, bit) => make("i", (byte >> bit) & 1 ? "one" : "")),
  );
  const cells = bytes.map((byte, index) => {
    const own = bits.slice(8 * index, 8 * index + 8).reverse();
    const cell = make("span", "byte", hex(byte, 2), make("span", "", ...own));
    cell.title = `byte ${index}: ${byte.toString(2).padStart(8, "0")}`;
    return cell;
  });
  /** @type {Block["fields"]} */
  const named = fields.length > 0 ? fields : [["block", 0, bytes.length]];
  const groups = named.map(([name, offset, size], index) => {
    const span = size === 1 ? `byte ${offset}` : `bytes ${offset}..=${offset + size - 1}`;
    const label = make("h3", "", name, make("small", "", ` ${span}`));
    const row = make("div", "", ...cells.slice(offset, offset + size));
    return make("div", `field colour-${index % FIELD_COLOURS}`, label, row);
  });
  return { node: make("div", "fields", ...groups), cells, bits };
}

/**
 * @param {Block} block
 * @param {BlockElement} element
 */
function inspect({ bytes, output }, { expected, actual, wrong, formula, madeOf }) {
  const facts = make("dl");
  const add = (/** @type {string} */ name, /** @type {(Node | string)[]} */ ...value) =>
    facts.append(make("dt", "", name), make("dd", "", ...value));
  const verdict = wrong ? "wrong" : actual === expected ? "right" : "allowed";
  const number = (/** @type {number | null} */ bits) => make("b", "", valueText(bits, output));
  add("formula", formula);
  add("expected", drawBits(expected, expected, output), number(expected));
  add("actual", drawBits(actual, expected, output), number(actual), make("em", verdict, verdict));
  const stored = madeOf.map(({ name, bits }) => {
    const raw = bits.reduceRight((sum, bit) => 2 * sum + ((bytes[bit >> 3] >> (bit & 7)) & 1), 0);
    return make("span", "stored", `${name} `, make("small", "", `0x${hex(raw, 1)}`));
  });
  add("made of", ...stored);
  return [facts];
}

/**
 * Sign, exponent and significand, with the bits that differ from `expected` marked.
 * @param {number | null} bits
 * @param {number} expected
 * @param {string} type
 */
function drawBits(bits, expected, type) {
  const widths = bitGroups(type);
  let next = widths.reduce((a, b) => a + b);
  const digit = () => {
    next--;
    if (bits === null) return "·";
    const text = String((bits >>> next) & 1);
    return ((bits ^ expected) >>> next) & 1 ? make("mark", "", text) : text;
  };
  const groups = widths.map((length) => make("span", "", ...Array.from({ length }, digit)));
  return make("span", "bits", ...groups);
}

/** @param {Block} block */
function drawElements({ elements, output }) {
  const digits = bitGroups(output).reduce((a, b) => a + b) / 4;
  const value = (/** @type {number | null} */ bits) => {
    const raw = make("small", "", bits === null ? "" : ` 0x${hex(bits, digits)}`);
    return make("td", "number", valueText(bits, output), raw);
  };
  const rows = elements.map(({ expected, actual, wrong, formula }, position) =>
    make(
      "tr",
      wrong ? "wrong" : "right",
      make("td", "number", String(position)),
      value(expected),
      value(actual),
      make("td", "", formula),
    ),
  );
  const headings = ["#", "Expected", "Actual"].map((text) => make("th", "number", text));
  const head = make("thead", "", make("tr", "", ...headings, make("th", "", "Formula")));
  const table = make("div", "tall scroll", make("table", "", head, make("tbody", "", ...rows)));
  table.tabIndex = 0;

  const wrong = elements.filter((element) => element.wrong).length;
  const showRight = Object.assign(make("input"), { type: "checkbox", checked: wrong === 0 });
  const node = figure("Expected and actual", `${wrong} of ${elements.length} wrong in this block. `, table);
  node.className = "elements";
  node.children[1].append(make("label", "", showRight, " Show the others too"));
  return { node, rows };
}
