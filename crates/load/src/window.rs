//! Keeps only a window of time, while a run is loaded.
//!
//! Operations match by their order. So those before the window are counted, and kept as [`Skipped`]
//! in a first segment that stands for all that went before. Those after it are dropped, as if the
//! files ended there.

use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use laggard_model::{
    Collective, CommId, EmptySelection, KeptSegments, Nanos, Notice, OperationList, Process, Run,
    Segment, Skipped, Timeline,
};
use rustc_hash::FxHashMap;

use crate::scope::Scope;

/// The window that a [`Scope`] asks for.
pub(crate) struct Window {
    /// On the loader's clock.
    pub times: Range<Nanos>,
    /// When the run starts on that clock.
    origin: Nanos,
    /// The last moment of the run that has been seen.
    latest: AtomicI64,
}

impl Window {
    /// `None` if all of the run is wanted. It starts at `origin`.
    pub fn of(scope: &Scope, origin: Nanos) -> Result<Option<Window>, EmptySelection> {
        if scope.from.is_none() && scope.to.is_none() {
            return Ok(None);
        }
        let from = scope.from.unwrap_or(0);
        if scope.to.is_some_and(|to| to <= from) {
            return Err(EmptySelection::Backwards);
        }
        let start = origin.saturating_add(from);
        let end = scope.to.map_or(Nanos::MAX, |to| origin.saturating_add(to));
        Ok(Some(Window { times: start..end, origin, latest: origin.into() }))
    }

    /// Drops all of a rank that is outside.
    pub fn keep(&self, process: &mut Process) {
        for thread in process.threads.iter_mut().filter(|thread| !thread.activities.is_empty()) {
            self.latest.fetch_max(thread.times[thread.activities.len()], Relaxed);
            keep_window(thread, &self.times);
        }
        process.clip_gpu_streams(&self.times);
        process.forget_stop_after(self.times.end);
        process.mpi_memory = None;
    }

    /// Counts the calls of a run whose ranks have all been [kept](Self::keep), and says what it is.
    pub fn finish(&self, run: &mut Run, scope: &Scope) -> Result<(), EmptySelection> {
        let latest = scope.workers.max(self.latest.load(Relaxed));
        let seconds = |time: Nanos| time.saturating_sub(self.origin) as f64 / 1e9;
        if latest <= self.times.start {
            return Err(EmptySelection::TooLate(seconds(latest)));
        }
        let mut absent = Vec::new();
        for process in &mut run.processes {
            // An outline does not show single calls, and its rank has counted those in the window.
            let counted = run.unread.is_some().then(|| std::mem::take(&mut process.calls));
            process.restrict_totals_to(&self.times, &run.tree);
            process.calls = counted.unwrap_or(std::mem::take(&mut process.calls));
            if process.threads.iter().all(|thread| thread.times.last() <= Some(&self.times.start)) {
                absent.push(process.rank.0);
            }
        }
        run.resources.clear();
        run.ends_early = self.times.end < latest;
        run.notices.push(Notice::Window {
            seconds: seconds(self.times.start)..seconds(self.times.end.min(latest)),
            absent_ranks: scope.workers.gather(absent),
        });
        Ok(())
    }
}

fn keep_window(timeline: &mut Timeline, window: &Range<Nanos>) {
    let Range { start: first, end } = timeline.segments_in(window);
    if end == 0 {
        // The thread starts after the window, and keeps one segment of no length.
        *timeline = Timeline {
            times: vec![window.start; 2],
            activities: vec![timeline.activities[0]],
            distributions: std::mem::take(&mut timeline.distributions),
            ..Timeline::default()
        };
        return;
    }
    timeline.clip(first..end, window);
    timeline.retain_operations(|_, _, start| start < Segment(end));
    timeline.retain_segments(&KeptSegments::new(Some(0..end)));
    if first > 0 {
        let mut early = EarlyOperations::default();
        early.fold_before(Segment(first), timeline, |_, _| false);
        early.enter_in(timeline);
        // The counts of one thread must come before the operations of any other.
        timeline.times[0] = window.start - 1;
        timeline.times[1] = timeline.times[1].max(window.start);
    }
    timeline.shrink_to_fit();
}

/// How many operations there were before a window. The keys are [`Skipped`] with a count of 0.
#[derive(Default)]
pub(crate) struct EarlyOperations(FxHashMap<Skipped, u64>);

impl EarlyOperations {
    /// Counts one operation. The count in `key` must be 0.
    pub fn add(&mut self, key: Skipped) {
        *self.0.entry(key).or_default() += 1;
    }

    /// Counts as many as they say.
    pub fn add_all(&mut self, operations: Skipped) {
        let count = self.0.entry(operations.with_count(0)).or_default();
        *count = count.saturating_add(operations.count());
    }

    pub fn add_collective(&mut self, collective: &Collective) {
        if !collective.op.is_lifetime() {
            self.add(Skipped::Collectives(collective.comm, 0));
        }
    }

    /// Makes one segment of those before `first`, which is not 0. The messages and collectives that
    /// start in them are counted and dropped, but for those whose list and index `is_open` accepts.
    /// Gives the new numbering of the segments.
    pub fn fold_before(
        &mut self,
        first: Segment,
        timeline: &mut Timeline,
        is_open: impl Fn(OperationList, u32) -> bool,
    ) -> KeptSegments {
        use OperationList::{Collectives, Probes, Receives, Sends, Unordered};
        let goes = |list, index, start| start < first && !is_open(list, index);
        for (send, index) in timeline.sends.iter().zip(0..) {
            if goes(Sends, index, send.start) {
                self.add(Skipped::Sends(send.envelope, 0));
            }
        }
        for (receive, index) in timeline.receives.iter().zip(0..) {
            if goes(Receives, index, receive.start) {
                self.add(Skipped::Receives(receive.envelope, 0));
            }
        }
        for (collective, index) in timeline.collectives.iter().zip(0..) {
            if goes(Collectives, index, collective.start) {
                self.add_collective(collective);
            }
        }
        timeline.retain_operations(|list, index, start| match list {
            Sends | Receives | Probes | Collectives | Unordered => !goes(list, index, start),
            _ => true,
        });
        let kept = KeptSegments::new([0..1, first.0..timeline.activities.len() as u32]);
        timeline.retain_segments(&kept);
        kept
    }

    /// Drops the counts of the communicators that do not exist.
    pub fn retain(&mut self, exists: impl Fn(CommId) -> bool) {
        self.0.retain(|key, _| exists(key.comm()));
    }

    pub fn into_counts(self) -> impl Iterator<Item = Skipped> {
        self.0.into_iter().map(|(key, count)| key.with_count(count))
    }

    /// Puts the counts in a timeline's first segment.
    pub fn enter_in(self, timeline: &mut Timeline) {
        timeline.skipped.splice(..0, self.into_counts().map(|skipped| (Segment(0), skipped)));
    }
}
