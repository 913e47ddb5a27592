// Sums over the profile: by problem, by call path and by group of ranks.
import { detail } from "./data.js";
import { STATES, term } from "./words.js";

const { rows } = detail.profile;
const measures = [...new Set(rows.map((row) => row[1]))];

/** Each call path. Parents come before their children, and the first is above all. */
export const paths = detail.profile.paths.map(([parent, name, source]) => ({
  parent,
  name: detail.names[name],
  source: detail.names[source],
  /** @type {number[]} */
  children: [],
}));
paths.forEach(({ parent }, at) => at > 0 && paths[parent].children.push(at));

/**
 * @param {string} code
 * @param {number} depth
 * @param {string} colour
 * @param {string[]} own
 * @returns {Problem}
 */
function problemOf(code, depth, colour, own = [code]) {
  return { ...term(code), depth, colour, measures: own.filter((measure) => measures.includes(measure)) };
}

const kinds = measures.filter((code) => ![...STATES, "delay_cost", "critical_path"].includes(code));
const sizes = new Map(kinds.map((kind) => [kind, byPath(problemOf(kind, 0, ""), null).total[0]]));
kinds.sort((a, b) => Number(sizes.get(b)) - Number(sizes.get(a)));

export const TIME = {
  ...problemOf("time", 0, "computing", [...STATES, ...kinds]),
  label: "Time",
  meaning: "All time of all threads after start-up",
};
export const WAITS = problemOf("waiting", 1, "waiting", kinds);
export const DELAY_COST = problemOf("delay_cost", 0, "cause");

/** Those that the run has, as a tree from the top down. */
export const problems = [
  DELAY_COST,
  { ...problemOf("unexplained", 0, "waiting"), seconds: detail.unexplained_seconds },
  problemOf("critical_path", 0, "critical"),
  TIME,
  ...STATES.flatMap((state) =>
    state === "waiting" ? [WAITS, ...kinds.map((kind) => problemOf(kind, 2, state))] : [problemOf(state, 1, state)],
  ),
].filter((problem) => problem.measures.length > 0 || problem.seconds);

/**
 * A problem's seconds in each path by itself, and with all below it.
 * @param {Problem} problem
 * @param {number | null} group Only this one, or all.
 */
export function byPath(problem, group) {
  const own = new Float64Array(paths.length);
  for (const [path, measure, groups, values] of rows) {
    if (!problem.measures.includes(measure)) continue;
    own[path] += group === null ? values.reduce((sum, value) => sum + value) : (values[groups.indexOf(group)] ?? 0);
  }
  const total = own.slice();
  for (let path = paths.length - 1; path > 0; path--) total[paths[path].parent] += total[path];
  return { own, total };
}

/**
 * A problem's seconds in and below a path, for each group.
 * @param {Problem} problem
 * @param {number} top
 */
export function byGroup(problem, top) {
  const isBelow = new Uint8Array(paths.length);
  paths.forEach(({ parent }, path) => (isBelow[path] = path === top ? 1 : isBelow[parent]));
  const sums = new Float64Array(detail.groups.length);
  for (const [path, measure, groups, values] of rows) {
    if (isBelow[path] && problem.measures.includes(measure)) groups.forEach((group, at) => (sums[group] += values[at]));
  }
  return sums;
}

/**
 * A path's children that have any cost, the costliest first.
 * @param {number} path
 * @param {Float64Array} total
 */
export function childrenOf(path, total) {
  return paths[path].children.filter((child) => total[child] > 0).sort((a, b) => total[b] - total[a]);
}

/** @param {number} path The paths from the first down to it are returned. */
export function ancestry(path) {
  const chain = [path];
  while (chain[0] > 0) chain.unshift(paths[chain[0]].parent);
  return chain;
}
