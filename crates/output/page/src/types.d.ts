// The page's data, as laggard_analysis::detail serialises it. The fields are described there.

interface RawDetail {
  names: string[];
  places: { name: number; caller: number; source: number; spent: string }[];
  groups: RankGroup[];
  profile: {
    paths: [parent: number, name: number, source: number][];
    rows: [path: number, measure: string, groups: number[], seconds: number[]][];
  };
  timeline: RawTimeline | null;
  matrix: { counts: number[]; bytes: number[] } | null;
  charts: Chart[];
  latency_chart: Chart | null;
}

interface RankGroup {
  label: string;
  size: number;
  outlier: string | null;
}

interface RawTimeline {
  window: Span;
  main: Span;
  cell: number | null;
  lanes: RawLane[];
  critical: [lane: number, start: number, end: number][];
  waits: RawWait[];
  examples: (number | null)[];
}

type RawLane = { group: number; thread: number | null; stream?: number } & (
  | { start: number; lengths: number[]; states: string; places: number[] }
  | { shares: string[]; critical: string }
);

type RawWait = [
  rank: number, lane: number | null, start: number, length: number, kind: string, call: number,
  late: [
    rank: number, lane: number | null, call: number, interval: number, waited: number,
    waits: number, delay: number, place: number, largest: number,
  ],
  earlier: number | null, root: number, steps: number, percent: number,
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
    place: Place;
    largest: number;
  };
  earlier: Wait | null;
  root: Wait;
  steps: number;
  percent: number;
}

interface Lane {
  group: number;
  label: string;
  isOutlier: boolean;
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
  /** From the selected one to the root. Where one is not the `earlier` of the last, some are missing. */
  links: Wait[];
  root: Wait;
  /** When the function at fault ran, on the root's late side. */
  causes: Span[];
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
}
