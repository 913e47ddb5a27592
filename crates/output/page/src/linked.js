// Three lists that narrow one another: problem, call path and rank.
import { detail } from "./data.js";
import { byId } from "./dom.js";
import { List } from "./list.js";
import { DELAY_COST, TIME, WAITS, ancestry, byGroup, byPath, childrenOf, paths, problems } from "./profile.js";
import { choose, chosen, watch } from "./store.js";
import { seconds, share } from "./words.js";

export class Linked {
  problemList = new List("problems", "Problem");
  pathList = new List("paths", "Call path");
  rankList = new List("ranks", "Rank");
  /** @type {Set<number>} The paths whose children show. */
  open = new Set();

  constructor() {
    byId("linked-lists").append(this.problemList.element, this.pathList.element, this.rankList.element);
    watch(() => this.show());
    const total = (/** @type {Problem} */ problem) => byPath(problem, null).total[0];
    const stuck = problems.find((problem) => problem.colour === "stuck");
    const worst = [DELAY_COST, stuck ?? WAITS].find((problem) => total(problem) > 0.03 * total(TIME));
    this.turnTo(worst ?? problems.find((problem) => problem === TIME) ?? problems[0]);
  }

  /** @param {Problem} problem Its costliest path is opened and chosen. */
  turnTo(problem) {
    const { own } = byPath(problem, chosen.group);
    this.open.clear();
    choose({ problem, path: own.indexOf(Math.max(...own)) });
  }

  show() {
    const { label, size } = chosen.group === null ? { label: "all ranks", size: Infinity } : detail.groups[chosen.group];
    const who = `${size > 1 ? "Summed over" : "Of"} ${label}`;
    this.showProblems(`${who}. ${chosen.problem.meaning}.`);
    this.showPaths(`${who}, in a function and all that it calls`);
    this.showRanks();
  }

  /** @param {string} caption */
  showProblems(caption) {
    const all = byPath(TIME, chosen.group).total[0];
    const shown = problems.filter((problem) => !problem.seconds || chosen.group === null || problem === chosen.problem);
    this.problemList.show(caption, shown.map((problem) => {
      const value = problem.seconds ?? byPath(problem, chosen.group).total[0];
      return {
        ...problem,
        hint: `${problem.meaning}: ${share(value / all)} of the time`,
        figure: seconds(value),
        fill: Math.min(1, value / all),
        isSelected: problem === chosen.problem,
        select: () => this.turnTo(problem),
      };
    }));
  }

  /** @param {string} caption */
  showPaths(caption) {
    const { own, total } = byPath(chosen.problem, chosen.group);
    const lineage = ancestry(chosen.path);
    lineage.slice(0, -1).forEach((path) => this.open.add(path));
    /** @type {import("./list.js").Item[]} */
    const items = [];
    const pending = [{ path: 0, depth: 0 }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      const { path, depth } = next;
      const { name, source } = paths[path];
      const children = childrenOf(path, total);
      if (lineage[depth] === path && total[lineage[depth + 1]] === 0) children.push(lineage[depth + 1]);
      const isOpen = this.open.has(path);
      const toggle = () => {
        if (!this.open.delete(path)) this.open.add(path);
        choose({ path: lineage.includes(path) ? path : chosen.path });
      };
      items.push({
        label: name,
        hint: `${name} ${source}\n${seconds(own[path])} in itself`,
        figure: seconds(total[path]),
        fill: total[path] / total[0],
        colour: chosen.problem.colour,
        depth,
        isSelected: path === chosen.path,
        select: () => choose({ path }),
        branch: children.length ? { isOpen, toggle } : undefined,
      });
      if (isOpen) pending.push(...children.reverse().map((child) => ({ path: child, depth: depth + 1 })));
    }
    this.pathList.show(caption, chosen.problem.seconds ? [] : items);
  }

  showRanks() {
    const sums = byGroup(chosen.problem, chosen.path);
    const means = detail.groups.map(({ size }, group) => sums[group] / size);
    const most = Math.max(...means);
    /** @type {(group: number | null, label: string, hint: string, value: number, fill: number) => import("./list.js").Item} */
    const item = (group, label, hint, value, fill) => ({
      label, hint, fill,
      figure: seconds(value),
      colour: chosen.problem.colour,
      depth: Number(group !== null),
      isSelected: group === chosen.group,
      select: () => choose({ group }),
    });
    const items = [...means.keys()].sort((a, b) => means[b] - means[a]).map((group) => {
      const { label, size, outlier } = detail.groups[group];
      const hint = outlier ?? (size > 1 ? `The mean of ${size} ranks` : label);
      return item(group, `${outlier ? "◆ " : ""}${label}${size > 1 ? " (mean)" : ""}`, hint, means[group], means[group] / most);
    });
    const all = item(null, "all ranks (sum)", "The sum", sums.reduce((sum, value) => sum + value), 0);
    this.rankList.show(`In ${paths[chosen.path].name}`, chosen.problem.seconds ? [] : [all, ...items]);
  }
}
