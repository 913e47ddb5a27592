// From a wait to its root cause.
import { piecesIn } from "./lanes.js";
import { WAITING } from "./words.js";

/** A longer chain is shown by its first links and its root. */
const MOST_LINKS = 10;

/**
 * Where the root cause ran: its own pieces where they are known, or else just before the late call.
 * @param {Lane["pieces"]} pieces Of its lane.
 * @param {Wait} root
 * @returns {Span[]}
 */
function causeSpans(pieces, { late, end }) {
  /** @type {Span[]} */
  const spans = [];
  const [first, last] = pieces ? piecesIn(pieces.times, [late.since, end]) : [0, 0];
  for (let at = first; pieces && at < last; at++) {
    if (pieces.places[at] === late.place && Number(pieces.states[at]) !== WAITING) {
      spans.push([Math.max(late.since, pieces.times[at]), pieces.times[at + 1]]);
    }
  }
  return spans.length ? spans : [[Math.max(late.since, end - late.largest), end]];
}

/**
 * @param {Wait} wait
 * @param {Wait[]} waits All of the page.
 * @param {Lane[]} lanes
 * @returns {Chain}
 */
export function chainOf(wait, waits, lanes) {
  const { root } = wait;
  /** @type {Wait[]} */
  const links = [];
  for (let /** @type {Wait | null} */ link = wait; link && link !== root; link = link.earlier) {
    if (links.length < MOST_LINKS - 1) links.push(link);
  }
  links.push(root);
  // Ranks in a collective each have their own wait for the same late call.
  const isKin = (/** @type {Wait} */ other) =>
    other.root.end === root.end && other.root.late.rank === root.late.rank && !links.includes(other);
  const meanwhile = links.slice(0, -1).map(({ late, end }) =>
    waits.filter((own) => own.rank === late.rank && own.lane === late.lane && own.start >= late.since && own.end <= end),
  );
  const { lane, largest, delay } = root.late;
  const causes = largest > 0 ? causeSpans(lane === null ? null : lanes[lane].pieces, root) : [];
  const longest = causes.toSorted((a, b) => b[1] - b[0] - (a[1] - a[0]))[0] ?? [];
  const start = Math.min(...[...links, ...meanwhile.flat()].map((link) => link.start), root.end - delay, ...longest);
  const own = [lane, ...links.map((link) => link.lane)];
  return { links, root, causes, meanwhile, kin: waits.filter(isKin), span: [start, wait.end], lanes: own };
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
