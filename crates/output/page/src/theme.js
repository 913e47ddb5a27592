// Light and dark. The colours are the styles'; canvases ask for them here.
import { byId } from "./dom.js";
import { choose } from "./store.js";

/** @type {Record<string, string>} The colours of the present theme that have been asked for. */
let palette = {};

/** @param {string} name A custom property, without its dashes. */
export function colour(name) {
  return (palette[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
}

/** @param {string} name Its red, green and blue are returned. */
export function channels(name) {
  return [1, 3, 5].map((at) => parseInt(colour(name).slice(at, at + 2), 16));
}

/** Follows the system, until the button is pressed. */
export function startTheme() {
  const toggle = byId("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement.dataset;
  const isDark = () => (root.theme ? root.theme === "dark" : system.matches);
  const show = () => {
    toggle.textContent = isDark() ? "Light" : "Dark";
    palette = {};
    choose({});
  };
  toggle.addEventListener("click", () => {
    root.theme = isDark() ? "light" : "dark";
    show();
  });
  system.addEventListener("change", show);
  show();
}
