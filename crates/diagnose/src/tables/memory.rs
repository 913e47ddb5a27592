//! One rank's MPI memory as the report has it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use laggard_analysis::{Names, Path, seconds};
use laggard_model::mpi_memory::{AllocationOrigin, MOST_IN_DETAIL, Point, Stock, Variable};
use laggard_model::{CallTree, Label, Nanos, Run};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::memory_nodes::{self, NodeMemoryRow};
use crate::evidence::memory::leaks::{Unfreed, unfreed};
use crate::evidence::memory::{RankMemory, accounted, by_host};

/// What the MPI library held, where the input says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemoryTables {
    /// On each rank.
    pub ranks: Vec<MemoryRow>,
    /// On each host.
    pub nodes: Vec<NodeMemoryRow>,
}

/// The memory that one rank's MPI library held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct MemoryRow {
    /// The rank.
    pub rank: u32,
    /// The most that heap and mappings came to together.
    pub peak_bytes: u64,
    /// The most on the heap, by the sizes that were asked for.
    pub peak_heap_bytes: u64,
    /// The most in anonymous mappings and shared segments.
    pub peak_mapped_bytes: u64,
    /// The most in shared segments alone.
    pub peak_shared_bytes: u64,
    /// The most of the mappings that was seen to be in this rank's memory.
    pub peak_resident_bytes: Option<u64>,
    /// The most that the application had from `MPI_Alloc_mem` and windows. It is in no other figure.
    pub peak_requested_bytes: u64,
    /// When `peak_bytes` was reached, since the start of the run.
    pub peak_seconds: f64,
    /// Heap and mappings after `MPI_Init`.
    pub start_bytes: u64,
    /// The heap alone then.
    pub start_heap_bytes: u64,
    /// The part of that which is in equal blocks, as many as peers. Small jobs cannot tell.
    pub start_peer_bytes: Option<u64>,
    /// Heap and mappings before `MPI_Finalize`, or at the end of the recording.
    pub end_bytes: u64,
    /// The heap alone then.
    pub end_heap_bytes: u64,
    /// The size of the accounting's own tables. It is in no other figure.
    pub accounting_bytes: u64,
    /// Where it came from, the largest at the peak first.
    pub origins: Vec<MemoryOrigin>,
    /// The levels over time. Each holds until the next.
    pub timeline: Vec<MemoryPoint>,
    /// The objects that were never freed, the most first.
    pub leaks: Vec<LeakRow>,
    /// The library's own performance variables.
    pub variables: Vec<VariableRow>,
    /// The library's control variables that bear on memory.
    pub controls: BTreeMap<String, String>,
}

/// The memory of one kind that one library took in one call path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct MemoryOrigin {
    /// The MPI function, `[library threads]`, or `[others]` for all the smaller origins.
    pub function: Arc<str>,
    /// The call path, which ends in `function`.
    pub path: Path,
    /// `MPI`, `UCX`, `libfabric`, `PMIx` or another library's name.
    pub library: String,
    /// `heap`, `anonymous`, `shared` or `requested`.
    #[schemars(with = "String")]
    pub kind: MemoryKind,
    /// What it held at the rank's peak. For `requested`, at its own.
    pub peak_bytes: u64,
    /// What it held before `MPI_Finalize`, or at the end of the recording.
    pub end_bytes: u64,
    /// How many blocks or mappings it took in all.
    pub allocations: u64,
    /// What it held at each point of the rank's timeline.
    pub timeline_bytes: Vec<u64>,
    /// Whether it stands for all the smaller origins.
    #[serde(skip)]
    pub is_others: bool,
}

/// A kind of memory. They are declared in the order of their names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryKind {
    /// Anonymous mappings.
    Anonymous,
    /// The heap.
    #[default]
    Heap,
    /// What the application asked MPI for, which is not the library's own.
    Requested,
    /// Shared segments.
    Shared,
}

impl MemoryKind {
    /// `None` for objects.
    fn of(stock: Stock) -> Option<MemoryKind> {
        match stock {
            Stock::Heap => Some(MemoryKind::Heap),
            Stock::Anonymous => Some(MemoryKind::Anonymous),
            Stock::Shared => Some(MemoryKind::Shared),
            Stock::Requested => Some(MemoryKind::Requested),
            _ => None,
        }
    }

    /// Its name in the JSON document.
    pub fn name(self) -> &'static str {
        match self {
            MemoryKind::Anonymous => "anonymous",
            MemoryKind::Heap => "heap",
            MemoryKind::Requested => "requested",
            MemoryKind::Shared => "shared",
        }
    }
}

impl Serialize for MemoryKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// The levels at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct MemoryPoint {
    /// Since the start of the run.
    pub seconds: f64,
    /// The heap.
    pub heap_bytes: u64,
    /// Anonymous mappings and shared segments.
    pub mapped_bytes: u64,
    /// The highest sum of the two since the point before.
    pub peak_bytes: u64,
}

/// The objects of one kind that one call made and nothing freed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct LeakRow {
    /// `communicator`, `window`, `datatype`, `group`, `info object`, `operation` or `request`.
    pub kind: &'static str,
    /// The call that made them.
    pub path: Path,
    /// Where that is, as `file:line`.
    pub source: Option<String>,
    /// How many.
    pub count: u64,
    /// What the library took in that call and still held.
    pub bytes: u64,
}

/// One of the library's own performance variables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct VariableRow {
    /// Its name.
    pub name: String,
    /// Its class in lower case.
    pub class: String,
    /// The highest value that was seen. Where it has one for each peer, their sum.
    pub peak: u64,
    /// The rank with the largest part of that.
    pub peer: Option<u32>,
    /// Seconds since the start of the run, and the highest value since the pair before.
    pub values: Vec<(f64, u64)>,
}

/// How many origins and points a rank's row has at most.
#[derive(Clone, Copy)]
struct RowLimits {
    origins: usize,
    points: usize,
}

/// For a job of up to [`MOST_IN_DETAIL`] ranks.
const FULL_DETAIL: RowLimits = RowLimits { origins: 24, points: 200 };
/// For a larger one, whose document would otherwise be mostly these rows.
const LESS_DETAIL: RowLimits = RowLimits { origins: 6, points: 12 };

impl MemoryTables {
    /// The run began at `start`.
    pub(crate) fn new(run: &Run, names: &mut Names, start: Nanos) -> MemoryTables {
        let ranks = accounted(run);
        let limits = if run.world_size <= MOST_IN_DETAIL { FULL_DETAIL } else { LESS_DETAIL };
        MemoryTables {
            ranks: ranks.iter().map(|&rank| row(rank, &run.tree, names, start, limits)).collect(),
            nodes: by_host(&ranks).iter().map(|ranks| memory_nodes::row(ranks)).collect(),
        }
    }
}

fn row(
    rank: RankMemory,
    tree: &CallTree,
    names: &mut Names,
    start: Nanos,
    limits: RowLimits,
) -> MemoryRow {
    let memory = rank.memory;
    let first_event = rank.process.threads.first().and_then(|main| main.times.first());
    let offset = first_event.map_or(0, |first| first.saturating_sub(start));
    let since_start = |time: Nanos| seconds(offset.saturating_add(time).max(0) as f64);
    let points: Vec<Point> = at_most(limits.points, &memory.points).map(merge_points).collect();
    let timeline = points.iter().map(|point| MemoryPoint {
        seconds: since_start(point.time),
        heap_bytes: point.levels.heap,
        mapped_bytes: point.levels.mapped(),
        peak_bytes: point.peak,
    });
    let leaks = unfreed(rank).into_iter().take(limits.origins);
    let variables = memory.variables.iter();
    MemoryRow {
        rank: rank.rank(),
        peak_bytes: memory.peaks.total,
        peak_heap_bytes: memory.peaks.heap,
        peak_mapped_bytes: memory.peaks.mapped,
        peak_shared_bytes: memory.peaks.shared,
        peak_resident_bytes: memory.peak_resident,
        peak_requested_bytes: memory.peaks.requested,
        peak_seconds: since_start(memory.peak_time),
        start_bytes: memory.start.total(),
        start_heap_bytes: memory.start.heap,
        start_peer_bytes: memory.for_peers,
        end_bytes: memory.end.total(),
        end_heap_bytes: memory.end.heap,
        accounting_bytes: memory.own_bytes,
        leaks: leaks.map(|objects| leak_row(&objects, tree, names)).collect(),
        origins: origin_rows(&memory.origins, &points, tree, names, limits.origins),
        timeline: timeline.collect(),
        variables: variables.map(|own| variable_row(own, limits.points, since_start)).collect(),
        controls: memory.controls.iter().cloned().collect(),
    }
}

/// Cuts a list into no more than `count` stretches of equal length.
fn at_most<T>(count: usize, list: &[T]) -> impl Iterator<Item = &[T]> {
    list.chunks(list.len().div_ceil(count).max(1))
}

/// The last of the points, with the highest peak of all.
fn merge_points(points: &[Point]) -> Point {
    let peak = points.iter().map(|point| point.peak).max().unwrap_or(0);
    Point { peak, ..points[points.len() - 1] }
}

fn variable_row(
    variable: &Variable,
    max_points: usize,
    since_start: impl Fn(Nanos) -> f64,
) -> VariableRow {
    let values = at_most(max_points, &variable.values).map(|values| {
        let (time, _) = values[values.len() - 1];
        (since_start(time), values.iter().map(|&(_, value)| value).max().unwrap_or(0))
    });
    VariableRow {
        name: variable.name.clone(),
        class: variable.class.clone(),
        peak: variable.peak,
        peer: variable.peer,
        values: values.collect(),
    }
}

fn leak_row(objects: &Unfreed, tree: &CallTree, names: &mut Names) -> LeakRow {
    let origin = objects.origin;
    LeakRow {
        kind: objects.kind.name(),
        path: names.path(names.number(origin.path.0)),
        source: origin.source.as_ref().or(tree.source(origin.path)).map(ToString::to_string),
        count: objects.count,
        bytes: objects.bytes,
    }
}

/// A row for each of the largest origins, and then one for the rest of each kind.
fn origin_rows(
    origins: &[AllocationOrigin],
    points: &[Point],
    tree: &CallTree,
    names: &mut Names,
    max_named: usize,
) -> Vec<MemoryOrigin> {
    // Origins that differ only in their line are one.
    let mut named = BTreeMap::<(u32, &str, Stock), Vec<&AllocationOrigin>>::new();
    let mut others = BTreeMap::<Stock, Vec<&AllocationOrigin>>::new();
    for origin in origins.iter().filter(|origin| MemoryKind::of(origin.stock).is_some()) {
        if tree.label(origin.path) == Some(Label::Others) {
            others.entry(origin.stock).or_default().push(origin);
        } else {
            let key = (names.number(origin.path.0), origin.library(), origin.stock);
            named.entry(key).or_default().push(origin);
        }
    }
    let mut named = Vec::from_iter(named);
    // What is not there at the peak may still be large at another time.
    named.sort_by_cached_key(|(_, parts)| {
        Reverse(sum(parts, |own| at_peak(own).max(own.last.peak)))
    });
    for ((_, _, stock), parts) in named.split_off(max_named.min(named.len())) {
        others.entry(stock).or_default().extend(parts);
    }

    let mut rows: Vec<MemoryOrigin> = (named.iter())
        .map(|((path, library, _), parts)| origin_row(names.path(*path), library, parts, points))
        .collect();
    rows.sort_by_key(|row| Reverse(row.peak_bytes));
    for parts in others.values() {
        let row = origin_row([Label::Others.name().into()].into(), "various", parts, points);
        rows.push(MemoryOrigin { is_others: true, ..row });
    }
    rows
}

/// `parts` are of one kind, and at least one.
fn origin_row(
    path: Path,
    library: &str,
    parts: &[&AllocationOrigin],
    points: &[Point],
) -> MemoryOrigin {
    let levels = points.iter().map(|point| sum(parts, |origin| origin.level_at(point.time)));
    MemoryOrigin {
        function: path.last().cloned().unwrap_or_default(),
        path,
        library: library.into(),
        kind: MemoryKind::of(parts[0].stock).unwrap_or_default(),
        peak_bytes: sum(parts, at_peak),
        end_bytes: sum(parts, |origin| origin.at_end.level),
        allocations: sum(parts, |origin| origin.last.made),
        timeline_bytes: levels.collect(),
        is_others: false,
    }
}

/// Requested memory is not part of the rank's peak, so it is given at its own.
fn at_peak(origin: &AllocationOrigin) -> u64 {
    match origin.stock {
        Stock::Requested => origin.last.peak,
        _ => origin.last.at_peak,
    }
}

fn sum(parts: &[&AllocationOrigin], figure: impl Fn(&AllocationOrigin) -> u64) -> u64 {
    parts.iter().map(|origin| figure(origin)).fold(0, u64::saturating_add)
}
