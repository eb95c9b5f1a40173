// What the reader has chosen in a failure's pictures. Each picture lights its own part of that.

/**
 * @typedef {object} Choice
 * @property {number} [position] one element of the block
 * @property {number[]} [bits] bits of the block: those of a byte, or of a stored value
 */

/**
 * @typedef {object} Selection
 * @property {(listener: (choice: Choice, isPinned: boolean) => void) => void} onChange
 * @property {(node: HTMLElement, choice: Choice) => void} offer pointing at the node, or its focus, makes that choice, and a click pins it
 * @property {(choice: Choice) => void} choose
 */

/** @returns {Selection} */
export function newSelection() {
  /** @type {((choice: Choice, isPinned: boolean) => void)[]} */
  const listeners = [];
  /** @type {HTMLElement | null} */
  let pinned = null;
  /** @type {Choice} */
  let chosen = {};
  const choose = (/** @type {Choice} */ choice) => {
    chosen = choice;
    listeners.forEach((tell) => tell(choice, !!pinned));
  };
  const pin = (/** @type {HTMLElement | null} */ node) => {
    pinned?.classList.remove("pinned");
    pinned = node;
    pinned?.classList.add("pinned");
  };
  const offer = (/** @type {HTMLElement} */ node, /** @type {Choice} */ choice) => {
    // A pointer that rests while the keys scroll the page enters nodes, but does not move.
    node.addEventListener("pointermove", () => pinned || choice === chosen || choose(choice));
    node.addEventListener("focus", () => {
      if (node !== pinned) pin(null);
      choose(choice);
    });
    node.addEventListener("click", () => {
      pin(node === pinned ? null : node);
      choose(choice);
    });
  };
  return { onChange: (listener) => listeners.push(listener), offer, choose };
}

/**
 * @param {HTMLElement[]} nodes
 * @param {(index: number) => boolean} isLit
 */
export function light(nodes, isLit, className = "lit") {
  nodes.forEach((node, index) => node.classList.toggle(className, isLit(index)));
}
