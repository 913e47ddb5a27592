// Tells a chain in words, beside a drawing of only its own ranks and time.
import { widened } from "./chain.js";
import { button, html } from "./dom.js";
import { counted, fileName, moment, nanos, term } from "./words.js";

const MOST_BARS = 200;

/** @type {Record<string, string>} */
const MANNERS = {
  io: ", reading or writing",
  formatting: ", formatting text",
  sleeping: ", asleep",
  blocked: ", blocked",
  kernel: ", in the kernel",
  gpu: ", waiting for the GPU",
  preempted: ", without a CPU",
  garbage_collection: ", collecting garbage",
  gil: ", waiting for the GIL",
  pickling: ", pickling",
  imports: ", importing",
};

/** @param {Place} place */
function whereabouts({ caller, source }) {
  const parts = [caller && `from ${caller}`, source && fileName(source)].filter(Boolean);
  return html("span", { class: "aside", title: source }, parts.join(", "));
}

/** @param {Wait} wait Its late side is named. */
function lateName(wait) {
  return wait.late.rank === wait.rank ? `another thread of rank ${wait.rank}` : `rank ${wait.late.rank}`;
}

/** @param {Chain} chain */
function conclusion({ links: [wait], root, place }) {
  const waited = `Rank ${wait.rank} waited ${nanos(wait.end - wait.start)}`;
  if (!place) {
    return [`${waited}. No recorded extra work explains it; the chain ends at ${lateName(root)}.`];
  }
  const { name, spent } = place;
  return [
    `${waited}. ${wait.causes[0].percent >= 50 ? "The root cause" : "Its largest single cause"} is `,
    html("code", { id: "root-cause" }, name),
    ` on ${lateName(root)}${MANNERS[spent] ?? ""}.`,
  ];
}

/**
 * The track of one rank, on the chain's own axis.
 * @param {Span} axis
 * @param {[string, number, number][]} bars Each with its class, start and end.
 * @param {number | null} release When the rank below let it go on.
 */
function track([from, to], bars, release) {
  const place = (/** @type {number} */ time) => 100 * Math.max(0, (time - from) / (to - from));
  const parts = bars.map(([name, start, end]) =>
    html("i", { class: name, style: `left:${place(start)}%;width:${place(end) - place(start)}%` }),
  );
  const arrow = release !== null && html("b", { style: `left:${place(release)}%` });
  return html("div", { class: "track", "aria-hidden": "true" }, ...parts, arrow);
}

/**
 * A rank that waited.
 * @param {Wait} wait
 * @param {Wait | undefined} held The wait that it caused in turn.
 * @param {Wait[]} others Its other waits since it last met that rank.
 * @param {Span} axis
 */
function waitRow(wait, held, others, axis) {
  const length = nanos(wait.end - wait.start);
  const deed = held && held.late.waits > 1
    ? `was late after ${counted(held.late.waits, "wait")} of ${nanos(held.late.waited)} in all. One of them, ${length}, was`
    : `${held ? "was late because it " : ""}waited ${length}`;
  const words = html("p", {},
    html("strong", {}, `Rank ${wait.rank} `),
    `${deed} for ${lateName(wait)} in `,
    html("code", {}, wait.call.name),
    ". ",
    whereabouts(wait.call),
  );
  /** @type {[string, number, number][]} */
  const bars = held ? [["computing", held.late.since, held.end]] : [];
  for (const other of others.slice(-MOST_BARS)) bars.push(["waiting minor", other.start, other.end]);
  bars.push(["waiting", wait.start, wait.end]);
  return html("li", { title: term(wait.kind).meaning }, words, track(axis, bars, wait.end));
}

/**
 * The rank at which the chain ends.
 * @param {Chain} chain
 * @param {Span} axis
 */
function causeRow({ links: [{ excess }], root: { rank, end, late }, place, spans }, axis) {
  const other = late.rank === rank ? "the thread that waited" : `rank ${rank}`;
  const rest = late.delay - excess;
  const deed = !place
    ? [`did no more than ${other}, as far as was recorded, before it called `, html("code", {}, late.call.name), ". "]
    : [
      `spent ${nanos(excess)} more than ${other} in `,
      html("code", {}, place.name),
      rest > 0.1 * late.delay ? `, and ${nanos(rest)} more elsewhere. ` : ". ",
      whereabouts(place),
    ];
  /** @type {[string, number, number][]} */
  const bars = [["computing", late.since, end]];
  for (const span of spans.filter((span) => span[1] > axis[0]).slice(0, MOST_BARS)) bars.push(["cause", ...span]);
  return html("li", { class: "root" }, html("p", {}, html("strong", {}, `Rank ${late.rank} `), ...deed), track(axis, bars, null));
}

/** @param {Wait} wait The shares of its causes are told. */
function shares({ causes }) {
  const parts = causes.map(({ rank, place, percent }) => `${percent || "under 1"}% to ${place.name} on rank ${rank}`);
  return parts.length > 0 && `It is due ${parts.join(", ")}.`;
}

/**
 * @param {Chain} chain
 * @param {{zoom: () => void, select: (wait: Wait) => void}} actions
 */
export function explain(chain, { zoom, select }) {
  const { links, root, meanwhile, kin, behind } = chain;
  const [wait] = links;
  const axis = widened(chain.span, 0.06);
  const rows = links.flatMap((link, at) => {
    const held = links[at - 1];
    const missing = link === root ? wait.steps - wait.links.length : 0;
    if (!missing) return [waitRow(link, held, meanwhile[at - 1] ?? [], axis)];
    const gap = html("li", { class: "gap aside" }, `… through ${counted(missing, "more wait")} …`);
    return [gap, waitRow(link, undefined, [], axis)];
  });
  const lost = kin.reduce((sum, other) => sum + other.end - other.start, 0);
  const { late } = root;
  const facts = [
    `${term(wait.kind).label} at ${moment(wait.start, wait.end - wait.start)}.`,
    shares(wait),
    kin.length > 0 && `The same cause is behind ${counted(kin.length, "other wait")} on this page, of ${nanos(lost)} in all.`,
    late.waited > 0.1 * late.delay && `Rank ${late.rank} had itself waited ${nanos(late.waited)}.`,
  ];
  const follow = behind && late.waited > 0.1 * late.delay && button(`Follow rank ${late.rank}’s wait`, () => select(behind));
  return [
    html("header", {}, html("h3", {}, ...conclusion(chain)), button("Zoom to this chain", zoom)),
    html("ol", {}, ...rows, causeRow(chain, axis)),
    html("footer", {}, html("p", { class: "aside" }, facts.filter(Boolean).join(" ")), follow),
  ];
}
