// For benchmarks/page. Opens FILE in a new tab RUNS times, and prints the median milliseconds until
// every view is on the screen, the same for one zoom, and what the timeline says.
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { launch } from "./launch.js";

const [file, runs] = process.argv.slice(2);
const browser = await launch();
const times = [[], []];
let conclusion = "";
for (let run = 0; run < Number(runs); run++) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  const measure = async (list, action) => {
    const start = performance.now();
    await action();
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    list.push(performance.now() - start);
  };
  await measure(times[0], () => page.goto(pathToFileURL(file).href));
  assert.ok(await page.evaluate(() => document.documentElement.classList.contains("is-drawn")));
  await page.locator("#lanes").focus();
  await measure(times[1], () => page.keyboard.press("+"));
  conclusion = await page.locator("#chain h3").innerText();
  await page.close();
}
await browser.close();
console.log(...times.map((list) => Math.round(list.sort((a, b) => a - b)[list.length >> 1])), conclusion);
