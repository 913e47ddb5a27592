// Builds elements. Text only ever enters the page as text nodes, never as markup.

/** @typedef {Node | string | null | false} Child */
/** @typedef {Record<string, string | number | boolean | null>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes Those that are null are left out.
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) element.setAttribute(name, String(value));
  }
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id Of an element that must be there. */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @param {string} label
 * @param {() => void} action
 */
export function button(label, action) {
  const element = html("button", { type: "button" }, label);
  element.addEventListener("click", action);
  return element;
}

/**
 * Radio buttons, of which the first is on.
 * @template T
 * @param {string} name
 * @param {[string, T][]} options
 * @param {(value: T) => void} choose
 */
export function switcher(name, options, choose) {
  const labels = options.map(([label, value], at) => {
    const input = html("input", { type: "radio", name, checked: at === 0 ? "" : null });
    input.addEventListener("change", () => choose(value));
    return html("label", {}, input, label);
  });
  return html("div", { class: "switch", role: "radiogroup", "aria-label": name }, ...labels);
}

/**
 * Acts on keys, and leaves the browser its own combinations.
 * @param {HTMLElement} element
 * @param {Record<string, () => void>} actions
 */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

/**
 * Draws once an element has a width, and again whenever that changes.
 * @param {HTMLElement} element
 * @param {() => void} draw
 */
export function onWidth(element, draw) {
  let width = 0;
  const check = () => {
    if (element.clientWidth === width || element.clientWidth === 0) return;
    width = element.clientWidth;
    draw();
  };
  new ResizeObserver(() => requestAnimationFrame(check)).observe(element);
  check();
}

/**
 * Clears a canvas and gives it a height, with a pixel for each of the screen's.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function blankCanvas(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

const tooltip = document.body.appendChild(html("div", { id: "tooltip", role: "tooltip", hidden: "" }));

/**
 * Shows lines of text beside the pointer while it is over an element.
 * @param {HTMLElement} element
 * @param {(event: PointerEvent) => string[]} describe
 */
export function onHover(element, describe) {
  element.addEventListener("pointerleave", () => (tooltip.hidden = true));
  element.addEventListener("pointermove", (event) => {
    const lines = event.buttons ? [] : describe(event);
    tooltip.hidden = lines.length === 0;
    tooltip.replaceChildren(...lines.map((line) => html("p", {}, line)));
    const left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20);
    const below = event.clientY + 18;
    const top = below + tooltip.offsetHeight < innerHeight ? below : below - 30 - tooltip.offsetHeight;
    tooltip.style.translate = `${Math.max(0, left)}px ${top}px`;
  });
}
