// Opens the pages in the folder $PAGES, and looks at them.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { isFirefox, launch } from "./launch.js";

const browser = await launch();
after(() => browser.close());

/** A test of one page. Any error, dialog or request for another file fails it. */
export function onPage(name, title, check, options = {}) {
  // Firefox's driver can neither send touches nor turn scripts off.
  if (isFirefox && (options.hasTouch || options.javaScriptEnabled === false)) return;
  test(`${name}: ${title}`, async () => {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, offline: true, ...options });
    const url = pathToFileURL(join(process.env.PAGES, `${name}.html`)).href;
    const faults = [];
    page.setDefaultTimeout(20_000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("dialog", (dialog) => faults.push("a dialog") && dialog.dismiss());
    page.on("request", (request) => request.url() !== url && faults.push(request.url()));
    try {
      await page.goto(url);
      assert.deepEqual(faults, []);
      await check(page);
      assert.deepEqual(faults, []);
    } finally {
      await page.close();
    }
  });
}

/** Asserts what an element shows. */
export async function shows(page, selector, pattern) {
  assert.match(await page.locator(selector).first().innerText(), pattern);
}

/** For each row of the timeline's pixels, how many have one of the styles' colours, and the first. */
export function pixelsOf(page, colour) {
  return page.evaluate((name) => {
    const canvas = document.getElementById("lanes");
    const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const wanted = parseInt(getComputedStyle(canvas).getPropertyValue(`--${name}`).trim().slice(1), 16);
    const has = (at) => data[at + 3] > 250 && ((data[at] << 16) | (data[at + 1] << 8) | data[at + 2]) === wanted;
    const rows = Array.from({ length: height }, (_, y) => [...Array(width).keys()].filter((x) => has(4 * (y * width + x))));
    return rows.map((row) => ({ count: row.length, first: row[0] }));
  }, colour);
}

export async function countOf(page, colour) {
  return (await pixelsOf(page, colour)).reduce((sum, row) => sum + row.count, 0);
}

/** Whether the page is no wider than its window. */
export function fits(page) {
  return page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);
}
