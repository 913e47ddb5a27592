// The timeline: what is in view and what is selected, and the controls that change them.
import { chainOf, widened } from "./chain.js";
import { closerCommand } from "./closer.js";
import { detail } from "./data.js";
import { blankCanvas, byId, html, onHover, onKeys, onWidth } from "./dom.js";
import { explain } from "./explanation.js";
import { frameOf, laneAt, timeAt } from "./frame.js";
import { onGestures } from "./gestures.js";
import { piecesIn, sharesOf, unpackLanes, unpackWaits, waitsIn } from "./lanes.js";
import { paintChain } from "./overlay.js";
import { paintAxis, paintJumps, paintLabels, paintLanes, paintNames } from "./paint.js";
import { choose, chosen, watch } from "./store.js";
import { colour } from "./theme.js";
import { STATES, fileName, moment, nanos, share, term } from "./words.js";

const SHORTEST_VIEW = 100;

export class Timeline {
  canvas = /** @type {HTMLCanvasElement} */ (byId("lanes"));
  criticalBox = /** @type {HTMLInputElement} */ (byId("critical"));
  /** @type {Chain | null} */
  chain = null;
  /** @type {number[] | null} The pixels between which the pointer is being dragged. */
  marked = null;
  /** @type {(number | null)[]} The lanes of the chain that was last zoomed to. A mere click moves no lane. */
  raised = [];

  /** @param {RawTimeline} data */
  constructor(data) {
    this.data = data;
    this.waits = unpackWaits(data);
    this.lanes = unpackLanes(data, this.waits);
    const [whole, main] = [data.window, data.main].map(([from, to]) => to - from);
    /** @type {Span} */
    this.view = [data.window[0], data.window[0] + Math.max(whole, SHORTEST_VIEW)];
    this.bounds = this.view;
    // Start-up is not what one came to see.
    if (main > 0 && main < 0.7 * whole) this.view = this.within(widened(data.main, 0.02));
    this.listen();
    this.showLegend();
    // The waits before a hang are beside the point.
    const example = document.getElementById("standstill") ? null : data.examples.find(Number.isInteger);
    this.select(typeof example === "number" ? this.waits[example] : null);
    onWidth(this.canvas, () => this.paint());
    watch(() => this.paint());
  }

  get frame() {
    return frameOf(this.lanes, this.view, this.canvas.clientWidth, this.raised);
  }

  listen() {
    const middle = () => this.frame.left + this.frame.width / 2;
    const actions = {
      in: () => this.zoom(0.5, middle()),
      out: () => this.zoom(2, middle()),
      earlier: () => this.move(-this.frame.width / 5),
      later: () => this.move(this.frame.width / 5),
      whole: () => this.show(this.bounds),
      next: () => this.step(1),
    };
    for (const [name, action] of Object.entries(actions)) {
      document.querySelector(`[data-action=${name}]`)?.addEventListener("click", (event) => {
        action();
        // After a real click, Enter is for the timeline. Whoever came by Tab may press the button again.
        if (/** @type {MouseEvent} */ (event).detail > 0) this.canvas.focus({ preventScroll: true });
      });
    }
    onKeys(byId("controls"), {
      "+": actions.in, "=": actions.in, "-": actions.out, 0: actions.whole, Home: actions.whole,
      n: actions.next,
      p: () => this.step(-1),
      ArrowLeft: actions.earlier,
      ArrowRight: actions.later,
      ArrowUp: () => this.changeLane(-1),
      ArrowDown: () => this.changeLane(1),
      Escape: () => this.select(null),
    });
    onKeys(this.canvas, { Enter: () => this.showChain() });
    onGestures(this.canvas, {
      click: (x, y) => this.click(x, y),
      doubleClick: () => this.showChain(),
      mark: (from, to, isDone) => this.mark(from, to, isDone),
      move: (pixels) => this.move(pixels),
      zoom: (factor, x) => this.zoom(factor, x),
    });
    onHover(this.canvas, ({ offsetX, offsetY }) => this.describe(offsetX, offsetY));
    this.criticalBox.addEventListener("change", () => this.paint());
    for (const link of document.querySelectorAll("[data-wait]")) {
      link.addEventListener("click", () => {
        this.select(this.waits[Number(link.getAttribute("data-wait"))]);
        this.showChain();
        this.canvas.focus({ preventScroll: true });
        byId("timeline").scrollIntoView();
      });
    }
  }

  showLegend() {
    const totals = this.lanes.map((lane) => sharesOf(lane, this.bounds, 1));
    const present = STATES.filter((_, at) => totals.some((rows) => rows[at][0] > 0.0005));
    const key = (/** @type {string} */ name, /** @type {string} */ label) =>
      html("span", {}, html("i", { class: `swatch ${name}` }), label);
    byId("states").append(...present.map((state) => key(state, term(state).label)));
    if (this.waits.length) byId("states").append(key("cause", "Root cause"));
  }

  paint() {
    const { frame, lanes, chain } = this;
    const context = blankCanvas(this.canvas, frame.tops[lanes.length] + 4);
    paintAxis(context, frame);
    paintLanes(context, frame, lanes, this.criticalBox.checked);
    if (this.criticalBox.checked) paintJumps(context, frame, this.data.critical);
    paintNames(context, frame, lanes);
    if (chain) paintChain(context, frame, lanes, chain);
    paintLabels(context, frame, lanes, chain?.lanes ?? []);
    if (this.marked) {
      context.fillStyle = `${colour("ink")}30`;
      context.fillRect(this.marked[0], 0, this.marked[1] - this.marked[0], frame.tops[lanes.length]);
    }
    const [from, to] = this.view.map((time) => moment(time, (this.view[1] - this.view[0]) / 100, this.view[1]));
    byId("range").textContent = `${from} to ${to}`;
    if (this.data.density) {
      byId("closer").hidden = false;
      byId("command").textContent = closerCommand(this.data.density, this.view, chain);
    }
  }

  /**
   * The nearest view that the page has data for.
   * @param {Span} span
   * @returns {Span}
   */
  within([from, to]) {
    const [first, last] = this.bounds;
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW), last - first);
    const start = Math.max(first, Math.min(from, last - length));
    return [start, start + length];
  }

  /** @param {Span} span */
  show(span) {
    this.view = this.within(span);
    this.paint();
  }

  showChain() {
    if (!this.chain) return;
    this.raised = this.chain.lanes;
    this.show(widened(this.chain.span, 0.4));
  }

  /**
   * @param {number} factor Of the view's length.
   * @param {number} x What stays in place.
   */
  zoom(factor, x) {
    const pivot = timeAt(this.frame, x);
    this.show([pivot + factor * (this.view[0] - pivot), pivot + factor * (this.view[1] - pivot)]);
  }

  /** @param {number} pixels */
  move(pixels) {
    const { frame } = this;
    this.show([timeAt(frame, frame.left + pixels), timeAt(frame, frame.left + frame.width + pixels)]);
  }

  /** @type {import("./gestures.js").Gestures["mark"]} */
  mark(from, to, isDone) {
    this.marked = isDone ? null : [from, to];
    if (isDone && from !== to) this.show([timeAt(this.frame, Math.min(from, to)), timeAt(this.frame, Math.max(from, to))]);
    else this.paint();
  }

  /** @param {Wait | null} wait */
  select(wait) {
    this.chain = wait && chainOf(wait, this.waits, this.lanes);
    const follow = (/** @type {Wait} */ earlier) => {
      this.select(earlier);
      this.showChain();
      this.canvas.focus({ preventScroll: true });
    };
    const hint = this.waits.length ? "No wait is selected. Click one, or press n." : "There is no completed wait for another rank to follow here.";
    byId("chain").replaceChildren(
      ...(this.chain ? explain(this.chain, { zoom: () => this.showChain(), select: follow }) : [html("p", { class: "aside" }, hint)]),
    );
    if (this.canvas.style.height) this.paint();
  }

  /** @param {number} by How far to go among the waits in view, from longer to shorter. */
  step(by) {
    const waits = waitsIn(this.lanes, this.view);
    const at = this.chain ? waits.indexOf(this.chain.links[0]) : -1;
    if (waits.length) this.select(waits[at < 0 ? 0 : (at + by + waits.length) % waits.length]);
  }

  /** @param {number} by The direction of the next lane whose longest wait in view is selected. */
  changeLane(by) {
    for (let at = (this.chain?.links[0].lane ?? -1) + by; this.lanes[at]; at += by) {
      const [wait] = waitsIn([this.lanes[at]], this.view);
      if (wait) return this.select(wait);
    }
  }

  /**
   * The longest wait under a point, or else the longest near it.
   * @param {number} x
   * @param {number} y
   */
  waitAt(x, y) {
    const { frame } = this;
    const lane = this.lanes[laneAt(frame, y)];
    const near = (/** @type {number} */ reach) => waitsIn([lane], [timeAt(frame, x - reach), timeAt(frame, x + reach)])[0];
    return lane && x >= frame.left ? (near(1) ?? near(6) ?? (lane.cells && near(24))) : null;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  click(x, y) {
    const group = this.lanes[laneAt(this.frame, y)]?.group ?? null;
    if (x < this.frame.left) choose({ group: group === chosen.group ? null : group });
    else this.select(this.waitAt(x, y) ?? null);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describe(x, y) {
    const { frame } = this;
    const lane = this.lanes[laneAt(frame, y)];
    const wait = this.waitAt(x, y);
    this.canvas.style.cursor = wait || (lane && x < frame.left) ? "pointer" : "";
    if (!lane) return [];
    if (x < frame.left) return [lane.label, detail.groups[lane.group].outlier ?? "Click to see only this in the call paths."];
    const [time, next] = [timeAt(frame, x), timeAt(frame, x + 1)];
    const lines = [`${lane.label} at ${moment(time, next - time)}`];
    const [at, end] = lane.pieces ? piecesIn(lane.pieces.times, [time, next]) : [0, 0];
    if (lane.pieces && end - at === 1) {
      const { times, states, places } = lane.pieces;
      const { name, caller, source } = places[at];
      lines.push(`${term(STATES[Number(states[at])]).label}, ${nanos(times[at + 1] - times[at])}`);
      lines.push([name, caller && `from ${caller}`, fileName(source)].filter(Boolean).join(", "));
    } else {
      const rows = sharesOf(lane, [timeAt(frame, x - 3), timeAt(frame, x + 3)], 1);
      lines.push(...STATES.flatMap((state, row) => (rows[row][0] > 0.005 ? [`${share(rows[row][0])} ${term(state).label}`] : [])));
    }
    if (wait) lines.push(`Click to follow a wait of ${nanos(wait.end - wait.start)} for rank ${wait.late.rank}.`);
    return lines;
  }
}
