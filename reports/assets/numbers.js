// Elements' bits as numbers, and positions as text.

/** @typedef {[first: number, last: number]} Run */

/**
 * The widths of sign, exponent and significand.
 * @param {string} type
 * @returns {number[]}
 */
export function bitGroups(type) {
  if (type === "u8") return [8];
  if (type === "f16") return [1, 5, 10];
  if (type === "bf16") return [1, 8, 7];
  return type === "i32" ? [32] : [1, 8, 23];
}

/**
 * The shortest decimal that gives the same f32.
 * @param {number | null} bits
 * @param {string} type
 */
export function valueText(bits, type) {
  if (bits === null) return "never written";
  if (type === "i32" || type === "u8") return String(bits | 0);
  const value = toFloat(bits, type);
  if (Object.is(value, -0)) return "-0";
  for (let digits = 1; digits < 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(Number(value.toPrecision(9)));
}

/**
 * @param {number} bits
 * @param {string} type
 */
function toFloat(bits, type) {
  const [, exponentBits, fractionBits] = bitGroups(type);
  const fraction = (bits % 2 ** fractionBits) / 2 ** fractionBits;
  const top = 2 ** exponentBits - 1;
  const exponent = (bits >>> fractionBits) & top;
  const sign = (bits >>> (fractionBits + exponentBits)) & 1 ? -1 : 1;
  if (exponent === top) return fraction ? NaN : sign * Infinity;
  return sign * (fraction + Math.sign(exponent)) * 2 ** (Math.max(exponent, 1) - (top >> 1));
}

/**
 * @param {number} value
 * @param {number} digits
 */
export function hex(value, digits) {
  return value.toString(16).padStart(digits, "0");
}

/**
 * Runs as the diagnosis writes them: `0..=15, 32`.
 * @param {Run[]} runs
 */
export function runsText(runs) {
  const texts = runs.map(([first, last]) => (first === last ? `${first}` : `${first}..=${last}`));
  return texts.length > 4 ? `${texts.slice(0, 3).join(", ")} and ${texts.length - 3} more` : texts.join(", ");
}

/**
 * @param {Run[]} runs
 * @param {number} position
 */
export function inRuns(runs, position) {
  return runs.some(([first, last]) => first <= position && position <= last);
}
