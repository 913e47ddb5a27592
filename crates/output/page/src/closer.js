// The command that writes a page with what is in view in full detail.
import { detail } from "./data.js";
import { moment } from "./words.js";

/** So many lanes can still be read, and leave room for a long stretch of time. */
const RANKS_AROUND = 16;
/** Calls are denser in some places than on average. */
const DENSITY_MARGIN = 3;

/**
 * The ranks around the chain's root cause, or else around an outlier, with those of the chain.
 * @param {Density} density
 * @param {Chain | null} chain
 */
function ranksAround({ max_ranks, world_size }, chain) {
  const outlier = detail.groups.find((group) => group.outlier !== null) ?? detail.groups[0];
  const middle = chain?.root.late.rank ?? outlier.first;
  const onChain = [...new Set(chain?.links.map((link) => link.rank))].slice(0, max_ranks / 2);
  const count = Math.min(RANKS_AROUND, max_ranks - onChain.length, world_size);
  const first = Math.max(0, Math.min(middle - (count >> 1), world_size - count));
  const others = onChain.filter((rank) => rank < first || rank >= first + count);
  return { list: [`${first}-${first + count - 1}`, ...others].join(","), count: count + others.length };
}

/**
 * @param {Density} density
 * @param {Span} view
 * @param {Chain | null} chain What to keep, if not all in view fits.
 */
export function closerCommand(density, view, chain) {
  const all = { list: "", count: density.world_size };
  const ranks = all.count > Math.min(RANKS_AROUND, density.max_ranks) ? ranksAround(density, chain) : all;
  const length = Math.min(view[1] - view[0], density.max_rank_time / ranks.count / DENSITY_MARGIN);
  const [start, end] = chain && chain.span[1] > view[0] && chain.span[0] < view[1] ? chain.span : view;
  const from = Math.max(view[0], Math.min((start + end - length) / 2, view[1] - length));
  const typed = (/** @type {number} */ time) => moment(time, length / 100, from + length).replace(" ", "").replace("µ", "u");
  const part = `--from ${typed(from)} --to ${typed(from + length)}${ranks.list && ` --ranks ${ranks.list}`}`;
  return `${detail.command ?? "laggard report INPUT"} --html part.html ${part}`;
}
