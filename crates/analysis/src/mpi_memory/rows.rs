//! One rank's MPI memory as the report has it.

use std::collections::BTreeMap;
use std::sync::Arc;

use laggard_model::mpi_memory::{AllocationOrigin, MOST_IN_DETAIL, OTHERS, Point, Stock};
use laggard_model::{CallTree, Nanos};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Accounted, leaks};
use crate::Path;
use crate::report::Names;
use crate::words::seconds;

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
    pub kind: &'static str,
    /// What it held at the rank's peak. For `requested`, at its own.
    pub peak_bytes: u64,
    /// What it held before `MPI_Finalize`, or at the end of the recording.
    pub end_bytes: u64,
    /// How many blocks or mappings it took in all.
    pub allocations: u64,
    /// What it held at each point of the rank's timeline.
    pub timeline_bytes: Vec<u64>,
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

/// How many origins and points a rank's row has.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    origins: usize,
    points: usize,
}

impl Detail {
    pub fn of(ranks: u32) -> Detail {
        let (origins, points) = if ranks <= MOST_IN_DETAIL { (24, 200) } else { (6, 12) };
        Detail { origins, points }
    }
}

fn kind(stock: Stock) -> Option<&'static str> {
    ["heap", "anonymous", "shared", "requested"].get(stock as usize).copied()
}

pub(super) fn row(
    rank: Accounted,
    tree: &CallTree,
    names: &mut Names,
    start: Nanos,
    detail: Detail,
) -> MemoryRow {
    let memory = rank.memory;
    let first = rank.process.threads.first().and_then(|main| main.times.first());
    let offset = first.map_or(0, |first| first.saturating_sub(start));
    let since_start = |time: Nanos| seconds(offset.saturating_add(time).max(0) as f64);
    let group = |length: usize| length.div_ceil(detail.points).max(1);
    let merge = |points: &[Point]| Point {
        peak: points.iter().map(|point| point.peak).max().unwrap_or(0),
        ..points[points.len() - 1]
    };
    let points: Vec<Point> = memory.points.chunks(group(memory.points.len())).map(merge).collect();
    let point = |point: &Point| MemoryPoint {
        seconds: since_start(point.time),
        heap_bytes: point.levels.heap,
        mapped_bytes: point.levels.mapped(),
        peak_bytes: point.peak,
    };
    let highest = |values: &[(Nanos, u64)]| {
        let value = values.iter().map(|value| value.1).max().unwrap_or(0);
        (since_start(values[values.len() - 1].0), value)
    };
    let variables = memory.variables.iter().map(|variable| VariableRow {
        name: variable.name.clone(),
        class: variable.class.clone(),
        peak: variable.peak,
        peer: variable.peer,
        values: variable.values.chunks(group(variable.values.len())).map(highest).collect(),
    });
    let leaks = leaks::of(rank).into_iter().take(detail.origins).map(|leak| LeakRow {
        kind: leaks::noun(leak.origin.stock),
        path: names.path(names.number(leak.origin.path.0)),
        source: (leak.origin.source.as_ref().or(tree.source(leak.origin.path)))
            .map(ToString::to_string),
        count: leak.count,
        bytes: leak.bytes,
    });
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
        leaks: leaks.collect(),
        origins: origins(&memory.origins, &points, (tree, names), detail.origins),
        timeline: points.iter().map(point).collect(),
        variables: variables.collect(),
        controls: memory.controls.iter().cloned().collect(),
    }
}

fn origins(
    all: &[AllocationOrigin],
    points: &[Point],
    (tree, names): (&CallTree, &mut Names),
    most: usize,
) -> Vec<MemoryOrigin> {
    let at_peak = |origin: &AllocationOrigin| match origin.stock {
        Stock::Requested => origin.last.peak,
        _ => origin.last.at_peak,
    };
    let mut alike = BTreeMap::<_, Vec<&AllocationOrigin>>::new();
    let mut others = BTreeMap::<Stock, Vec<&AllocationOrigin>>::new();
    for origin in all.iter().filter(|origin| kind(origin.stock).is_some()) {
        if tree.name(origin.path) == OTHERS {
            others.entry(origin.stock).or_default().push(origin);
            continue;
        }
        let key = (names.number(origin.path.0), origin.library(), origin.stock);
        alike.entry(key).or_default().push(origin);
    }
    let mut alike: Vec<_> = alike.into_iter().collect();
    // What is not there at the peak may still be large at another time.
    let weight = |origin: &&AllocationOrigin| at_peak(origin).max(origin.last.peak);
    alike.sort_by_cached_key(|(_, parts)| std::cmp::Reverse(parts.iter().map(weight).sum::<u64>()));
    for ((_, _, stock), parts) in alike.split_off(most.min(alike.len())) {
        others.entry(stock).or_default().extend(parts);
    }
    let row = |path: Path, library: &str, stock, parts: &[&AllocationOrigin]| {
        let sum = |part: &dyn Fn(&AllocationOrigin) -> u64| {
            parts.iter().map(|origin| part(origin)).fold(0, u64::saturating_add)
        };
        MemoryOrigin {
            function: path.last().cloned().unwrap_or_default(),
            path,
            library: library.into(),
            kind: kind(stock).unwrap_or_default(),
            peak_bytes: sum(&at_peak),
            end_bytes: sum(&|origin| origin.at_end.level),
            allocations: sum(&|origin| origin.last.made),
            timeline_bytes: points
                .iter()
                .map(|at| sum(&|origin| origin.level_at(at.time)))
                .collect(),
        }
    };
    let named = alike
        .iter()
        .map(|((path, library, stock), parts)| row(names.path(*path), library, *stock, parts));
    let mut rows: Vec<MemoryOrigin> = named.collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.peak_bytes));
    let rest =
        others.iter().map(|(&stock, parts)| row([OTHERS.into()].into(), "various", stock, parts));
    rows.extend(rest);
    rows
}
