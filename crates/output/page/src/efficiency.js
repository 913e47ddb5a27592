// How all threads together spent each stretch of the timeline, as a chart.
import { detail } from "./data.js";
import { sharesOf } from "./lanes.js";
import { STATES, term } from "./words.js";

/** With more, the lines would follow single steps of a short run instead of its course. */
const STRETCHES = 24;
/** A state that is never more than this share of a stretch gets no line. */
const LEAST_PERCENT = 2;
/** The first has the solid line, and waiting the colour that it has elsewhere. */
const CHARTED = ["computing", "waiting", "off_cpu", "mpi", "gpu"];

/**
 * @param {Lane[]} lanes
 * @param {Span} span
 * @returns {Chart}
 */
export function efficiencyChart(lanes, span) {
  const sums = STATES.map(() => new Float64Array(STRETCHES));
  for (const lane of lanes.filter((own) => !own.isStream)) {
    const rows = sharesOf(lane, span, STRETCHES);
    sums.forEach((row, state) => row.forEach((_, at) => (row[at] += detail.groups[lane.group].size * rows[state][at])));
  }
  const recorded = sums.filter((_, state) => STATES[state] !== "unrecorded");
  const wholes = Array.from({ length: STRETCHES }, (_, at) => recorded.reduce((sum, row) => sum + row[at], 0));
  const middle = (/** @type {number} */ at) => (span[0] + ((at + 0.5) * (span[1] - span[0])) / STRETCHES) / 1e9;
  const lines = CHARTED.map((state) => {
    /** @type {[number, number][]} */
    const points = wholes.flatMap((whole, at) => (whole > 0 ? [[middle(at), (100 * sums[STATES.indexOf(state)][at]) / whole]] : []));
    return { label: term(state).label, points };
  });
  const isShown = (/** @type {Chart["lines"][0]} */ { points }, /** @type {number} */ at) =>
    points.some(([, percent]) => at < 2 || percent > LEAST_PERCENT);
  const note = "The share of the recorded time of all threads in the timeline. Computing is their efficiency.";
  return { title: "Efficiency", axis: "after the start", unit: "percent", lines: lines.filter(isShown), band: [], note };
}
