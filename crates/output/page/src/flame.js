// The call tree as frames whose widths are their costs.
import { detail } from "./data.js";
import { button, byId, html, onHover, onKeys, switcher } from "./dom.js";
import { DELAY_COST, TIME, WAITS, ancestry, byPath, childrenOf, paths, problems } from "./profile.js";
import { choose, chosen, watch } from "./store.js";
import { fileName, seconds, share } from "./words.js";

const ROW_HEIGHT = 22;
/** Narrower and deeper frames show once a caller is zoomed to. */
const NARROWEST = 0.002;
const MOST_ROWS = 40;

export class Flame {
  /** The path that has the full width. */
  top = 0;
  sums = byPath(TIME, null);
  graph = html("div", { id: "frames", tabindex: 0, role: "application", "aria-label": "Flame graph", "aria-describedby": "frame" });
  readout = html("p", { id: "frame", "aria-live": "polite" });

  /** @type {[string, Problem][]} The problems that can also be chosen here. */
  shortcuts = [["Time", TIME], ["Waiting", WAITS], ["Delay cost", DELAY_COST]];
  switch = switcher("Measure", this.shortcuts, (problem) => choose({ problem }));

  constructor() {
    const buttons = [button("Zoom to the selection", () => this.zoomTo(chosen.path)), button("Show all", () => this.zoomTo(0))];
    const keys = html("p", { class: "aside" }, "Keys: arrows select · Enter zooms · Esc shows all");
    byId("flame-graph").append(html("div", { class: "toolbar" }, this.switch, ...buttons), this.graph, this.readout, keys);
    this.listen();
    watch(() => this.show());
    this.show();
  }

  listen() {
    const pathOf = (/** @type {Event} */ { target }) => Number(/** @type {HTMLElement} */ (target).dataset.path ?? NaN);
    const go = (/** @type {number | undefined} */ path) => path !== undefined && path >= 0 && choose({ path });
    const sibling = (/** @type {number} */ by) => {
      const siblings = chosen.path ? childrenOf(paths[chosen.path].parent, this.sums.total) : [];
      go(siblings[siblings.indexOf(chosen.path) + by]);
    };
    // The first click of two has already drawn the frames anew.
    this.graph.addEventListener("click", (event) => (event.detail > 1 ? this.zoomTo(chosen.path) : go(pathOf(event))));
    onHover(this.graph, (event) => (pathOf(event) >= 0 ? this.describe(pathOf(event)) : []));
    onKeys(this.graph, {
      ArrowUp: () => go(paths[chosen.path].parent),
      ArrowDown: () => go(childrenOf(chosen.path, this.sums.total)[0]),
      ArrowLeft: () => sibling(-1),
      ArrowRight: () => sibling(1),
      Enter: () => this.zoomTo(chosen.path),
      Escape: () => this.zoomTo(0),
    });
  }

  /** @param {number} path */
  zoomTo(path) {
    this.top = path;
    this.show();
  }

  /** @param {number} path */
  describe(path) {
    const { own, total } = this.sums;
    const who = chosen.group === null ? "" : ` on ${detail.groups[chosen.group].label}`;
    return [
      [paths[path].name, fileName(paths[path].source)].filter(Boolean).join(", "),
      `${chosen.problem.label}${who}: ${seconds(total[path])} (${share(total[path] / total[0])}), of which ${seconds(own[path])} in itself`,
    ];
  }

  /** The colour of each path: that of the state with the most of it, if it has most of it by itself. */
  colours() {
    const states = chosen.problem === TIME ? problems.filter((problem) => problem.depth === 1) : [chosen.problem];
    const owns = states.map((state) => byPath(state, chosen.group).own);
    return (/** @type {number} */ path) => {
      const parts = owns.map((own) => own[path]);
      return this.sums.own[path] > this.sums.total[path] / 2 ? states[parts.indexOf(Math.max(...parts))].colour : "caller";
    };
  }

  show() {
    this.switch.querySelectorAll("input").forEach((input, at) => (input.checked = this.shortcuts[at][1] === chosen.problem));
    this.sums = byPath(chosen.problem, chosen.group);
    const { total } = this.sums;
    if (!total[this.top] || !ancestry(chosen.path).includes(this.top)) this.top = 0;
    const colourOf = this.colours();
    const frames = [];
    const pending = total[0] ? [{ path: this.top, left: 0, row: 0 }] : [];
    let rows = 1;
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { path, row } = next;
      const width = total[path] / total[this.top];
      if (width < NARROWEST || row >= MOST_ROWS) continue;
      const style = `left:${100 * next.left}%;width:${100 * width}%;top:${row * ROW_HEIGHT}px`;
      const classes = `${colourOf(path)}${path === chosen.path ? " selected" : ""}`;
      frames.push(html("div", { class: classes, style, "data-path": path }, width > 0.02 && html("bdi", {}, paths[path].name)));
      rows = Math.max(rows, row + 1);
      let { left } = next;
      for (const child of childrenOf(path, total)) {
        pending.push({ path: child, left, row: row + 1 });
        left += total[child] / total[this.top];
      }
    }
    this.graph.style.height = `${rows * ROW_HEIGHT}px`;
    this.graph.replaceChildren(...(frames.length ? frames : ["No call path has any of it."]));
    const [name, figures] = this.describe(chosen.path);
    this.readout.replaceChildren(html("code", {}, name), ` ${figures}`);
  }
}
