// The timeline's data, unpacked, and what a lane did in any stretch of time.
import { detail, places } from "./data.js";
import { STATES } from "./words.js";

const LEVELS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
/** The index of the critical path's row, after the states'. */
export const CRITICAL = STATES.length;

/**
 * The first index below `count` at which a test stops holding.
 * @param {number} count
 * @param {(at: number) => boolean} isBefore
 */
function search(count, isBefore) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isBefore(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {RawTimeline} timeline */
export function unpackWaits(timeline) {
  const waits = timeline.waits.map(() => /** @type {Wait} */ ({}));
  timeline.waits.forEach((row, at) => {
    const [rank, lane, start, length, kind, call, other, chain] = row;
    const [lateRank, lateLane, lateCall, interval, waited, count, delay] = other;
    const [causes, links, steps, excess] = chain ?? [[], [], 0, 0];
    const end = start + length;
    /** @type {Wait} */
    const wait = {
      rank, lane, start, end, kind, steps, excess,
      call: places[call],
      late: {
        waited, delay,
        rank: lateRank,
        lane: lateLane,
        call: places[lateCall],
        since: end - interval,
        waits: count,
      },
      isSelectable: chain !== null,
      causes: causes.map(([culprit, place, percent]) => ({ rank: culprit, place: places[place], percent })),
      links: links.map((link) => waits[link]),
    };
    Object.assign(waits[at], wait);
  });
  return waits;
}

/**
 * @param {RawTimeline} timeline
 * @param {Wait[]} waits
 */
export function unpackLanes(timeline, waits) {
  const levels = new Uint8Array(128);
  [...LEVELS].forEach((letter, level) => (levels[letter.charCodeAt(0)] = level));
  const encoder = new TextEncoder();
  const lanes = timeline.lanes.map((raw) => {
    const { label, outlier } = detail.groups[raw.group];
    /** @type {Lane} */
    const lane = {
      group: raw.group,
      label: label + (raw.stream ? `, GPU stream ${raw.stream}` : raw.thread ? `, thread ${raw.thread}` : ""),
      isOutlier: outlier !== null,
      isStream: Boolean(raw.stream),
      waits: [],
      critical: [],
      pieces: null,
      cells: null,
    };
    if ("shares" in raw) {
      const rows = [...raw.shares, raw.critical].map((row) => encoder.encode(row).map((code) => levels[code]));
      lane.cells = { start: timeline.window[0], length: timeline.cell ?? 1, rows };
    } else {
      const times = new Float64Array(raw.lengths.length + 1).fill(raw.start);
      raw.lengths.forEach((length, at) => (times[at + 1] = times[at] + length));
      lane.pieces = { times, states: raw.states, places: raw.places.map((place) => places[place]) };
    }
    return lane;
  });
  for (const [lane, start, end] of timeline.critical) lanes[lane].critical.push([start, end]);
  for (const wait of waits) if (wait.isSelectable && wait.lane !== null) lanes[wait.lane].waits.push(wait);
  for (const lane of lanes) lane.waits.sort((a, b) => a.start - b.start);
  return lanes;
}

/**
 * The indices of the first piece that reaches into a span, and of the one after the last.
 * @param {Float64Array} times
 * @param {Span} span
 */
export function piecesIn(times, [from, to]) {
  const count = times.length - 1;
  return [search(count, (at) => times[at + 1] <= from), search(count, (at) => times[at] < to)];
}

/**
 * Cuts a span into columns. Returns a row for each state and the critical path, with its share of each.
 * @param {Lane} lane
 * @param {Span} span
 * @param {number} columns
 */
export function sharesOf(lane, [from, to], columns) {
  const rows = Array.from({ length: CRITICAL + 1 }, () => new Float32Array(columns));
  const scale = columns / (to - from);
  /** @type {(row: Float32Array, start: number, end: number, weight: number) => void} */
  const spread = (row, start, end, weight) => {
    const [left, right] = [Math.max(0, (start - from) * scale), Math.min(columns, (end - from) * scale)];
    for (let column = Math.floor(left); column < right; column++) {
      row[column] += weight * (Math.min(right, column + 1) - Math.max(left, column));
    }
  };
  if (lane.pieces) {
    const { times, states } = lane.pieces;
    const [first, end] = piecesIn(times, [from, to]);
    for (let at = first; at < end; at++) spread(rows[Number(states[at])], times[at], times[at + 1], 1);
    for (const [start, end] of lane.critical) spread(rows[CRITICAL], start, end, 1);
  } else if (lane.cells) {
    const { start, length } = lane.cells;
    lane.cells.rows.forEach((row, state) => {
      const end = Math.min(row.length, (to - start) / length);
      for (let at = Math.max(0, Math.floor((from - start) / length)); at < end; at++) {
        if (row[at]) spread(rows[state], start + at * length, start + (at + 1) * length, row[at] / 63);
      }
    });
  }
  return rows;
}

/**
 * The selectable waits that reach into a span, the longest first.
 * @param {Lane[]} lanes
 * @param {Span} span
 */
export function waitsIn(lanes, [from, to]) {
  const waits = lanes.flatMap((lane) => lane.waits.filter((wait) => wait.end > from && wait.start < to));
  return waits.sort(longerFirst);
}

/**
 * @param {Wait} a
 * @param {Wait} b
 */
export function longerFirst(a, b) {
  return b.end - b.start - (a.end - a.start);
}
