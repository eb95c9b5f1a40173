// The wiring picture: for each miswired value, the elements that it should move and those it does.

import { figure, make } from "./dom.js";
import { runsText } from "./numbers.js";

/** @typedef {import("./numbers.js").Run} Run */
/** @typedef {[value: string, field: string, expected: Run[], actual: Run[]]} Wire */

/**
 * @param {Wire[]} wires
 * @param {number} more how many were left out
 * @param {number} blockLength
 */
export function drawWiring(wires, more, blockLength) {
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
  if (more > 0) key.append(make("span", "", `${more} more values are in results.json`));
  return figure(
    "Wiring",
    "The elements that change when a stored value's bits are flipped, where the kernel and the reference differ.",
    make("ol", "wiring", axis, ...rows),
    key,
  );
}
