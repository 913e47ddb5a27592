// Turns the pointer, fingers and the wheel over the timeline into what they mean.

/** A pointer that moves less is a click. */
const SLOP = 5;

/**
 * @typedef {object} Gestures Places are pixels from the canvas's corner.
 * @property {(x: number, y: number) => void} click
 * @property {() => void} doubleClick
 * @property {(from: number, to: number, isDone: boolean) => void} mark A stretch to zoom to.
 * @property {(pixels: number) => void} move
 * @property {(factor: number, x: number) => void} zoom
 */

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Gestures} on
 */
export function onGestures(canvas, on) {
  /** @type {Map<number, {start: number, last: number, isDrag: boolean}>} The pointers that are down. */
  const presses = new Map();
  const moves = (/** @type {PointerEvent} */ event) => event.shiftKey || event.pointerType === "touch";
  canvas.addEventListener("pointerdown", ({ button, pointerId, offsetX }) => {
    if (button !== 0) return;
    presses.set(pointerId, { start: offsetX, last: offsetX, isDrag: false });
    presses.forEach((press) => (press.isDrag ||= presses.size > 1));
    canvas.setPointerCapture(pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const x = event.offsetX;
    const press = presses.get(event.pointerId);
    const other = [...presses.values()].find((own) => own !== press);
    if (!press) return;
    press.isDrag ||= Math.abs(x - press.start) > SLOP;
    const apart = (/** @type {number} */ own) => Math.max(SLOP, Math.abs(own - (other?.last ?? 0)));
    if (other) on.zoom(apart(press.last) / apart(x), other.last);
    else if (moves(event)) on.move(press.last - x);
    else if (press.isDrag) on.mark(press.start, x, false);
    press.last = x;
  });
  canvas.addEventListener("pointerup", (event) => {
    const press = presses.get(event.pointerId);
    presses.delete(event.pointerId);
    if (press?.isDrag) on.mark(moves(event) ? event.offsetX : press.start, event.offsetX, true);
    else if (press) on.click(event.offsetX, event.offsetY);
  });
  canvas.addEventListener("pointercancel", ({ pointerId }) => {
    presses.delete(pointerId);
    on.mark(0, 0, true);
  });
  canvas.addEventListener("dblclick", on.doubleClick);
  // The plain wheel is left to scroll the page.
  canvas.addEventListener("wheel", (event) => {
    const { deltaX, deltaY } = event;
    if (event.ctrlKey || event.metaKey) on.zoom(Math.exp(Math.max(-50, Math.min(50, deltaY)) / 100), event.offsetX);
    else if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) on.move(deltaX || deltaY);
    else return;
    event.preventDefault();
  }, { passive: false });
}
