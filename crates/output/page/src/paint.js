// Paints the lanes, their labels, the axis and the critical path.
import { LABELLED_HEIGHT, boxOf, xOf } from "./frame.js";
import { CRITICAL, piecesIn, sharesOf } from "./lanes.js";
import { chosen } from "./store.js";
import { channels, colour } from "./theme.js";
import { STATES, WAITING, moment, roundStep } from "./words.js";

/** Lower lanes mix their colours instead of stacking them. */
const STACKED_HEIGHT = 10;

/**
 * How many pixels make a column. Waits of a pixel or two would only flicker, so they are averaged.
 * @param {Lane[]} lanes
 * @param {Frame} frame
 */
function grainOf(lanes, { view, width }) {
  const waits = lanes.map(({ pieces, cells }) => {
    if (!pieces) return cells ? (view[1] - view[0]) / cells.length / 3 : 0;
    const [first, end] = piecesIn(pieces.times, view);
    return pieces.states.slice(first, end).split(String(WAITING)).length;
  });
  return Math.max(...waits) > width / 2 ? 6 : 1;
}

/**
 * A lane as a picture with one pixel across for each column.
 * @param {Float32Array[]} rows
 * @param {number} height
 * @param {number[][]} colours
 */
function picture(rows, height, colours) {
  const columns = rows[0].length;
  const image = new ImageData(columns, height < STACKED_HEIGHT ? 1 : height);
  const sums = new Float32Array(4 * image.height);
  for (let column = 0; column < columns; column++) {
    let floor = 0;
    sums.fill(0);
    for (let state = 0; state < STATES.length; state++) {
      const ceiling = Math.min(image.height, floor + rows[state][column] * image.height);
      for (let y = Math.floor(floor); y < ceiling && floor < ceiling; y++) {
        const part = Math.min(ceiling, y + 1) - Math.max(floor, y);
        for (let channel = 0; channel < 3; channel++) sums[4 * y + channel] += part * colours[state][channel];
        sums[4 * y + 3] += part;
      }
      floor = ceiling;
    }
    for (let y = 0; y < floor; y++) {
      const at = 4 * ((image.height - 1 - y) * columns + column);
      for (let channel = 0; channel < 3; channel++) image.data[at + channel] = sums[4 * y + channel] / sums[4 * y + 3];
      image.data[at + 3] = 255 * sums[4 * y + 3];
    }
  }
  return image;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Lane[]} lanes
 * @param {boolean} hasCritical Whether to draw the critical path.
 */
export function paintLanes(context, frame, lanes, hasCritical) {
  const columns = Math.ceil(frame.width / grainOf(lanes, frame));
  const colours = STATES.map(channels);
  const scratch = new OffscreenCanvas(columns, 64);
  const grain = frame.width / columns;
  context.imageSmoothingEnabled = false;
  context.fillStyle = colour("ink");
  lanes.forEach((lane, at) => {
    const { top, height } = boxOf(frame, at);
    const rows = sharesOf(lane, frame.view, columns);
    const image = picture(rows, height, colours);
    scratch.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
    context.drawImage(scratch, 0, 0, columns, image.height, frame.left, top, frame.width, height);
    const thickness = height < STACKED_HEIGHT ? 2 : 3;
    rows[CRITICAL].forEach((part, column) => {
      if (!hasCritical || part < 0.02) return;
      const [left, right] = [column, column + 1].map((edge) => Math.round(frame.left + edge * grain));
      context.globalAlpha = Math.min(1, part);
      context.fillRect(left, top + height - thickness, right - left, thickness);
    });
    context.globalAlpha = 1;
  });
}

/**
 * Joins the critical path's stretches from lane to lane, unless they would hide the lanes.
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {RawTimeline["critical"]} stretches
 */
export function paintJumps(context, frame, stretches) {
  const shown = stretches.filter(([, start, end]) => end >= frame.view[0] && start <= frame.view[1]);
  if (shown.length > frame.width / 25) return;
  context.fillStyle = colour("ink");
  shown.slice(1).forEach(([lane, start], at) => {
    const ends = [boxOf(frame, lane), boxOf(frame, shown[at][0])].map((box) => box.top + box.height - 1);
    if (shown[at][2] === start) context.fillRect(xOf(frame, start) - 0.5, ends[0], 1, ends[1] - ends[0]);
  });
}

/**
 * Writes a text between two edges, cut short if need be.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number[]} place The left edge, the right edge and the height.
 */
export function fitText(context, text, [left, right, y]) {
  if (right - left < 40) return;
  const letters = Math.floor((text.length * (right - left - 10)) / context.measureText(text).width);
  // A long name differs from its like at the end.
  if (letters >= Math.min(6, text.length)) {
    context.fillText(letters >= text.length ? text : `…${text.slice(2 - letters)}`, left + 5, y);
  }
}

/**
 * Names the pieces that have room.
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Lane[]} lanes
 */
export function paintNames(context, frame, lanes) {
  const inks = STATES.map((state) => colour(`on-${state}`));
  lanes.forEach(({ pieces }, lane) => {
    const { height, middle } = boxOf(frame, lane);
    if (!pieces || height < LABELLED_HEIGHT) return;
    const [first, end] = piecesIn(pieces.times, frame.view);
    for (let at = first; at < end; at++) {
      const left = Math.max(frame.left, xOf(frame, pieces.times[at]));
      const right = Math.min(frame.left + frame.width, xOf(frame, pieces.times[at + 1]));
      if (right - left < 40) continue;
      context.fillStyle = inks[Number(pieces.states[at])];
      fitText(context, pieces.places[at].name, [left, right, middle]);
    }
  });
}

/**
 * Labels the lanes that matter most, and then all that still have room.
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Lane[]} lanes
 * @param {(number | null)[]} stressed The lanes of the selected chain.
 */
export function paintLabels(context, frame, lanes, stressed) {
  const all = [...lanes.keys()];
  const first = [...stressed, ...all.filter((at) => lanes[at].group === chosen.group || lanes[at].isOutlier)];
  const every = 2 ** Math.ceil(Math.log2((LABELLED_HEIGHT * lanes.length) / (frame.tops[lanes.length] - frame.tops[0])));
  const [ink, muted, font] = [colour("ink"), colour("muted"), context.font];
  /** @type {number[]} */
  const taken = [];
  context.textAlign = "right";
  for (const at of [...first, ...all.filter((at) => at % Math.max(1, every) === 0)]) {
    if (at === null) continue;
    const { middle } = boxOf(frame, at);
    if (taken.some((other) => Math.abs(other - middle) < LABELLED_HEIGHT - 1)) continue;
    taken.push(middle);
    context.fillStyle = first.includes(at) ? ink : muted;
    context.font = first.includes(at) ? `bold ${font}` : font;
    context.fillText(`${lanes[at].isOutlier ? "◆ " : ""}${lanes[at].label}`, frame.left - 8, middle, frame.left - 8);
  }
  context.font = font;
  context.textAlign = "left";
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 */
export function paintAxis(context, frame) {
  const [from, to] = frame.view;
  const step = roundStep(Math.max(1, ((to - from) * 110) / frame.width));
  context.fillStyle = colour("muted");
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    const [x, label] = [Math.round(xOf(frame, time)), moment(time, step, to)];
    context.fillRect(x, 4, 1, frame.tops[0] - 8);
    if (x + 5 + context.measureText(label).width < frame.left + frame.width) context.fillText(label, x + 5, 11);
  }
}
