// The map of a product's output, in which a bad tile is seen at once.

import { figure, make } from "./dom.js";

/**
 * @typedef {object} OutputMap
 * @property {string} case
 * @property {[rows: number, columns: number]} extents
 * @property {[rows: number, columns: number]} cell
 * @property {string[]} cells a digit for each, from 0 for right to 9 for all wrong
 */

/** Every so many cells have their number beside them. */
const TICK_STEP = 8;

/** @param {OutputMap} map */
export function drawOutputs({ case: shape, extents, cell, cells }) {
  const grid = make("div", "outputs");
  const width = cells[0]?.length ?? 0;
  grid.style.setProperty("--columns", String(width));
  const tick = (/** @type {number} */ at, /** @type {number} */ side) =>
    make("small", "", at % TICK_STEP === 0 ? String(at * cell[side]) : "");
  const span = (/** @type {number} */ at, /** @type {number} */ side) => {
    const [first, last] = [at * cell[side], Math.min((at + 1) * cell[side], extents[side]) - 1];
    return first === last ? ` ${first}` : `s ${first}..=${last}`;
  };
  grid.append(make("span"), ...Array.from({ length: width }, (_, column) => tick(column, 1)));
  cells.forEach((digits, row) => {
    grid.append(tick(row, 0));
    [...digits].forEach((digit, column) => {
      const node = grid.appendChild(make("i", digit === "0" ? "" : "hot"));
      node.style.setProperty("--heat", `${35 + (65 * Number(digit)) / 9}%`);
      const state = digit === "0" ? "right" : digit === "9" ? "wrong" : "partly wrong";
      node.title = `row${span(row, 0)}, column${span(column, 1)}: ${state}`;
    });
  });
  const lead = `One launch of ${shape}. Rows go down and columns across; batches lie over each other.`;
  const key = make("p", "key", make("i"), "right", make("i", "ramp"), "partly to all wrong");
  return figure("Where in the output", lead, grid, key);
}
