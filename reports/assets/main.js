// Starts the page: the theme, the keys, and what happens when a job's link is followed.
//
// CSS shows the job that the address names, so links and the browser's history work without this.

import { all, make } from "./dom.js";
import { setUpFilters } from "./filters.js";
import { drawPictures } from "./pictures.js";

const root = document.documentElement;
const overviewTitle = document.title;
const jobBar = make("nav", "job-bar");
jobBar.setAttribute("aria-label", "Jobs");
/** Where the reader left the overview. */
let departure = { scroll: 0, link: /** @type {HTMLElement | null} */ (null) };

function openJob() {
  const target = document.getElementById(location.hash.slice(1));
  return target?.matches("article") ? target : null;
}

function arrive() {
  const article = openJob();
  const missing = all("#no-such-job")[0];
  missing.hidden = !!article || !location.hash.startsWith("#job-");
  if (!article) {
    document.title = overviewTitle;
    if (["", "#overview"].includes(location.hash)) {
      departure.link?.focus({ preventScroll: true });
      scrollTo(0, departure.scroll);
    }
    return;
  }
  if (!article.hasAttribute("tabindex")) furnish(article);
  fillJobBar(article.id);
  article.prepend(jobBar);
  document.title = `${article.querySelector("h1")?.textContent} - qconform`;
  article.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @param {HTMLElement} article */
function furnish(article) {
  article.tabIndex = -1;
  article.querySelector(".pictures")?.append(...drawPictures(article.id));
  for (const command of all(".command", article)) {
    const button = make("button", "", "Copy");
    button.addEventListener("click", () => {
      // The clipboard API is missing from pages that are served without TLS, as CI's often are.
      getSelection()?.selectAllChildren(command);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    });
    command.after(button);
  }
}

/**
 * Links to the overview, and to the job's neighbours among those that the filters show.
 * @param {string} anchor
 */
function fillJobBar(anchor) {
  const hrefs = all(".jobs > li:not([hidden]) > a").map((link) => link.getAttribute("href"));
  const at = hrefs.indexOf(`#${anchor}`);
  const links = [
    ["#overview", "← Overview", "Escape"],
    [hrefs[at - 1], "Previous", "k"],
    [hrefs[at + 1], "Next", "j"],
  ].map(([href, text, key]) => {
    const link = make("a", "", `${text} `, make("kbd", "", key === "Escape" ? "Esc" : `${key}`));
    if (href) link.href = href;
    link.setAttribute("aria-keyshortcuts", `${key}`);
    return link;
  });
  jobBar.replaceChildren(...links);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const typing = event.target instanceof Element && event.target.matches("[type=search], select");
  if (typing || event.altKey || event.ctrlKey || event.metaKey) return;
  if (openJob()) {
    const links = all("a", jobBar);
    links.find((link) => link.getAttribute("aria-keyshortcuts") === event.key)?.click();
  } else if (event.key === "/") {
    event.preventDefault();
    all("[type=search]")[0]?.focus();
  } else if (event.key === "j") {
    all(".jobs > li:not([hidden]) > a")[0]?.click();
  }
}

root.classList.add("has-script");
all("#theme")[0].addEventListener("click", () => {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.style.colorScheme = (root.style.colorScheme || preferred) === "dark" ? "light" : "dark";
});
all("#overview")[0].addEventListener("click", ({ target }) => {
  if (target instanceof Element) departure = { scroll: scrollY, link: target.closest("a") };
});
const filterForm = document.querySelector("form");
if (filterForm) setUpFilters(filterForm);
addEventListener("hashchange", arrive);
addEventListener("keydown", onKey);
if (location.hash.startsWith("#job-")) arrive();
