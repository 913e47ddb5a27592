// What the views share: the chosen problem, call path and ranks.
import { TIME } from "./profile.js";

/** @type {{problem: Problem, path: number, group: number | null}} The numbers are indices of paths and groups. */
export const chosen = { problem: TIME, path: 0, group: null };

/** @type {(() => void)[]} */
const watchers = [];

/** @param {() => void} watcher Is called when the choice or the colours change. */
export function watch(watcher) {
  watchers.push(watcher);
}

/** @param {Partial<typeof chosen>} change */
export function choose(change) {
  Object.assign(chosen, change);
  watchers.forEach((watcher) => watcher());
}
