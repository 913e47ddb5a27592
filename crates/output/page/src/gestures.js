// Turns the pointer and the wheel over the timeline into what they mean.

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
  /** @type {{start: number, last: number, isDrag: boolean} | null} */
  let press = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    press = { start: event.offsetX, last: event.offsetX, isDrag: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", ({ offsetX, shiftKey }) => {
    if (!press) return;
    press.isDrag ||= Math.abs(offsetX - press.start) > SLOP;
    if (shiftKey) on.move(press.last - offsetX);
    else if (press.isDrag) on.mark(press.start, offsetX, false);
    press.last = offsetX;
  });
  canvas.addEventListener("pointerup", ({ offsetX, offsetY, shiftKey }) => {
    if (press?.isDrag) on.mark(shiftKey ? offsetX : press.start, offsetX, true);
    else if (press) on.click(offsetX, offsetY);
    press = null;
  });
  canvas.addEventListener("pointercancel", () => {
    press = null;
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
