// Paints the selected chain over the lanes.
import { LABELLED_HEIGHT, boxOf, xOf } from "./frame.js";
import { fitText } from "./paint.js";
import { colour } from "./theme.js";

/** A chain that is narrower than this many pixels is only pointed at. */
const LEGIBLE = 24;

/**
 * An arrow that goes along one lane and then across to another.
 * @param {CanvasRenderingContext2D} context
 * @param {number[]} tail
 * @param {number[]} head
 */
function paintArrow(context, [start, from], [x, to]) {
  const back = Math.sign(from - to) * Math.min(8, Math.abs(from - to));
  const head = new Path2D(`M${x} ${to}l4 ${back}h-8z`);
  const path = new Path2D(`M${start} ${from}H${x}V${to + back}`);
  path.addPath(head);
  for (const [name, width] of /** @type {const} */ ([["card", 4], ["cause", 2]])) {
    context.strokeStyle = context.fillStyle = colour(name);
    context.lineWidth = width;
    context.lineJoin = "round";
    context.stroke(path);
    context.fill(head);
  }
}

/**
 * Tints the waits that share the root cause. In a lane of many ranks they overlap, and count once.
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Wait[]} kin
 */
function paintKin(context, frame, kin) {
  const covered = frame.tops.map(() => -Infinity);
  context.fillStyle = `${colour("waiting")}60`;
  for (const { lane, start, end } of kin.toSorted((a, b) => a.start - b.start)) {
    if (lane === null || end <= covered[lane]) continue;
    const { top, height } = boxOf(frame, lane);
    const from = xOf(frame, Math.max(start, covered[lane]));
    context.fillRect(from, top, xOf(frame, end) - from, height);
    covered[lane] = end;
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Frame} frame
 * @param {Lane[]} lanes
 * @param {Chain} chain
 */
export function paintChain(context, frame, lanes, { links, root, place, spans, meanwhile, kin, span }) {
  const [top, bottom, edge] = [frame.tops[0], frame.tops[lanes.length], frame.left + frame.width];
  const [left, right] = span.map((time) => xOf(frame, time));
  if (right < frame.left || left > edge) return;
  /** @type {(lane: number | null, span: Span, fill: string, name: string, isLink: boolean) => void} */
  const block = (lane, [start, end], fill, name, isLink) => {
    if (lane === null) return;
    const box = boxOf(frame, lane);
    const [from, to] = [xOf(frame, start), xOf(frame, end)];
    const width = Math.max(isLink ? 2 : 0, to - from);
    context.fillStyle = colour(fill);
    context.fillRect(from, box.top, width, box.height);
    context.strokeStyle = colour("cause");
    context.lineWidth = box.height < LABELLED_HEIGHT ? 1 : 2;
    if (isLink) context.strokeRect(from, box.top, width, box.height);
    context.fillStyle = colour(`on-${fill}`);
    if (box.height >= LABELLED_HEIGHT) fitText(context, name, [Math.max(from, frame.left), Math.min(to, edge), box.middle]);
  };
  context.save();
  context.beginPath();
  context.rect(frame.left, 0, frame.width, bottom + 2);
  context.clip();
  const isLegible = right - left >= LEGIBLE;
  if (isLegible) {
    context.fillStyle = `${colour("card")}80`;
    context.fillRect(frame.left, top, frame.width, bottom - top);
    paintKin(context, frame, kin);
    meanwhile.flat().forEach((wait) => block(wait.lane, [wait.start, wait.end], "waiting", wait.call.name, false));
  } else {
    const x = (left + right) / 2;
    context.fillStyle = colour("cause");
    context.fill(new Path2D(`M${x} ${top - 1}l-7 -10h14z`));
    context.fillRect(x - 0.5, top, 1, bottom - top);
  }
  spans.forEach((part) => block(root.late.lane, part, "cause", place?.name ?? "", false));
  links.forEach((wait) => block(wait.lane, [wait.start, wait.end], "waiting", wait.call.name, true));
  for (const [at, wait] of isLegible ? links.entries() : []) {
    if (wait.lane === null || wait.late.lane === null || wait.lane === wait.late.lane) continue;
    const [from, to] = [boxOf(frame, wait.late.lane), boxOf(frame, wait.lane)];
    const tail = links[at + 1]?.rank === wait.late.rank ? links[at + 1].end : wait.end;
    // Along the edge of a high lane, the line leaves its names readable.
    const y = from.middle + (from.height < 2 * LABELLED_HEIGHT ? 0 : Math.sign(to.top - from.top) * from.height * 0.35);
    paintArrow(context, [xOf(frame, tail), y], [xOf(frame, wait.end), to.middle]);
  }
  context.restore();
}
