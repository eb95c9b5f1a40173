// The HTML report in headless Chromium. `cargo xtask test browser` writes the pages and runs this.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

import { valueText } from "../assets/numbers.js";

/** @typedef {import("playwright-core").Page} Page */

const { PAGES, CHROMIUM } = process.env;
assert(PAGES && CHROMIUM, "PAGES and CHROMIUM are not set; run `cargo xtask test browser`");

const Q3_K = "#job-dequant.wgsl-q3_k-wgpu-llvmpipe";

/** @type {import("playwright-core").Browser} */
let browser;
before(async () => (browser = await chromium.launch({ executablePath: CHROMIUM })));
after(() => browser.close());

/**
 * A test on a freshly opened report, which also fails on a script error or a request for anything.
 * @param {string} name
 * @param {{ report?: string, hash?: string } & import("playwright-core").BrowserContextOptions} how
 * @param {(page: Page) => Promise<void>} body
 */
function onPage(name, { report = "mixed", hash = "", ...options }, body) {
  test(name, async () => {
    const page = await browser.newPage({ viewport: { width: 1366, height: 768 }, ...options });
    const url = pathToFileURL(join(PAGES, report, "index.html")).href;
    const trouble = [];
    page.on("pageerror", (error) => trouble.push(error.message));
    page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
    page.on("request", (request) => request.url().startsWith(url) || trouble.push(request.url()));
    try {
      await page.goto(url + hash);
      await body(page);
      assert.deepEqual(trouble, []);
    } finally {
      await page.close();
    }
  });
}

/** The schemes of the jobs that the filters let through. @param {Page} page */
const listed = (page) => page.locator(".jobs > li:not([hidden]) b").allTextContents();
/** @param {Page} page */
const columns = (page) => page.locator("#matrix thead th:visible").allTextContents();
/** Waits for the script to have opened a job. @param {Page} page @param {string} text */
const opened = (page, text) => page.locator("article:has(.job-bar) h1", { hasText: text }).waitFor();
/** The indices in the block of the lit bits. @param {Page} page */
const litBits = (page) =>
  page
    .locator(":target .byte i")
    .evaluateAll((bits) => bits.flatMap((bit, at) => (bit.matches(".lit") ? [at ^ 7] : [])))
    .then((bits) => bits.sort((a, b) => a - b));
/** @param {number} start @param {number} count */
const range = (start, count) => Array.from({ length: count }, (_, index) => start + index);

onPage("the first screen has the verdict and the failures first", {}, async (page) => {
  assert.match(await page.innerText("#verdict h1"), /^Failed 9 jobs: 2 failed/);
  assert.deepEqual((await columns(page)).slice(0, 3), ["iq1_m", "q3_k", "q5_1"]);
  const cause = await page.locator(".jobs p", { hasText: "mod 128" }).boundingBox();
  assert(cause.y + cause.height < 768);
  const rows = await page.$$eval("#notable li", (items) => items.map((item) => item.offsetHeight));
  assert(rows.length === 5 && rows.every((height) => height > 20 && height < 100), rows.join());
});

onPage("every state has a sign of its own, apart from its colour", {}, async (page) => {
  const signs = await page
    .locator(".legend .mark:not(.disputed)")
    .evaluateAll((marks) => marks.map((mark) => getComputedStyle(mark, "::before").content));
  assert.equal(new Set(signs).size, 6);
});

onPage("filters narrow the matrix and the lists together", {}, async (page) => {
  await page.selectOption("[name=outcome]", "fail");
  assert.deepEqual(await listed(page), ["q3_k", "iq1_m"]);
  await page.selectOption("[name=op]", "get_rows");
  assert.deepEqual([await listed(page), await columns(page)], [["iq1_m"], ["iq1_m"]]);
  assert.equal(await page.locator("#matrix a:visible").count(), 1);
  await page.selectOption("[name=scheme]", "q4_0");
  assert(await page.isVisible("#no-match"));

  await page.click("[type=reset]");
  await page.waitForSelector("#matrix");
  assert.equal((await listed(page)).length, 9);
  await page.selectOption("[name=outcome]", "disputed");
  assert.deepEqual(await listed(page), ["q3_k", "q3_k"]);
  await page.selectOption("[name=outcome]", "");
  await page.fill("[name=text]", "SWAPPED nibbles");
  assert.deepEqual(await listed(page), ["q5_0"]);
});

onPage("a cell opens its job, and a cell of several lists them", {}, async (page) => {
  await page.click(`#matrix [href="${Q3_K}"]`);
  await opened(page, "q3_k");
  assert(await page.isHidden("#overview"));
  await page.goBack();
  await page.click('#matrix [data-count="2"]');
  assert.deepEqual(await page.locator(".jobs b:visible").allTextContents(), ["q4_0", "q4_0"]);
});

for (const report of ["mixed", "hostile", "empty"]) {
  onPage(`every link of the ${report} report leads somewhere`, { report }, async (page) => {
    const hrefs = await page.$$eval("a", (links) => links.map((link) => link.getAttribute("href")));
    const ids = await page.$$eval("[id]", (nodes) => nodes.map((node) => `#${node.id}`));
    assert.equal(new Set(ids).size, ids.length);
    assert(hrefs.length > 0 && hrefs.every((href) => ids.includes(href)), hrefs.join());
  });
}

onPage("a failure's own link shows all about it", { hash: Q3_K }, async (page) => {
  const text = await page.innerText(":target");
  assert.match(text, /element i is read from position i mod 128/);
  assert.match(text, /passes on wgpu \(Example GPU\)/);
  assert.match(text, /qconform replay failures\/dequant-q3_k\/wgpu-llvmpipe/);
  assert.equal(await page.locator(":target .heat .hot").count(), 128);
  assert.equal(await page.locator(":target .byte").count(), 110);
  const wire = page.locator(":target .wiring li", { hasText: "sub_scale[8]" });
  assert.match(await wire.innerText(), /nothing; should: 128\.\.=143/);
  const [track, bar] = await Promise.all([".track", ".should"].map((s) => wire.locator(s).boundingBox()));
  assert(Math.abs(bar.x - (track.x + track.width / 2)) < 1);
});

onPage("pointing at an element lights the bits that make it", { hash: Q3_K }, async (page) => {
  // Q3_K is hmask[32], qs[64], scales[12], d.
  const d = range(8 * 108, 16);
  await page.locator(":target .heat button").nth(0).hover();
  const first = [0, ...range(8 * 32, 2), ...range(8 * 96, 4), ...range(8 * 104, 2), ...d];
  assert.deepEqual(await litBits(page), first);

  await page.locator(":target .elements tr.wrong").first().hover();
  assert.match(await page.innerText(":target .inspector"), /^Element 128/);
  const later = [4, ...range(8 * 64, 2), ...range(8 * 96 + 4, 4), ...range(8 * 104 + 4, 2), ...d];
  assert.deepEqual(await litBits(page), later);
  assert((await page.locator(":target .inspector mark").count()) > 0);

  await page.locator(":target .byte").nth(0).hover();
  assert.equal(await page.locator(":target .heat .fed").count(), 8);
});

onPage("the keyboard alone reaches a failure, its elements and the way back", {}, async (page) => {
  const press = (/** @type {string} */ key) => page.keyboard.press(key);
  const focused = () => page.evaluate(() => document.activeElement.getAttribute("href"));
  await press("/");
  await page.keyboard.type("wgsl");
  for (let stops = 0; stops < 6; stops++) await press("Tab");
  assert.equal(await focused(), Q3_K);
  await press("ArrowDown");
  assert.match(await focused(), /q3_k-wgpu-Example-GPU/);
  await press("ArrowUp");
  await press("Enter");
  await opened(page, "q3_k");

  for (let stops = 0; stops < 4; stops++) await press("Tab");
  await press("ArrowRight");
  await press("ArrowDown");
  assert.match(await page.innerText(":target .inspector"), /^Element 161/);
  await press("j");
  await opened(page, "iq1_m");
  assert.match(await page.innerText(":target .log"), /no such type/);
  await press("Escape");
  await page.waitForSelector("#matrix a:focus");
  assert.equal(await focused(), Q3_K);
});

onPage("the heat map, the bytes and the wiring light each other", { hash: Q3_K }, async (page) => {
  const litWires = () => page.locator(":target .wiring .lit .value").allTextContents();
  await page.locator(":target .heat button").nth(130).hover();
  assert((await litWires()).some((text) => text.startsWith("sub_scale[8]")));
  await page.locator(":target .wiring li", { hasText: "sub_scale[8]" }).focus();
  assert.deepEqual(await litBits(page), [...range(8 * 96 + 4, 4), ...range(8 * 104 + 4, 2)]);
  assert.equal(await page.locator(":target .heat .fed").count(), 16);
  await page.locator(":target .byte").nth(95).focus();
  await page.keyboard.press("ArrowRight");
  assert.deepEqual(await litBits(page), range(8 * 96, 8));
  assert.deepEqual(await litWires(), ["sub_scale[0] in scales_l", "sub_scale[8] in scales_l"]);
  assert((await page.locator(":target .wiring li").count()) > 256);
});

onPage("a click or a touch pins an element", { hash: Q3_K, hasTouch: true }, async (page) => {
  const cell = (/** @type {number} */ at) => page.locator(":target .heat button").nth(at);
  await cell(140).tap();
  await cell(3).hover();
  assert.match(await page.innerText(":target .inspector"), /^Element 140 pinned\s+In the whole job: wrong/);
  await cell(140).click();
  await cell(3).hover();
  assert.match(await page.innerText(":target .inspector h3"), /^Element 3$/);
});

onPage("the address holds the filters, and Enter leads to the results", {}, async (page) => {
  await page.selectOption("[name=op]", "dequant");
  await page.fill("[name=text]", "zero-sign");
  await page.keyboard.press("Enter");
  assert.equal(await page.innerText(".jobs a:focus b"), "q8_0");
  assert(page.url().endsWith("?op=dequant&text=zero-sign"), page.url());
  await page.reload();
  assert.deepEqual(await listed(page), ["q8_0"]);
  await page.selectOption("[name=op]", "");
  for (const words of ["rows.wgsl/iq1_m", "shaders/rows", "build-failed"]) {
    await page.fill("[name=text]", words);
    assert.deepEqual(await listed(page), ["iq1_m"], words);
  }
});

onPage("a link to a job of another run says so", { hash: "#job-other" }, async (page) => {
  assert(await page.isVisible("#no-such-job"));
  await page.click(`#matrix [href="${Q3_K}"]`);
  await opened(page, "q3_k");
  await page.keyboard.press("Escape");
  await page.waitForSelector("#no-such-job", { state: "hidden" });
});

onPage("the command is copied without the clipboard API", { hash: Q3_K }, async (page) => {
  await page.evaluate(() => delete Navigator.prototype.clipboard);
  await page.click(":target .findings button");
  await page.keyboard.press("Escape");
  await page.focus("[name=text]");
  await page.keyboard.press("Control+V");
  assert.match(await page.inputValue("[name=text]"), /^qconform replay failures/);
});

onPage("a product shows its bad tile, its shapes and its arithmetic", { report: "products" }, async (page) => {
  assert.match(await page.innerText("#arithmetic"), /From 1 column\s+From 9 columns\s+q4_0\s+8-bit x, f32 sum\s+f16 sum/);
  await page.click('.jobs a[href*="mat_mul"]');
  await page.waitForSelector(":target .outputs");
  const wrong = await page.$$eval(":target .outputs .hot", (cells) => cells.map((cell) => cell.title));
  assert.deepEqual([wrong.length, wrong[0], wrong[15]], [16, "row 16, column 8: wrong", "row 19, column 11: wrong"]);
  const states = await page.$$eval(":target .shapes span", (chips) => chips.map((chip) => chip.className));
  assert.deepEqual(states, ["passes", "mixed", "fails"]);
});

onPage("a mat-vec's heat map says what it leaves out", { report: "products" }, async (page) => {
  await page.click('.jobs a[href*="mat_vec"]');
  await page.locator(":target .heat button").nth(3).hover();
  assert.equal(await page.locator(":target .heat .unprobed").count(), 8);
  assert.match(await page.innerText(":target .inspector"), /In the whole job: never probed alone/);
  assert.match(await page.innerText(":target .block"), /the 241 of 793 wrong results/);
});

onPage("a joined report names each part and every job left out", { report: "products" }, async (page) => {
  assert.match(await page.innerText("#run"), /part 1\s+profile default.*\s+part 2\s+profile quick/);
  assert.equal(await page.locator("#not-run code").count(), 9);
});

onPage("a phone keeps the actual values and the counts in view", { viewport: { width: 360, height: 740 } }, async (page) => {
  const rightEdges = (/** @type {string} */ selector) =>
    page.$$eval(selector, (cells) => cells.map((cell) => cell.getBoundingClientRect().right));
  const counts = await rightEdges(":is(#not-run, #deviations) td.number");
  await page.click(`.jobs [href="${Q3_K}"]`);
  await page.waitForSelector(":target .heat");
  const values = await rightEdges(":target :is(.mismatches, .elements) td.number");
  assert(counts.length > 2 && values.length > 2 && Math.max(...counts, ...values) <= 360);
});

onPage("names and logs full of HTML stay text", { report: "hostile" }, async (page) => {
  const markup = '</script><img src=x onerror="window.pwned=1">\'&amp;<!--<script>';
  await page.selectOption("[name=scheme]", { index: 1 });
  await page.click("#matrix a");
  await opened(page, markup);
  for (const part of [".log", ".command", ".inspector", ".fields", ".wiring", ".mismatches"]) {
    assert((await page.textContent(`:target ${part}`)).includes("</script><img"), part);
  }
  assert.equal(await page.locator("img, script").count(), 2);
  assert.equal(await page.evaluate(() => window.pwned), undefined);
});

onPage("links and diagnoses work without scripts", { javaScriptEnabled: false }, async (page) => {
  assert(await page.isHidden("#filters"));
  await page.click(`#matrix [href="${Q3_K}"]`);
  assert(await page.isVisible(":target .cause"));
});

onPage("the theme follows the system, and can be switched", { colorScheme: "dark" }, async (page) => {
  const red = () => page.$eval("body", (body) => +getComputedStyle(body).backgroundColor.match(/\d+/));
  assert((await red()) < 50);
  await page.click("#theme");
  assert((await red()) > 200);
});

for (const report of ["mixed", "hostile"]) {
  const how = { report, viewport: { width: 360, height: 740 } };
  onPage(`the ${report} report fits a phone's width`, how, async (page) => {
    const width = () => page.evaluate(() => document.documentElement.scrollWidth);
    assert.equal(await width(), 360);
    await page.keyboard.press("j");
    await page.waitForSelector(":target .heat");
    assert.equal(await width(), 360);
  });
}

onPage("2,000 jobs are under 10 MB, and drawn on demand", { report: "large" }, async (page) => {
  assert(statSync(join(PAGES, "large/index.html")).size < 10e6);
  assert.equal((await listed(page)).length, 2000);
  await page.selectOption("[name=outcome]", "fail");
  assert.equal((await listed(page)).length, 200);
  await page.locator("#notable a").last().click();
  await page.waitForSelector(":target .heat");
  assert.equal(await page.locator(".heat").count(), 1);
});

test("bits read as the numbers that they are", () => {
  for (const [bits, type, text] of [
    [0xc0c00000, "f32", "-6"],
    [0x3dcccccd, "f32", "0.1"],
    [0x80000000, "f32", "-0"],
    [0x00000001, "f32", "1e-45"],
    [0x7fc00000, "f32", "NaN"],
    [0x7bff, "f16", "65504"],
    [0x0001, "f16", "5.9604645e-8"],
    [0xfc00, "f16", "-Infinity"],
    [0x3fc0, "bf16", "1.5"],
    [0xffffffff, "i32", "-1"],
  ]) {
    assert.equal(valueText(bits, type), text);
  }
});
