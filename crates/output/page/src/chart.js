// A chart of lines over seconds.
import { html, onKeys, onWidth, svg } from "./dom.js";
import { bytes, moment, roundStep, seconds } from "./words.js";

const PLOT = { left: 66, right: 24, top: 10, bottom: 26, height: 190 };
const TICK_PIXELS = 110;

/** @type {Record<Chart["unit"], (value: number) => string>} */
const FIGURES = {
  seconds,
  bytes,
  cpus: (value) => value.toFixed(2),
  percent: (value) => `${value.toFixed(0)}%`,
};

/**
 * Round values from 0 to the first that is at least `most`.
 * @param {number} most
 * @param {number} steps About how many.
 * @param {number} unit What the steps are round in.
 */
function ticksTo(most, steps, unit = 1) {
  const step = unit * roundStep((most || unit) / unit / steps);
  return Array.from({ length: Math.max(1, Math.ceil(most / step - 0.05)) + 1 }, (_, at) => at * step);
}

/** @param {string} figure A tick needs no zeros after its point. */
function trimmed(figure) {
  return figure.replace(/\.0+(?!\d)|(\.\d*[1-9])0+(?!\d)/, "$1");
}

/**
 * The height of a line as it is drawn, or null beyond its ends.
 * @param {[number, number][]} points
 * @param {number} time
 */
function valueAt(points, time) {
  const next = points.findIndex(([own]) => own >= time);
  if (next < 0 || time < points[0][0]) return null;
  const [end, after] = points[next];
  const [start, before] = points[Math.max(0, next - 1)];
  return end === time ? after : before + ((after - before) * (time - start)) / (end - start);
}

/**
 * @param {Chart} chart
 * @param {number} width
 */
function plot({ unit, lines, band }, width) {
  const points = lines.flatMap((line) => line.points);
  const end = Math.max(...points.map((point) => point[0]));
  const most = Math.max(...points.map((point) => point[1]), ...band.map((point) => point[2]));
  const first = Math.min(...points.map((point) => point[0]));
  // An axis begins at 0 unless that would leave most of it empty.
  const start = first > end / 2 && first < end ? first : 0;
  const step = roundStep(((end - start) * TICK_PIXELS) / width || 1);
  const xs = Array.from({ length: width / TICK_PIXELS + 1 }, (_, at) => (Math.ceil(start / step) + at) * step).filter((time) => time <= end);
  const ys = ticksTo(most, 4, unit === "bytes" ? 1024 ** Math.floor(Math.log2(most || 1) / 10) : 1);
  const x = (/** @type {number} */ time) => PLOT.left + ((width - PLOT.left - PLOT.right) * (time - start)) / (end - start || 1);
  const y = (/** @type {number} */ value) => PLOT.height - PLOT.bottom - ((PLOT.height - PLOT.bottom - PLOT.top) * value) / ys[ys.length - 1];
  const trace = (/** @type {number[][]} */ own) => own.map(([time, value]) => `${x(time)},${y(value)}`).join(" ");
  const outline = [...band, ...band.map(([time, , high]) => [time, high]).reverse()];
  const picture = svg("svg", { width, height: PLOT.height, "aria-hidden": "true" },
    ...ys.flatMap((value) => [
      svg("line", { class: "rule", x1: x(start), x2: width - PLOT.right, y1: y(value), y2: y(value) }),
      svg("text", { x: PLOT.left - 8, y: y(value) + 4, "text-anchor": "end" }, trimmed(FIGURES[unit](value))),
    ]),
    ...xs.map((time) => svg("text", { x: x(time), y: PLOT.height - 8, "text-anchor": "middle" }, time ? trimmed(moment(time * 1e9, step * 1e9, end * 1e9)) : "0")),
    svg("polygon", { class: "band", points: trace(outline) }),
    // The first point is doubled, so that a line of only one shows as a dot.
    ...lines.map((line, at) => svg("polyline", { class: `line-${at}`, points: trace([line.points[0], ...line.points]) })).reverse(),
  );
  return { picture, x };
}

/**
 * @param {HTMLElement} parent
 * @param {Chart} chart
 */
export function addChart(parent, chart) {
  const keys = chart.lines.map(({ label }, at) =>
    html("span", {}, svg("svg", { width: 22, height: 8 }, svg("polyline", { class: `line-${at}`, points: "1,4 21,4" })), label, html("strong")),
  );
  const when = html("span", { class: "aside" }, `Time ${chart.axis}`);
  const area = html("div", { tabindex: 0, role: "application", "aria-label": `${chart.title}. The arrow keys read it.` });
  const legend = html("p", { class: "legend", "aria-live": "polite" }, ...keys, when);
  const note = chart.note !== null && html("p", { class: "aside" }, chart.note);
  parent.append(html("figure", { class: "card chart" }, html("h3", {}, chart.title), area, legend, note));

  const times = [...new Set(chart.lines.flatMap((line) => line.points.map((point) => point[0])))].sort((a, b) => a - b);
  const cursor = svg("line", { class: "cursor", y1: PLOT.top, y2: PLOT.height - PLOT.bottom, visibility: "hidden" });
  let x = (/** @type {number} */ time) => time;
  let index = -1;
  const read = (/** @type {number} */ next) => {
    index = Math.max(0, Math.min(times.length - 1, next));
    const time = times[index];
    Object.entries({ x1: x(time), x2: x(time), visibility: "visible" }).forEach(([name, value]) => cursor.setAttribute(name, String(value)));
    when.textContent = `At ${seconds(time)} ${chart.axis}`;
    chart.lines.forEach(({ points }, at) => {
      const value = valueAt(points, time);
      keys[at].lastElementChild?.replaceChildren(value === null ? "" : FIGURES[chart.unit](value));
    });
  };
  onWidth(area, () => {
    const drawn = plot(chart, area.clientWidth);
    ({ x } = drawn);
    drawn.picture.append(cursor);
    area.replaceChildren(drawn.picture);
  });
  area.addEventListener("pointermove", ({ clientX }) => {
    const distances = times.map((time) => Math.abs(area.getBoundingClientRect().left + x(time) - clientX));
    read(distances.indexOf(Math.min(...distances)));
  });
  onKeys(area, { ArrowLeft: () => read(index - 1), ArrowRight: () => read(index + 1), Home: () => read(0), End: () => read(Infinity) });
}
