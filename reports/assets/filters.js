// The filters, which narrow the matrix and the lists of jobs together.

import { all, arrowKeys, setTabStop } from "./dom.js";

/**
 * A job, as its row in the lists describes it.
 * @typedef {object} Job
 * @property {HTMLElement} row
 * @property {string} href
 * @property {string} text
 * @property {string} cell
 */

/** @param {(string | undefined)[]} parts operation, device and scheme */
const cellKey = (...parts) => JSON.stringify(parts);

/** @param {HTMLFormElement} form */
export function setUpFilters(form) {
  const [matrix] = all("#matrix table");
  const cells = all("a", matrix);
  /** @type {Job[]} */
  const jobs = all(".jobs > li").map((row) => {
    const { op, device, scheme } = row.dataset;
    const href = row.querySelector("a")?.hash ?? "";
    const text = [...row.children].map((part) => part.textContent).join(" ");
    return { row, href, text, cell: cellKey(op, device, scheme) };
  });

  const apply = () => {
    const wanted = new FormData(form);
    const shown = jobs.filter((job) => !(job.row.hidden = !matches(job, wanted)));
    narrowMatrix(matrix, shown);
    setTabStop(
      cells,
      cells.find((cell) => !cell.hidden),
    );
    for (const list of all("#jobs details")) {
      const count = all("li:not([hidden])", list).length;
      list.hidden = count === 0;
      if (count > 0 && count < all("li", list).length && count <= 100) list.setAttribute("open", "");
      all(".count", list)[0].textContent = count.toLocaleString("en");
    }
    all("#no-match")[0].hidden = shown.length > 0;
    all("#matrix")[0].hidden = shown.length === 0;
    // A viewer may have keys of its own in the address.
    const address = new URL(location.href);
    for (const [name, value] of wanted) {
      if (value) address.searchParams.set(name, String(value));
      else address.searchParams.delete(name);
    }
    history.replaceState(null, "", address);
  };
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const first = jobs.find(({ row }) => !row.hidden)?.row;
    first?.closest("details")?.setAttribute("open", "");
    first?.querySelector("a")?.focus();
  });
  // The event comes before the fields are reset.
  form.addEventListener("reset", () => setTimeout(apply));

  // A cell of several jobs lists them, instead of opening the worst.
  matrix.addEventListener("click", (event) => {
    const cell = cells.find((link) => link === event.target);
    const job = jobs.find(({ href }) => href === cell?.getAttribute("href"));
    if (!cell?.dataset.count || !job) return;
    event.preventDefault();
    for (const name of ["op", "device", "scheme"]) form[name].value = job.row.dataset[name];
    apply();
    job.row.closest("details")?.setAttribute("open", "");
    job.row.querySelector("a")?.focus();
  });
  arrowKeys(matrix, cells);
  setTabStop(cells, cells[0]);

  const given = [...new URLSearchParams(location.search)].filter(([name]) => new FormData(form).has(name));
  for (const [name, value] of given) form[name].value = value;
  if (given.length > 0) apply();
}

/**
 * @param {Job} job
 * @param {FormData} wanted
 */
function matches({ row, text, href }, wanted) {
  const field = (/** @type {string} */ name) => String(wanted.get(name) ?? "");
  const is = (/** @type {string} */ name) => !field(name) || row.dataset[name] === field(name);
  const words = field("text").toLowerCase().split(/\s+/);
  const searched = `${text} ${href} ${row.dataset.words}`.toLowerCase();
  return (
    ["op", "scheme", "device"].every(is) &&
    (field("outcome") === "disputed" ? "disputed" in row.dataset : is("outcome")) &&
    words.every((word) => searched.includes(word))
  );
}

/**
 * Shows in each cell the most urgent of its shown jobs, and hides rows and columns without any.
 * @param {HTMLElement} matrix
 * @param {Job[]} shown most urgent first
 */
function narrowMatrix(matrix, shown) {
  /** @type {Map<string, Job[]>} */
  const groups = new Map();
  for (const job of shown) {
    const group = groups.get(job.cell) ?? [];
    group.push(job);
    groups.set(job.cell, group);
  }
  const schemes = new Set(shown.map(({ row }) => row.dataset.scheme));
  const columns = all("thead th", matrix);
  for (const column of columns) column.hidden = !schemes.has(column.dataset.scheme);
  for (const row of all("tbody tr", matrix)) {
    all("td", row).forEach((slot, index) => {
      slot.hidden = columns[index].hidden;
      const link = slot.querySelector("a");
      if (!link) return;
      const { op, device } = row.dataset;
      const group = groups.get(cellKey(op, device, columns[index].dataset.scheme));
      link.hidden = !group;
      if (group) fillCell(link, group);
    });
    row.hidden = !row.querySelector("a:not([hidden])");
  }
  for (const body of all("tbody", matrix)) body.hidden = !body.querySelector("tr:not([hidden])");
}

/**
 * @param {HTMLAnchorElement} link
 * @param {Job[]} jobs most urgent first
 */
function fillCell(link, jobs) {
  const [{ href, text, row }] = jobs;
  link.setAttribute("href", href);
  link.title = text.trim();
  link.className = row.children[0].className;
  link.classList.toggle("disputed", "disputed" in row.dataset);
  const alike = jobs.filter((job) => job.row.dataset.outcome === row.dataset.outcome);
  if (jobs.length > 1) link.dataset.count = String(alike.length);
  else delete link.dataset.count;
}
