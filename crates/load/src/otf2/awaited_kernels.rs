//! Names the kernels that threads waited for.
//!
//! A call that waits for the GPU is divided by what the GPU ran meanwhile, and each piece gets a path
//! below the call's. So ranks can be compared kernel by kernel, as they are function by function.
//!
//! ```text
//! stream   |── stencil ──────|── reduce ──|
//! thread          | cudaMemcpy                    |
//! becomes         | …/stencil | …/reduce  | itself |
//! ```
//!
//! Traces seldom say which stream a call waits for. Work that goes on after the call has returned was
//! not waited for. Where several of the rest overlap, the one that ends last counts.

use std::collections::BinaryHeap;
use std::ops::Range;

use laggard_model::{
    CallTree, GpuStream, GpuWork, Label, Nanos, PathId, Process, RegionKind, Segment, Timeline,
};

/// A GPU's times are converted from its own clock, and may be late by about this much.
const CLOCK_TOLERANCE: Nanos = 20_000;

/// Divides the waiting calls of all ranks that have GPU streams.
pub(super) fn name(processes: &mut [Process], tree: &mut CallTree) {
    if processes.iter().all(|process| process.gpu_streams.is_empty()) {
        return;
    }
    // The analysis books a GPU's own waiting to this path.
    let idle = tree.region(Label::GpuIdle.name(), Label::GpuIdle.kind());
    tree.child(None, idle);
    let is_in_call = paths_in_waiting_calls(tree);
    for process in processes.iter_mut().filter(|process| !process.gpu_streams.is_empty()) {
        for thread in &mut process.threads {
            divide(thread, &process.gpu_streams, &is_in_call, tree);
        }
    }
}

/// By path, whether it is at or below a call that waits for the GPU.
fn paths_in_waiting_calls(tree: &CallTree) -> Vec<bool> {
    let mut is_in_call = Vec::new();
    for path in (0..tree.path_count() as u32).map(PathId) {
        let is_below = tree.parent(path).is_some_and(|parent| is_in_call[parent.index()]);
        let kind = tree.kind(path);
        is_in_call.push(kind == RegionKind::GpuWait || is_below && kind != RegionKind::Mpi);
    }
    is_in_call
}

fn divide(thread: &mut Timeline, streams: &[GpuStream], is_in_call: &[bool], tree: &mut CallTree) {
    let Timeline { times, activities, .. } = &*thread;
    let waiting_path = |segment: usize| {
        activities.get(segment)?.path().ok().filter(|path| is_in_call[path.index()])
    };
    if !(0..activities.len()).any(|segment| waiting_path(segment).is_some()) {
        return;
    }
    let mut divided = Timeline::default();
    // For each old segment, the first new one.
    let mut firsts = Vec::with_capacity(activities.len());
    // The segment after the present call. Calls within it have segments of their own.
    let mut after_call = 0;
    for (segment, &activity) in activities.iter().enumerate() {
        firsts.push(Segment(divided.activities.len() as u32));
        let span = times[segment]..times[segment + 1];
        // A trace that Laggard wrote has the pieces already.
        let Some(call) = waiting_path(segment).filter(|&path| !tree.is_gpu_work(path)) else {
            divided.begin(span.start, activity);
            continue;
        };
        after_call = after_call.max(segment);
        while waiting_path(after_call).is_some() {
            after_call += 1;
        }
        let mut time = span.start;
        for piece in awaited(streams, &span, times[after_call]) {
            if piece.start > time {
                divided.begin(time, call);
            }
            divided.begin(piece.start, below(call, piece.path, tree));
            time = piece.end;
        }
        if time < span.end || span.is_empty() {
            divided.begin(time, call);
        }
    }
    divided.finish(times[activities.len()]);
    thread.times = divided.times;
    thread.activities = divided.activities;
    thread.for_each_segment(|segment| {
        if *segment != Segment::NONE {
            *segment = firsts[segment.index()];
        }
    });
}

/// The pieces of `span` in which work ran that ended by `call_end`, in order. None overlaps the next.
fn awaited(streams: &[GpuStream], span: &Range<Nanos>, call_end: Nanos) -> Vec<GpuWork> {
    let latest_end = call_end.saturating_add(CLOCK_TOLERANCE);
    let meanwhile = streams.iter().flat_map(|stream| stream.within(span));
    let candidates: Vec<&GpuWork> = meanwhile.filter(|work| work.end <= latest_end).collect();
    let mut by_end: BinaryHeap<(Nanos, usize)> =
        candidates.iter().enumerate().map(|(index, work)| (work.end, index)).collect();
    // Going backwards, each takes what those that end later have left.
    let mut pieces = Vec::new();
    let mut taken_from = span.end;
    while let Some((end, index)) = by_end.pop() {
        let start = candidates[index].start.max(span.start);
        let end = end.min(taken_from);
        if start < end {
            pieces.push(GpuWork { start, end, path: candidates[index].path });
            taken_from = start;
        }
    }
    pieces.reverse();
    pieces
}

/// The path for waiting in `call` for the work that has this root.
fn below(call: PathId, work: PathId, tree: &mut CallTree) -> PathId {
    let region = match tree.label(work) {
        // A copy has no name to act on, so it stays with the function that waits.
        Some(label) => tree.region(label.name(), label.kind()),
        None => tree.region_of(work),
    };
    tree.child(Some(call), region)
}
