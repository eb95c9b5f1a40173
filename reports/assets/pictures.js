// Unpacks what src/html/pictures.rs stored, and draws a failure's pictures.

import { drawBlock } from "./block.js";
import { drawOutputs } from "./outputs.js";
import { newSelection } from "./selection.js";
import { drawWiring } from "./wiring.js";

/**
 * @typedef {object} Makeup
 * @property {import("./block.js").Block["fields"]} fields
 * @property {[name: string, ranges: [start: number, end: number][]][]} values
 * @property {number[][]} depends
 */

/**
 * @typedef {object} PackedBlock
 * @property {number} makeup an index into `shared`, as each of `formulas` is
 * @property {number[]} bytes
 * @property {string} output
 * @property {number[]} expected
 * @property {(number | null)[]} actual
 * @property {import("./numbers.js").Run[]} wrong
 * @property {number[]} formulas
 */

/**
 * @typedef {object} PackedTriage
 * @property {string} unit what a position in the block is: an element, or in a repack a byte
 * @property {number} length
 * @property {import("./block.js").Heat} heat
 * @property {import("./outputs.js").OutputMap | null} map
 * @property {PackedBlock | null} block
 * @property {import("./wiring.js").Wire[]} wires
 */

/** @typedef {{ shared: (Makeup | string)[], jobs: Record<string, PackedTriage> }} Packed */

/**
 * Parsed when the first failure is opened, so that the overview does not wait for it.
 * @type {Packed | undefined}
 */
let packed;

/**
 * @param {string} anchor
 * @returns {HTMLElement[]}
 */
export function drawPictures(anchor) {
  packed ??= /** @type {Packed} */ (
    JSON.parse(document.getElementById("pictures")?.textContent ?? "")
  );
  const { unit, length, heat, map, block, wires } = packed.jobs[anchor];
  const selection = newSelection();
  // It listens first, so that it hears of the element that the block starts with.
  const wiring = wires.length > 0 ? [drawWiring(wires, length, selection)] : [];
  const pictures = map ? [drawOutputs(map)] : [];
  if (block || heat.counts.some((count) => count > 0)) {
    pictures.push(drawBlock(unit, heat, block && unpack(block, packed.shared), selection));
  }
  pictures.push(...wiring);
  return pictures;
}

/**
 * @param {PackedBlock} block
 * @param {Packed["shared"]} shared
 * @returns {import("./block.js").Block}
 */
function unpack({ makeup, bytes, output, expected, actual, wrong, formulas }, shared) {
  const { fields, values, depends } = /** @type {Makeup} */ (shared[makeup]);
  const everyBit = Array.from({ length: 8 * bytes.length }, (_, bit) => bit);
  const stored = values.map(([name, ranges]) => ({
    name,
    bits: ranges.flatMap(([start, end]) => everyBit.slice(start, end)),
  }));
  const elements = expected.map((bits, at) => ({
    expected: bits,
    actual: actual[at],
    wrong: wrong.some(([first, last]) => first <= at && at <= last),
    formula: String(shared[formulas[at]]),
    madeOf: depends[at].flatMap((index) => stored[index] ?? []),
  }));
  return { bytes, output, fields, elements };
}
