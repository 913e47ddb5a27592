// Who sent how much to whom.
import { detail } from "./data.js";
import { blankCanvas, byId, html, onHover, onKeys, onWidth, switcher } from "./dom.js";
import { chosen, watch } from "./store.js";
import { channels, colour } from "./theme.js";
import { bytes, counted } from "./words.js";

/** For the numbers of the ranks. */
const MARGIN = 46;
const LARGEST_CELL = 80;

export class Matrix {
  canvas = html("canvas", { id: "pairs", tabindex: 0, role: "application", "aria-label": "Message matrix", "aria-describedby": "pair" });
  scale = html("span", { class: "legend" });
  readout = html("p", { id: "pair", "aria-live": "polite" });
  side = detail.groups.length;
  /** @type {"bytes" | "counts"} */
  measure = "bytes";

  /** @param {NonNullable<RawDetail["matrix"]>} data */
  constructor(data) {
    this.data = data;
    /** The selected pair. */
    this.at = data.bytes.reduce((most, value, at) => (value > data.bytes[most] ? at : most), 0);
    const options = /** @type {[string, Matrix["measure"]][]} */ ([["Bytes", "bytes"], ["Messages", "counts"]]);
    const measure = switcher("Amount", options, (value) => {
      this.measure = value;
      this.paint();
    });
    const axes = html("p", { class: "aside" }, "Senders go down, and receivers across. Arrow keys select.");
    byId("matrix").append(html("div", { class: "toolbar" }, measure, this.scale), this.canvas, this.readout, axes);
    const move = (/** @type {number} */ down, /** @type {number} */ across) =>
      this.select(this.pair(Math.floor(this.at / this.side) + down, (this.at % this.side) + across));
    onKeys(this.canvas, { ArrowUp: () => move(-1, 0), ArrowDown: () => move(1, 0), ArrowLeft: () => move(0, -1), ArrowRight: () => move(0, 1) });
    this.canvas.addEventListener("click", (event) => this.select(this.pairAt(event)));
    onHover(this.canvas, (event) => this.describe(this.pairAt(event)));
    onWidth(this.canvas, () => this.paint());
    watch(() => this.paint());
  }

  get cell() {
    return Math.min(LARGEST_CELL, (Math.min(this.canvas.clientWidth, 520) - MARGIN) / this.side);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  pair(from, to) {
    return [from, to].every((group) => group >= 0 && group < this.side) ? from * this.side + to : null;
  }

  /** @param {MouseEvent} event */
  pairAt({ offsetX, offsetY }) {
    return this.pair(Math.floor((offsetY - MARGIN / 2) / this.cell), Math.floor((offsetX - MARGIN) / this.cell));
  }

  /** @param {number | null} at */
  select(at) {
    this.at = at ?? this.at;
    this.paint();
  }

  /** @param {number | null} at */
  describe(at) {
    if (at === null) return [];
    const [from, to] = [Math.floor(at / this.side), at % this.side].map((group) => detail.groups[group].label);
    return [`From ${from} to ${to}`, `${counted(this.data.counts[at], "message")}, ${bytes(this.data.bytes[at])}`];
  }

  paint() {
    const { side, cell, data } = this;
    const values = data[this.measure];
    const word = this.measure === "bytes" ? bytes : (/** @type {number} */ count) => count.toLocaleString("en");
    const used = values.filter((_, at) => data.counts[at] > 0);
    const [least, most] = [used.reduce((a, b) => Math.min(a, b), used[0] ?? 0), used.reduce((a, b) => Math.max(a, b), 0)];
    const isLogarithmic = most > 100 * Math.max(1, least);
    const level = (/** @type {number} */ value) =>
      isLogarithmic ? Math.log((1 + value) / (1 + least)) / Math.log((1 + most) / (1 + least)) : value / (most || 1);
    const [low, high] = [channels("little"), channels("much")];
    const context = blankCanvas(this.canvas, MARGIN / 2 + side * cell + 3);
    context.translate(MARGIN, MARGIN / 2);
    context.fillStyle = colour("page");
    context.fillRect(0, 0, side * cell, side * cell);
    context.textAlign = "center";
    values.forEach((value, at) => {
      if (!data.counts[at]) return;
      const [x, y, part] = [(at % side) * cell, Math.floor(at / side) * cell, level(value)];
      context.fillStyle = `rgb(${low.map((start, channel) => start + part * (high[channel] - start))})`;
      context.fillRect(x, y, cell - Number(cell > 6), cell - Number(cell > 6));
      context.fillStyle = colour(part > 0.5 ? "card" : "ink");
      if (cell > 56) context.fillText(word(value), x + cell / 2, y + cell / 2, cell - 6);
    });
    this.paintRanks(context);
    this.scale.replaceChildren(word(isLogarithmic ? least : 0), html("i", { class: "ramp" }), `${word(most)}${isLogarithmic ? ", logarithmic" : ""}`);
    this.readout.textContent = this.describe(this.at).join(": ");
  }

  /** @param {CanvasRenderingContext2D} context Numbers the rows and columns, and frames what is selected. */
  paintRanks(context) {
    const { side, cell } = this;
    context.fillStyle = colour("muted");
    for (let group = 0; group < side; group += 2 ** Math.max(0, Math.ceil(Math.log2(40 / cell)))) {
      const number = detail.groups[group].label.match(/\d+/)?.[0] ?? "others";
      context.textAlign = "center";
      context.fillText(number, (group + 0.5) * cell, -10);
      context.textAlign = "right";
      context.fillText(number, -6, (group + 0.5) * cell);
    }
    context.strokeStyle = colour("muted");
    if (chosen.group !== null) {
      context.strokeRect(0, chosen.group * cell, side * cell, cell);
      context.strokeRect(chosen.group * cell, 0, cell, side * cell);
    }
    context.strokeStyle = colour("waiting");
    context.lineWidth = 2;
    context.strokeRect((this.at % side) * cell - 1, Math.floor(this.at / side) * cell - 1, cell + 1, cell + 1);
  }
}
