// From a wait to its root cause.
import { longerFirst, piecesIn } from "./lanes.js";
import { WAITING } from "./words.js";

/**
 * Where the root cause ran: its own pieces where they are known, or else just before the late call.
 * @param {Lane["pieces"]} pieces Of its lane.
 * @param {Wait} root
 * @param {Place} place
 * @param {number} excess
 * @returns {Span[]}
 */
function causeSpans(pieces, { late, end }, place, excess) {
  /** @type {Span[]} */
  const spans = [];
  const [first, last] = pieces ? piecesIn(pieces.times, [late.since, end]) : [0, 0];
  for (let at = first; pieces && at < last; at++) {
    if (pieces.places[at] === place && Number(pieces.states[at]) !== WAITING) {
      spans.push([Math.max(late.since, pieces.times[at]), pieces.times[at + 1]]);
    }
  }
  return spans.length ? spans : [[Math.max(late.since, end - excess), end]];
}

/**
 * The wait whose late side is the largest cause of this one.
 * @param {Wait} wait
 */
function rootOf(wait) {
  return wait.links.at(-1) ?? wait;
}

/**
 * The waits of a wait's late side since the two last met, as far as the page has them.
 * @param {Wait} wait
 * @param {Wait[]} waits
 */
function waitsBehind({ late, end }, waits) {
  return waits.filter((own) => own.rank === late.rank && own.lane === late.lane && own.start >= late.since && own.end <= end);
}

/**
 * @param {Wait} wait
 * @param {Wait[]} waits All of the page.
 * @param {Lane[]} lanes
 * @returns {Chain}
 */
export function chainOf(wait, waits, lanes) {
  const root = rootOf(wait);
  const links = [wait, ...wait.links];
  const place = wait.causes.at(0)?.place ?? null;
  // Ranks in a collective each have their own wait for the same late call.
  const isKin = (/** @type {Wait} */ other) =>
    other.causes.at(0)?.place === place && rootOf(other).end === root.end && rootOf(other).late.rank === root.late.rank;
  const kin = waits.filter((other) => isKin(other) && !links.includes(other));
  const meanwhile = links.slice(0, -1).map((link) => waitsBehind(link, waits));
  const { lane, delay } = root.late;
  const spans = place ? causeSpans(lane === null ? null : lanes[lane].pieces, root, place, wait.excess) : [];
  const longest = spans.toSorted((a, b) => b[1] - b[0] - (a[1] - a[0]))[0] ?? [];
  const start = Math.min(...[...links, ...meanwhile.flat()].map((link) => link.start), root.end - delay, ...longest);
  const [behind] = waitsBehind(root, waits).filter((own) => own.isSelectable).sort(longerFirst);
  return {
    links, root, place, spans, meanwhile, kin,
    behind: behind ?? null,
    span: [start, wait.end],
    lanes: [lane, ...links.map((link) => link.lane)],
  };
}

/**
 * A span with some room around it.
 * @param {Span} span
 * @param {number} room As a share of its length.
 * @returns {Span}
 */
export function widened([from, to], room) {
  return [from - room * (to - from), to + room * (to - from)];
}
