// The heat map and the shrunk block. Pointing at an element in any part lights it up in all.

import { arrowKeys, figure, make, setTabStop } from "./dom.js";
import { bitGroups, hex, inRuns, valueText } from "./numbers.js";
import { light } from "./selection.js";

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

/**
 * @typedef {object} Heat
 * @property {number[]} counts the job's wrong outputs at each position
 * @property {import("./numbers.js").Run[]} unprobed
 * @property {number} mismatches all of the job's wrong outputs, with a position or without
 */

const FIELD_COLOURS = 6;

/**
 * @param {string} unit
 * @param {Heat} heat
 * @param {Block | null} block
 * @param {import("./selection.js").Selection} selection
 */
export function drawBlock(unit, heat, block, selection) {
  const isOfJob = heat.counts.length > 0;
  const counts = isOfJob ? heat.counts : (block?.elements.map(({ wrong }) => +wrong) ?? []);
  const isUnprobed = (/** @type {number} */ at) => isOfJob && inRuns(heat.unprobed, at);
  const state = (/** @type {number} */ at) => {
    if (!isOfJob) return counts[at] > 0 ? "wrong in this block" : "right in this block";
    return isUnprobed(at) ? "never probed alone" : timesWrong(counts[at] ?? 0);
  };
  const map = drawHeat(counts, isUnprobed, state, isOfJob);
  const bytes = block && drawBytes(block);
  const list = block && drawElements(block);
  const inspector = make("div", "inspector");
  inspector.setAttribute("aria-live", "polite");

  selection.onChange(({ position, bits = [] }, isPinned) => {
    const element = position === undefined ? undefined : block?.elements[position];
    const chosen = new Set(element?.madeOf.flatMap((value) => value.bits) ?? bits);
    light(bytes?.bits ?? [], (bit) => chosen.has(bit));
    light(map.cells, (at) => at === position);
    light(list?.rows ?? [], (at) => at === position);
    const holds = (/** @type {StoredValue} */ value) => value.bits.some((bit) => bits.includes(bit));
    light(map.cells, (at) => block?.elements[at]?.madeOf.some(holds) ?? false, "fed");
    if (position === undefined) return;
    setTabStop(map.cells, map.cells[position]);
    const heading = make("h3", "", `${unit === "byte" ? "Byte" : "Element"} ${position}`);
    if (isPinned) heading.append(" ", make("span", "tag", "pinned"));
    inspector.replaceChildren(heading);
    if (isOfJob) inspector.append(make("p", "", make("small", "", "In the whole job: "), state(position)));
    if (block && element) {
      inspector.append(make("small", "", "In the simplest block that fails:"), ...inspect(block, element));
    }
  });
  for (const targets of [map.cells, list?.rows ?? []]) {
    targets.forEach((target, position) => selection.offer(target, { position }));
  }
  bytes?.cells.forEach((cell, index) => {
    selection.offer(cell, { bits: Array.from({ length: 8 }, (_, bit) => 8 * index + bit) });
  });
  const firstWrong = block?.elements.findIndex(({ wrong }) => wrong) ?? -1;
  const position = Math.max(firstWrong >= 0 ? firstWrong : counts.findIndex((count) => count > 0), 0);
  selection.choose({ position });

  const left = figure("Where in the block", heatLead(counts, heat, isUnprobed), map.node, inspector);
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
 * @param {number[]} counts
 * @param {Heat} heat
 * @param {(at: number) => boolean} isUnprobed
 */
function heatLead(counts, { counts: ofJob, mismatches }, isUnprobed) {
  const wrong = counts.filter((count) => count > 0).length;
  const unprobed = counts.filter((_, at) => isUnprobed(at)).length;
  const [placed, all] = [ofJob.reduce((a, b) => a + b, 0), mismatches].map((n) => n.toLocaleString("en"));
  const sentences = [
    `${wrong} of ${counts.length} positions were wrong in ${ofJob.length > 0 ? "the job" : "one block"}.`,
    unprobed > 0 ? `${unprobed} were never probed alone.` : "",
    ofJob.length > 0 && placed !== all ? `The map counts the ${placed} of ${all} wrong results that come from one position.` : "",
    "Point at one or use the arrow keys; click to pin it.",
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @param {number} count */
function timesWrong(count) {
  return count === 0 ? "never wrong" : `wrong ${count === 1 ? "once" : `${count.toLocaleString("en")} times`}`;
}

/**
 * @param {number[]} counts
 * @param {(at: number) => boolean} isUnprobed
 * @param {(at: number) => string} state
 * @param {boolean} isOfJob
 */
function drawHeat(counts, isUnprobed, state, isOfJob) {
  const most = counts.reduce((a, b) => Math.max(a, b), 1);
  const grid = make("div", "heat");
  const cells = counts.map((count, position) => {
    if (position % 16 === 0) {
      grid.append(make("span", position % 32 === 0 ? "tick" : "tick half", String(position)));
    }
    const cell = grid.appendChild(make("button", count > 0 ? "hot" : isUnprobed(position) ? "unprobed" : ""));
    // The floor keeps a position that was wrong once in a million apart from a right one.
    if (count > 0) cell.style.setProperty("--heat", `${Math.round(35 + (65 * count) / most)}%`);
    cell.setAttribute("aria-label", `position ${position}, ${state(position)}`);
    return cell;
  });
  arrowKeys(grid, cells);
  const [right, wrong] = isOfJob ? ["never wrong", "seldom to often"] : ["right", "wrong"];
  const key = make("p", "key", make("i"), right, make("i", "ramp"), wrong);
  if (grid.querySelector(".unprobed")) key.append(make("i", "unprobed"), "never probed alone");
  return { node: make("div", "", grid, key), cells };
}

/** @param {Block} block */
function drawBytes({ bytes, fields }) {
  const bits = bytes.flatMap((byte) =>
    Array.from({ length: 8 }, (_, bit) => make("i", (byte >> bit) & 1 ? "one" : "")),
  );
  const cells = bytes.map((byte, index) => {
    const own = bits.slice(8 * index, 8 * index + 8).reverse();
    const cell = make("button", "byte", hex(byte, 2), make("span", "", ...own));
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
  const node = make("div", "fields", ...groups);
  arrowKeys(node, cells);
  setTabStop(cells, cells[0]);
  return { node, cells, bits };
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
