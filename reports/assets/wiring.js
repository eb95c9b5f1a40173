// The wiring picture: for each miswired value, the elements that it should move and those it does.

import { arrowKeys, figure, make, setTabStop } from "./dom.js";
import { inRuns, runsText } from "./numbers.js";
import { light } from "./selection.js";

/** @typedef {import("./numbers.js").Run} Run */
/** @typedef {[value: string, field: string, expected: Run[], actual: Run[], bits: [start: number, end: number][]]} Wire */

/**
 * @param {Wire[]} wires
 * @param {number} blockLength
 * @param {import("./selection.js").Selection} selection
 */
export function drawWiring(wires, blockLength, selection) {
  const ends = wires.flatMap(([, , expected, actual]) => [...expected, ...actual]);
  const length = ends.reduce((most, [, last]) => Math.max(most, last + 1), blockLength);
  const lane = (/** @type {string} */ className, /** @type {Run[]} */ runs) =>
    runs.map(([first, last]) => {
      const bar = make("i", className);
      bar.style.left = `${(100 * first) / length}%`;
      bar.style.width = `${(100 * (last - first + 1)) / length}%`;
      return bar;
    });
  const rows = wires.map(([value, field, expected, actual]) =>
    make(
      "li",
      "",
      make("span", "value", value, make("small", "", field === value ? "" : ` in ${field}`)),
      make("span", "track", ...lane("should", expected), ...lane("does", actual)),
      make(
        "span",
        "moves",
        make("b", "", runsText(actual) || "nothing"),
        `; should: ${runsText(expected) || "nothing"}`,
      ),
    ),
  );
  const ticks = [0, 1, 2, 3].map((n) => make("small", "", String(Math.floor((n * length) / 4))));
  const axis = make(
    "li",
    "axis",
    make("small", "", "stored value"),
    make("span", "ticks", ...ticks),
    make("small", "", "it moves"),
  );
  const key = make("p", "key", make("i", "should"), "should move", make("i", "does"), "does move");
  const list = make("ol", "wiring", axis, ...rows);
  const bitsOf = wires.map(([, , , , ranges]) =>
    ranges.flatMap(([start, end]) => Array.from({ length: Math.min(end - start, 64) }, (_, bit) => start + bit)),
  );
  rows.forEach((row, at) => selection.offer(row, { bits: bitsOf[at] }));
  selection.onChange(({ position = -1, bits = [] }) => {
    const moves = (/** @type {number} */ at) => inRuns(wires[at][2], position) || inRuns(wires[at][3], position);
    light(rows, (at) => moves(at) || bitsOf[at].some((bit) => bits.includes(bit)));
  });
  arrowKeys(list, rows);
  setTabStop(rows, rows[0]);
  return figure(
    "Wiring",
    "The elements that change when a stored value's bits are flipped, where the kernel and the reference differ.",
    list,
    key,
  );
}
