// The timeline's geometry.

const AXIS_HEIGHT = 26;
/** The lanes share this height, as far as their least and greatest allow. */
const HEIGHT = 450;
export const LABELLED_HEIGHT = 13;

/**
 * @param {Lane[]} lanes
 * @param {Span} view
 * @param {number} width Of the canvas.
 * @param {(number | null)[]} raised Lanes that must be high enough to read, as the outliers are.
 * @returns {Frame}
 */
export function frameOf(lanes, view, width, raised) {
  const height = Math.max(4, Math.min(56, Math.floor(HEIGHT / lanes.length)));
  const tops = [AXIS_HEIGHT];
  lanes.forEach((lane, at) => tops.push(tops[at] + Math.max(height, lane.isOutlier || raised.includes(at) ? 18 : 0)));
  const letters = Math.max(...lanes.map((lane) => lane.label.length + (lane.isOutlier ? 2 : 0)));
  const left = Math.round(Math.min(width / 3, 7 * letters + 14));
  return { view, left, width: Math.max(1, width - left), tops };
}

/**
 * @param {Frame} frame
 * @param {number} time
 */
export function xOf({ view: [from, to], left, width }, time) {
  // Canvases lose their precision far outside themselves.
  return left + width * Math.max(-1, Math.min(2, (time - from) / (to - from)));
}

/**
 * @param {Frame} frame
 * @param {number} x
 */
export function timeAt({ view: [from, to], left, width }, x) {
  return from + ((x - left) / width) * (to - from);
}

/**
 * The index of the lane at a height, or -1.
 * @param {Frame} frame
 * @param {number} y
 */
export function laneAt({ tops }, y) {
  return Math.max(-1, tops.findIndex((top) => top > y) - 1);
}

/**
 * Where a lane is painted. Those that can spare it leave a gap.
 * @param {Frame} frame
 * @param {number} lane
 */
export function boxOf({ tops }, lane) {
  const room = tops[lane + 1] - tops[lane];
  const height = room - (room > 30 ? 8 : room > 12 ? 3 : room > 5 ? 1 : 0);
  return { top: tops[lane], height, middle: tops[lane] + height / 2 };
}
