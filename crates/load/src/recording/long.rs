//! Replays the ranks of a long recording a second time, in [pieces](laggard_model::pieces).

use std::ops::Range;
use std::sync::{Arc, Mutex};

use laggard_model::{
    CommId, Label, Nanos, PathId, Piece, PieceSource, Process, Rank, RankPieces, Renaming, Run,
    Skipped, SliceSize, Unread,
};

use super::attribution::GapActivities;
use super::clocks::Conversion;
use super::operations::Delivery;
use super::replay::Replay;
use super::scale::Ticks;
use crate::lock::locked;

/// A smaller recording has up to three million calls, whose analysis in one piece takes about 250 MB.
const MIN_LONG_BYTES: u64 = 12 << 20;
const MAX_WHOLE_MEMORY_BYTES: u64 = 256 << 20;
const MAX_WHOLE_MEMORY_BYTES_PER_RANK: u64 = 1 << 20;
/// The files of ranks that make a few thousand calls each are mostly their other data.
const MIN_LONG_BYTES_PER_RANK: u64 = 64 << 10;
/// A slice of this many calls takes some tens of megabytes, and is far longer than its margins.
const MIN_SLICE_CALLS: u64 = 1 << 18;
/// With fewer calls on each rank, too many chains of waits would cross the edges of slices.
const MIN_SLICE_CALLS_PER_RANK: u64 = 2048;
/// A slice ends at a mark. With this many on each rank, slices differ little in size.
const MARKS_PER_SLICE: u64 = 8;
/// A piece of the first replay has this many calls at most, so that it stays in the cache.
const MAX_CALLS_PER_MARK: u64 = 4096;

/// The size of all of a job's files, on all workers.
#[derive(Clone, Copy)]
pub(super) struct JobSize {
    pub bytes: u64,
    pub ranks: u64,
}

impl JobSize {
    pub fn is_long(self) -> bool {
        self.bytes > MIN_LONG_BYTES.max(self.ranks * MIN_LONG_BYTES_PER_RANK)
    }

    /// The memory beyond which a run that did not look long is read in slices after all.
    pub fn most_memory_whole(self) -> u64 {
        MAX_WHOLE_MEMORY_BYTES.max(self.ranks * MAX_WHOLE_MEMORY_BYTES_PER_RANK)
    }

    pub fn slices(self) -> SliceSize {
        self.slices_of(MIN_SLICE_CALLS.max(self.ranks * MIN_SLICE_CALLS_PER_RANK))
    }

    pub fn slices_of(self, calls: u64) -> SliceSize {
        let calls_per_mark = calls / self.ranks.max(1) / MARKS_PER_SLICE;
        SliceSize { calls, calls_per_mark: calls_per_mark.clamp(1, MAX_CALLS_PER_MARK) }
    }
}

/// Whether a run that is short enough to hold takes slices all the same: to scale windows of detail, or for
/// the second replay that makes up for lost calls.
pub(super) fn needs_slices(run: &Run) -> bool {
    has_windows_of_detail(run) || run.processes.iter().any(|process| process.lacks_operations)
}

/// Whether any rank went back to detail after keeping only totals.
fn has_windows_of_detail(run: &Run) -> bool {
    let is_totals = |path: PathId| run.tree.label(path) == Some(Label::OnlyTotals);
    let Some(totals) = (0..run.tree.path_count() as u32).map(PathId).find(|&path| is_totals(path))
    else {
        return false;
    };
    run.processes.iter().any(|process| {
        let activities = process.threads[0].activities.iter();
        let mut later = activities.skip_while(|&&activity| activity != totals.into());
        later.any(|&activity| activity != totals.into())
    })
}

/// One rank, and what its first replay has found out.
pub(super) struct LongRank {
    pub replay: Replay,
    /// For each of the replay's threads.
    pub activities: Vec<GapActivities>,
    /// For each of the process's threads, which of the replay's it is.
    pub order: Vec<usize>,
    /// When the main thread ends.
    pub end: Ticks,
    pub marks: Vec<Ticks>,
    /// All its operations, if they were counted, and its communicators.
    pub counts: Option<Vec<Skipped>>,
    pub communicators: Vec<CommId>,
}

/// The ranks of one worker.
pub(super) struct LongRecording {
    /// In the order of their numbers.
    pub ranks: Vec<RankSource>,
    /// The ids that all workers share, where those are not this one's own.
    pub paths: Option<Renaming>,
    pub communicators: Option<Vec<CommId>>,
    /// Times outside this are moved to its edges.
    pub window: Range<Nanos>,
}

pub(super) struct RankSource {
    pub rank: Rank,
    pub conversion: Conversion,
    pub state: Mutex<LongRank>,
}

impl std::fmt::Debug for LongRecording {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "the files of {} ranks", self.ranks.len())
    }
}

impl LongRecording {
    pub fn into_unread(self, size: SliceSize) -> Unread {
        let marks = self.ranks.iter().map(|rank| {
            let marks = std::mem::take(&mut locked(&rank.state).marks);
            marks.into_iter().map(|time| rank.conversion.nanos(time)).collect()
        });
        Unread { marks: marks.collect(), size, source: Arc::new(self) }
    }

    fn source(&self, rank: Rank) -> &RankSource {
        &self.ranks[self.ranks.partition_point(|own| own.rank < rank)]
    }

    fn rename(&self, pieces: &mut [Piece]) {
        let threads = pieces.iter_mut().map(|piece| std::mem::take(&mut piece.timeline));
        let mut process = Process { threads: threads.collect(), ..Process::default() };
        self.paths.iter().for_each(|renaming| process.rename_paths(renaming));
        self.communicators.iter().for_each(|ids| process.rename_communicators(ids));
        pieces.iter_mut().zip(process.threads).for_each(|(piece, own)| piece.timeline = own);
    }
}

impl PieceSource for LongRecording {
    fn rewind(&self, rank: Rank) {
        locked(&self.source(rank).state).replay.rewind();
    }

    fn read(&self, rank: Rank, until: Nanos) -> RankPieces {
        let RankSource { conversion, state, .. } = self.source(rank);
        let LongRank { replay, activities, order, end, .. } = &mut *locked(state);
        let is_last =
            !(replay.advance(conversion.ticks(until), u64::MAX) && replay.resolve_wildcards());
        let mut pieces = if is_last {
            replay.close_open_calls();
            replay.finish(*end)
        } else {
            replay.cut(Delivery::SoFar)
        };
        replay.close_file();

        let mut threads = Vec::new();
        for &thread in order.iter() {
            let mut piece = std::mem::take(&mut pieces[thread]);
            activities[thread].apply(&mut piece.timeline);
            for time in &mut piece.timeline.times {
                *time = conversion.nanos(*time).clamp(self.window.start, self.window.end);
            }
            threads.push(piece);
        }
        self.rename(&mut threads);
        RankPieces { threads, is_last }
    }

    fn failure(&self, rank: Rank) -> Option<String> {
        locked(&self.source(rank).state).replay.read_error.clone()
    }
}
