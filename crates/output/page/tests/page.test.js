// The page as a user meets it. crates/laggard/tests/jobs/browser.rs makes the pages and runs this.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { countOf, fits, onPage, pixelsOf, shows } from "./browser.js";

const selected = (list) => `#${list} [aria-selected=true]`;

onPage("chain", "the first screen has the answer, without a script", async (page) => {
  await shows(page, "h1", /^36% of the time is lost to waiting, mostly because of extra on rank 0\.$/);
  await shows(page, ".finding", /371 ms[^]*Try: Change the order[^]*cases\.c:15/);
  await shows(page, "#time", /Start-up[^]*Waiting for ranks\s+482 ms\s+36%/);
  await shows(page, "#hot-spots", /extra\s+100 ms\s+7\.4%/);
  await shows(page, "#efficiency", /33%[^]*50%[^]*67%/);
  for (const part of [".finding", "#time", "#hot-spots", "#efficiency"]) {
    const { y, height } = await page.locator(part).first().boundingBox();
    assert.ok(y + height <= 800, part);
  }
  assert.equal(await page.locator("button:visible").count(), 0);
}, { javaScriptEnabled: false });

onPage("chain", "a click on a wait shows and highlights its chain", async (page) => {
  await page.locator("#lanes").press("Escape");
  await shows(page, "#chain", /No wait is selected/);
  assert.equal(await countOf(page, "cause"), 0);
  // Rank 3 has the lowest lane, and begins by waiting for rank 2.
  const rows = await pixelsOf(page, "waiting");
  const y = rows.findLastIndex((row) => row.count > 50) - 10;
  await page.locator("#lanes").click({ position: { x: rows[y].first + 10, y } });
  await shows(page, "#chain h3", /^Rank 3 waited .* The root cause is extra on rank 0\.$/);
  assert.deepEqual(await page.locator("#chain li strong").allInnerTexts(), ["Rank 3 ", "Rank 2 ", "Rank 1 ", "Rank 0 "]);
  await shows(page, "#chain .root", /more than rank 1 in extra[^]*cases\.c:15/);
  const cause = await pixelsOf(page, "cause");
  assert.ok(cause[35].count > 50, "the delay is painted on the first lane");
  assert.ok(cause.slice(35, y - 30).every((row) => row.count > 0), "and joined to the last");
});

onPage("wavefront", "every wait behind a wait counts for its causes", async (page) => {
  await page.locator("#lanes").press("Escape");
  const isFound = async () => (await page.locator("#chain").innerText()).startsWith("Rank 15 waited 106 ms");
  for (let step = 0; step < 60 && !(await isFound()); step++) await page.locator("#lanes").press("n");
  await shows(page, "#chain h3", /^Rank 15 waited 106 ms. Its largest single cause is extra on rank 5\.$/);
  await shows(page, "#chain footer", /due 29% to extra on rank 5, 19% to work on rank 14/);
  await shows(page, "#chain .root", /^Rank 5 spent/);
});

onPage("chain", "fingers move and zoom the timeline", async (page) => {
  const range = () => page.locator("#range").innerText();
  const touch = await page.context().newCDPSession(page);
  await page.locator("#lanes").scrollIntoViewIfNeeded();
  const { y } = await page.locator("#lanes").boundingBox();
  const drag = async (...steps) => {
    const send = (type, places) => touch.send("Input.dispatchTouchEvent", { type, touchPoints: places.map((x, id) => ({ x, y: y + 60, id })) });
    for (const [at, places] of steps.entries()) await send(at ? "touchMove" : "touchStart", places);
    await send("touchEnd", []);
    return (await range()).match(/[\d.]+/g).map(Number);
  };
  const [, whole] = await drag([200], [200]);
  const [from, to] = await drag([200, 240], [170, 270], [140, 300]);
  assert.ok(to - from < whole / 2);
  const [later, end] = await drag([300], [250], [200]);
  assert.ok(later > from && Math.abs(end - later - (to - from)) < 0.05 * (to - from));
}, { hasTouch: true, viewport: { width: 400, height: 800 } });

onPage("chain", "the timeline obeys the pointer and the keys", async (page) => {
  const lanes = page.locator("#lanes");
  const range = () => page.locator("#range").innerText();
  await lanes.press("0");
  const whole = await range();
  const seen = new Set([whole]);
  const changes = async () => assert.ok(seen.size < seen.add(await range()).size, await range());
  for (const key of ["+", "ArrowRight", "Enter"]) await lanes.press(key).then(changes);
  await page.getByRole("button", { name: "Zoom all out" }).click();
  assert.equal(await range(), whole);
  await page.keyboard.press("+");
  assert.notEqual(await range(), whole, "keys work after a click on a button");
  await page.getByRole("button", { name: "Earlier" }).click().then(changes);
  await page.keyboard.press("0");

  const { x, y } = await lanes.boundingBox();
  await page.mouse.move(x + 300, y + 50);
  await shows(page, "#tooltip", /^rank 0 at/);
  await page.mouse.down();
  await page.mouse.move(x + 500, y + 50);
  await page.mouse.up().then(changes);

  for (const key of ["0", "Escape", "ArrowDown", "ArrowDown"]) await lanes.press(key);
  const before = await page.locator("#chain").innerText();
  await lanes.press("n");
  assert.notEqual(await page.locator("#chain").innerText(), before);
  await lanes.press("Escape");
  const critical = await countOf(page, "ink");
  await page.getByLabel("Critical path").first().uncheck();
  assert.ok(critical > (await countOf(page, "ink")) + 1000);
});

onPage("chain", "problem, call path, rank and flame graph are linked", async (page) => {
  await shows(page, selected("problems"), /Delay cost/);
  await shows(page, selected("paths"), /extra\s+371 ms/);
  await shows(page, "#ranks", /rank 0\s+371 ms/);
  await page.locator("#problems").getByText("Late sender").click();
  await shows(page, selected("paths"), /MPI_Recv/);
  await shows(page, "#frame", /^MPI_Recv.* Late sender: /);
  await shows(page, "#ranks", /^all ranks \(sum\)\s+\S+ ms\s+rank 3[^]*rank 0\s+0 s/);
  await page.locator("#ranks").press("End");
  await shows(page, selected("problems"), /Late sender\s+0 s/);
  await page.locator("#ranks").press("Home");
  await page.locator("#paths").press("ArrowLeft");
  await shows(page, "#frame", /^chain/);

  const frame = (name) => page.locator("#frames div").filter({ hasText: new RegExp(`^${name}$`) });
  await page.getByRole("radio", { name: "Waiting" }).check();
  assert.deepEqual([await frame("extra").count(), await frame("MPI_Recv").count()], [0, 1]);
  await page.getByRole("radio", { name: "Delay cost" }).check();
  await frame("extra").click();
  await shows(page, "#frame", /^extra.* Delay cost: 371 ms/);
  await shows(page, selected("paths"), /extra/);
  await page.locator("#frames").press("Enter");
  assert.equal(await frame("chain").count(), 0);
});

onPage("chain", "the matrix and the latency curve are read by keys", async (page) => {
  await page.getByRole("application", { name: "Slowdown" }).press("End");
  await shows(page, "#curve .legend", /slower by\s*[1-9]\d+%\s+At [\d.]+ ms added to every message/);
  await shows(page, "#curve table", /1\.0%\s+[\d.]+ [µm]s/);
  await page.getByRole("application", { name: "Waiting by cause" }).press("Home");
  await shows(page, "#course", /extra on rank 0\s*\d+%/);
  await shows(page, "#pair", /^From rank 0 to rank 1: [1-9]/);
  await page.locator("#pairs").press("ArrowDown");
  await shows(page, "#pair", /^From rank 1 to rank 1: 0 messages/);
});

onPage("demo", "a recording is dark or light, narrow, and reached by Tab", async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await background(), "rgb(18, 22, 28)");
  await page.getByRole("button", { name: "Light" }).click();
  assert.equal(await background(), "rgb(244, 245, 247)");
  assert.ok(await fits(page));
  const stops = [];
  for (let stop = 0; stop < 45; stop++) {
    await page.keyboard.press("Tab");
    stops.push(await page.evaluate(() => document.activeElement.id));
  }
  for (const id of ["lanes", "problems", "paths", "ranks", "frames"]) assert.ok(stops.includes(id), id);
  await page.getByRole("button", { name: "Show it in the timeline" }).first().click();
  assert.equal(await page.locator("#root-cause").innerText(), await page.locator("h1 code").innerText());
  assert.ok((await countOf(page, "cause")) > 500, "the canvas has changed its colours too");
}, { colorScheme: "dark", viewport: { width: 380, height: 700 } });

onPage("many", "merged ranks are declared, and the culprit is apart", async (page) => {
  await shows(page, "#timeline", /The 300 ranks are merged/);
  await shows(page, "#ranks", /ranks \d+-\d+ \(mean\)/);
  await shows(page, "#chain h3", /refine on rank 170/);
  await shows(page, "#ranks li:nth-child(2)", /◆ rank 170/);
  const command = await page.locator("#command").innerText();
  assert.match(command, /^laggard report \S+ --html part.html --from \S+s --to \S+s --ranks 162-177/);
  execSync(command, { cwd: process.env.PAGES, stdio: "pipe" });
});

onPage("part", "the command that is offered gives full detail, and says that it is a part", async (page) => {
  assert.equal(await page.locator(".aggregated:visible").count(), 0);
  await shows(page, "#part", /part of the run: ranks 162-177\S* from .* to /);
  await shows(page, "#chain h3", /refine on rank 170/);
});

onPage("hybrid", "threads, files and the course of the run are drawn, also on a phone", async (page) => {
  await shows(page, "#threads", /Rank 0: .*\d ms[^]*Rank 0: /);
  await shows(page, "#functions", /In itself[^]*\d ms/);
  await page.getByRole("application", { name: "Efficiency" }).press("End");
  await shows(page, "#course .legend", /Computing\s*\d+%\s*Waiting for others\s*\d+%/);
  const { height } = await page.locator("#memory tr").nth(1).boundingBox();
  assert.ok(height < 70 && (await fits(page)));
}, { viewport: { width: 360, height: 700 } });

onPage("deadlock", "the cycle is drawn", async (page) => {
  await shows(page, "h1", /^Deadlock: ranks 0-1 have waited/);
  await shows(page, "#standstill", /Rank 1 waits in MPI_Recv in cycle \(hangs\.c:\d+\) for a message from rank 0/);
  assert.equal(await page.locator("#standstill .arrow").count(), 2);
  await shows(page, "#time", /never returned.*\s[5-9]\d%/);
  assert.ok((await countOf(page, "stuck")) > 10_000);
});

onPage("crashed", "the end is the verdict", async (page) => {
  await shows(page, "h1", /^The job did not run to its end: rank 1 got signal 11/);
});

onPage("killed", "the ranks' last places and the notice are in view", async (page) => {
  await shows(page, ".job", /incomplete/);
  await shows(page, "#stopped", /inside MPI_Recv[^]*is_killed/);
  assert.ok((await page.locator(".notice").first().boundingBox()).y < 400);
});

onPage("single", "one rank has nobody to wait for", async (page) => {
  await shows(page, ".job", /1 rank\b/);
  await shows(page, "#chain", /no completed wait/);
  await page.locator("#lanes").press("n");
  await shows(page, "#calls", /MPI_Send\s+100\s/);
  await page.getByRole("application", { name: "Resident memory" }).press("End");
  await shows(page, ".chart:has-text('Resident memory') .legend", /rank 0\s*[\d.]+ MiB/);
  await shows(page, "#memory", /MiB on the average rank[^]*MPI_Init\s+\w+\s+(heap|anonymous|shared)\s+[\d.]+ MiB/);
  await page.getByRole("application", { name: "The MPI library’s memory" }).press("End");
  await shows(page, ".chart:has-text('MPI library') .legend", /rank 0\s*\d/);
  await shows(page, "#placement", /Rank 0 may use CPU/);
});

onPage("summary", "totals have call paths and MPI's memory, and no timeline", async (page) => {
  assert.equal(await page.locator("#timeline").count(), 0);
  await shows(page, "#linked", /MPI_Barrier/);
  await shows(page, "#memory", /19.0 MiB on the average rank.*MPI_Init\s+PMIx\s+shared/s);
});

onPage("plain", "a program without MPI has only its resources", async (page) => {
  await shows(page, "#usage", /Peak memory\s+[\d.]+ [KM]iB/);
  assert.deepEqual(await page.locator("nav a").allInnerTexts(), ["Resources", "Placement"]);
});

onPage("hostile", "names stay text", async (page) => {
  const literal = /<\/script><!--<script>"'><img src=x onerror=alert\(1\)>&amp;\\\\u\{202e/;
  await page.locator("#frames div").last().hover();
  for (const part of [".job", "h1", ".notice", "[data-kind=novel]", "#chain", "#paths", "#tooltip", "#calls", "#placement"]) {
    await shows(page, part, literal);
  }
  await page.getByRole("application", { name: "GPU busy" }).press("End");
  await shows(page, "#charts .chart", /80%[^]*mean\s*35%[^]*n3 \(most\)[^]*n0 \(least\)[^]*all 8 GPUs/);
  assert.deepEqual([await page.locator("img").count(), await page.locator("script").count()], [0, 2]);
  const markup = await page.content();
  assert.ok(!markup.includes("\u202e") && !markup.includes("\u001b") && markup.length < 300_000);
  assert.ok(await fits(page));
});
