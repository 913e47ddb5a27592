// What the views share: the chosen call path and ranks.

/** @type {{path: number, group: number | null}} Indices into the profile's paths and the groups. */
export const chosen = { path: 0, group: null };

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
