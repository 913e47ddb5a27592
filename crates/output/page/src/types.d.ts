// The page's data, as laggard_output::detail serialises it. The fields are described there.

interface RawDetail {
  names: string[];
  places: { name: number; caller: number; source: number; spent: string }[];
  groups: RankGroup[];
  profile: {
    paths: [parent: number, name: number, source: number][];
    rows: [path: number, measure: string, groups: number[], seconds: number[]][];
  };
  unexplained_seconds: number;
  command: string | null;
  timeline: RawTimeline | null;
  matrix: { counts: number[]; bytes: number[] } | null;
  history_chart: Chart | null;
  charts: Chart[];
  latency_chart: Chart | null;
}

interface RankGroup {
  label: string;
  first: number;
  size: number;
  outlier: string | null;
}

interface RawTimeline {
  window: Span;
  main: Span;
  cell: number | null;
  density: Density | null;
  lanes: RawLane[];
  critical: [lane: number, start: number, end: number][];
  waits: RawWait[];
  examples: (number | null)[];
}

interface Density {
  max_ranks: number;
  max_rank_time: number;
  world_size: number;
}

type RawLane = { group: number; thread: number | null; stream?: number } & (
  | { start: number; lengths: number[]; states: string; places: number[] }
  | { shares: string[]; critical: string }
);

type RawWait = [
  rank: number, lane: number | null, start: number, length: number, kind: string, call: number,
  late: [rank: number, lane: number | null, call: number, interval: number, waited: number, waits: number, delay: number],
  chain: [causes: [rank: number, place: number, percent: number][], links: number[], steps: number, excess: number] | null,
];

interface Chart {
  title: string;
  axis: string;
  unit: "seconds" | "bytes" | "cpus" | "percent";
  lines: { label: string; points: [number, number][] }[];
  band: [number, number, number][];
  note: string | null;
}

// What the script makes of it.

/** A start and an end, in nanoseconds since the start of the run. */
type Span = [number, number];

interface Place {
  name: string;
  caller: string;
  source: string;
  spent: string;
}

interface Wait {
  rank: number;
  lane: number | null;
  start: number;
  end: number;
  kind: string;
  call: Place;
  /** The side that was waited for, since the two last met. */
  late: {
    rank: number;
    lane: number | null;
    call: Place;
    since: number;
    waited: number;
    waits: number;
    delay: number;
  };
  /** Otherwise it is only on the chain of another, and has none of the following. */
  isSelectable: boolean;
  /** The largest first. */
  causes: { rank: number; place: Place; percent: number }[];
  /** The earlier waits that lead to the first cause. Of many, some before the last are missing. */
  links: Wait[];
  steps: number;
  /** How much longer than its waiter the first cause spent in its place. */
  excess: number;
}

interface Lane {
  group: number;
  label: string;
  isOutlier: boolean;
  isStream: boolean;
  /** Those that can be selected, in order of their start. */
  waits: Wait[];
  /** The stretches of the critical path, beside pieces. */
  critical: Span[];
  pieces: { times: Float64Array; states: string; places: Place[] } | null;
  /** A row for each state, and a last one for the critical path. */
  cells: { start: number; length: number; rows: Uint8Array[] } | null;
}

/** Where things are on the timeline's canvas, in CSS pixels. */
interface Frame {
  view: Span;
  left: number;
  /** Of the lanes, without their labels. */
  width: number;
  /** Where each lane begins, and where the last one ends. */
  tops: number[];
}

/** A selected wait, and the waits that lead from it to its root cause. */
interface Chain {
  /** From the selected one to the root. */
  links: Wait[];
  root: Wait;
  /** The function at fault, on the root's late side, if any is known. */
  place: Place | null;
  /** When it ran. */
  spans: Span[];
  /** The longest wait of the root's late side. */
  behind: Wait | null;
  /** For each link but the root, the waits of its late side since the two last met. */
  meanwhile: Wait[][];
  /** The other waits with the same root cause. */
  kin: Wait[];
  span: Span;
  lanes: (number | null)[];
}

/** Something that has a cost: a set of measures. */
interface Problem {
  label: string;
  depth: number;
  /** The class of its colour. */
  colour: string;
  measures: string[];
  meaning: string;
  /** Its cost, if it has no measures: no call path or rank has a part in it. */
  seconds?: number;
}
