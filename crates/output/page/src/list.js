// A list or tree of bars, of which one is selected, by pointer or by keys.
import { html, onKeys } from "./dom.js";

/**
 * @typedef {object} Item
 * @property {string} label
 * @property {string} hint
 * @property {string} figure
 * @property {number} fill Of its bar, from 0 to 1.
 * @property {string} colour
 * @property {number} depth
 * @property {boolean} isSelected
 * @property {() => void} select
 * @property {{isOpen: boolean, toggle: () => void}} [branch]
 */

export class List {
  /** @type {Item[]} */
  items = [];

  /**
   * @param {string} id
   * @param {string} title
   */
  constructor(id, title) {
    this.list = html("ul", { id, role: "tree", tabindex: 0, "aria-label": title });
    this.caption = html("p", { class: "aside" });
    this.element = html("div", {}, html("h3", {}, title), this.caption, this.list);
    const current = () => this.items.findIndex((item) => item.isSelected);
    const go = (/** @type {number} */ at) => this.items[at]?.select();
    const turn = (/** @type {boolean} */ isOpen) => {
      const { branch, depth } = this.items[current()] ?? {};
      if (branch && branch.isOpen !== isOpen) branch.toggle();
      else if (!isOpen) go(this.items.findLastIndex((item, at) => at < current() && item.depth < depth));
    };
    onKeys(this.list, {
      ArrowDown: () => go(current() + 1),
      ArrowUp: () => go(current() - 1),
      Home: () => go(0),
      End: () => go(this.items.length - 1),
      ArrowRight: () => turn(true),
      ArrowLeft: () => turn(false),
    });
  }

  /**
   * @param {string} caption
   * @param {Item[]} items
   */
  show(caption, items) {
    const { list } = this;
    const { scrollTop } = list;
    this.items = items;
    this.caption.textContent = caption;
    const rows = items.map((item, at) => this.row(item, `${list.id}-${at}`));
    list.replaceChildren(...rows);
    list.scrollTop = scrollTop;
    const selected = rows[items.findIndex((item) => item.isSelected)];
    list.setAttribute("aria-activedescendant", selected?.id ?? "");
    if (!selected) return;
    // Only the list may scroll, and not the page.
    const least = selected.offsetTop + selected.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(Math.max(scrollTop, least), selected.offsetTop);
  }

  /**
   * @param {Item} item
   * @param {string} id
   */
  row({ label, hint, figure, fill, colour, depth, isSelected, select, branch }, id) {
    const twist = html("span", { class: "twist", "aria-hidden": "true" }, branch ? (branch.isOpen ? "▾" : "▸") : "");
    const attributes = {
      id,
      role: "treeitem",
      title: hint,
      style: `--depth:${Math.min(depth, 16)}`,
      "aria-level": depth + 1,
      "aria-selected": isSelected,
      "aria-expanded": branch?.isOpen ?? null,
    };
    const row = html("li", attributes,
      twist,
      html("span", { class: "label" }, html("bdi", {}, label)),
      html("span", { class: "gauge" }, html("i", { class: colour, style: `width:${100 * (fill || 0)}%` })),
      html("span", { class: "figure" }, figure),
    );
    row.addEventListener("click", ({ target }) => (branch && (target === twist || isSelected) ? branch.toggle() : select()));
    return row;
  }
}
