// Making elements, and moving through a grid of them by keyboard.

/**
 * Strings become text nodes, so nothing from a run is ever parsed as HTML.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {HTMLElement[]}
 */
export function all(selector, root = document) {
  return [...root.querySelectorAll(selector)].filter((node) => node instanceof HTMLElement);
}

/**
 * A titled part of a job's page.
 * @param {string} title
 * @param {string} lead
 * @param {(Node | string)[]} children
 */
export function figure(title, lead, ...children) {
  return make("section", "", make("h2", "", title), make("p", "lead", lead), ...children);
}

/**
 * Makes `current` the only one of `cells` that Tab stops at.
 * @param {HTMLElement[]} cells
 * @param {HTMLElement | undefined} current
 */
export function setTabStop(cells, current) {
  for (const cell of cells) cell.tabIndex = cell === current ? 0 : -1;
}

/**
 * Lets arrow keys, Home and End move the focus among the visible cells of a grid.
 * @param {HTMLElement} grid
 * @param {HTMLElement[]} cells in reading order
 */
export function arrowKeys(grid, cells) {
  grid.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const visible = cells.filter((cell) => cell.offsetParent);
    const at = visible.findIndex((cell) => cell === event.target);
    if (at < 0) return;
    /** @type {Record<string, () => HTMLElement | undefined>} */
    const moves = {
      ArrowLeft: () => visible[at - 1],
      ArrowRight: () => visible[at + 1],
      ArrowUp: () => nextInColumn(visible[at], visible.slice(0, at).reverse()),
      ArrowDown: () => nextInColumn(visible[at], visible.slice(at + 1)),
      Home: () => visible[0],
      End: () => visible.at(-1),
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    const next = moves[event.key]();
    if (!next) return;
    setTabStop(cells, next);
    next.focus();
  });
}

/**
 * Goes by the layout, because the number of columns changes with the width and the filters.
 * @param {HTMLElement} cell
 * @param {HTMLElement[]} candidates
 */
function nextInColumn(cell, candidates) {
  const { left } = cell.getBoundingClientRect();
  return candidates.find((other) => Math.abs(other.getBoundingClientRect().left - left) < 4);
}
