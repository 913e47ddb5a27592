//! Computes the delays `d`: the profile of the cause's interval, less that of the waiter's.
//!
//! The waiter's worker sends its profile to the cause's, which subtracts. Profiles go in batches and
//! are not stored, since a sampled one can have hundreds of paths for each wait.

use bytemuck::{Pod, Zeroable};
use laggard_model::{CallTree, Nanos, PathId, RegionKind, column};

use super::causes::Causes;
use super::numbering::WaitNumbers;
use crate::partition::Partition;
use crate::profile::{Profile, Profiler, SyncInterval};
use crate::waits::Waits;

/// How many entries a worker sends in one exchange: 400 kB, which stay in the cache.
const BATCH_ENTRIES: usize = 1 << 15;

/// A [`DelayCache`] may hold this many entries, and this many more for each wait. That is enough
/// for a trace's delays, and about as much memory as the waits themselves take.
const CACHE_BASE_ENTRIES: usize = 1 << 16;
const CACHE_ENTRIES_PER_WAIT: usize = 6;

/// As a path: this entry ends a list.
const END_OF_LIST: u32 = u32::MAX;

/// As a path: this part of a delay cannot be placed, because one side's time went unrecorded.
pub(super) const UNKNOWN_PATH: u32 = u32::MAX - 1;

/// Time in one call path: an entry of a profile, or of a delay.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct DelayEntry {
    pub time: Nanos,
    pub path: u32,
}

/// The delay behind one wait.
pub(super) struct Delay<'a> {
    /// The wait's index in [`Causes::waits`].
    pub caused: usize,
    /// The wait's [number](super::numbering::WaitNumbers), if it is in the graph.
    pub number: Option<u32>,
    /// `d`, for the paths that have any.
    pub entries: &'a [DelayEntry],
}

/// What is needed to compute the delays behind the waits that this partition caused.
pub(super) struct ProfileComparison<'a> {
    pub partition: &'a Partition<'a>,
    pub waits: &'a Waits,
    /// For each of `waits`, the interval that ends with it.
    pub waiter_intervals: Vec<SyncInterval>,
    pub causes: &'a Causes,
    pub numbering: &'a WaitNumbers,
}

impl ProfileComparison<'_> {
    /// Computes and hands over every delay, in the same order each time. All workers must call this
    /// together.
    pub fn for_each_delay(&self, mut take: impl FnMut(Delay)) {
        let workers = self.partition.workers;
        let tree = self.partition.definitions.tree;
        let has_unrecorded = (0..tree.path_count() as u32).any(|path| is_unrecorded(tree, path));
        let mut profiler = Profiler::new(self.partition, self.waits);
        let mut next_to_send = 0;
        let mut next_caused = self.causes.worker_starts.clone();
        let mut capacities = vec![0; workers.count()];
        let mut delay = Vec::new();
        let mut has_more = true;
        while has_more {
            let mut outgoing: Vec<_> = capacities.iter().copied().map(Vec::with_capacity).collect();
            next_to_send = self.pack_waiter_profiles(next_to_send, &mut profiler, &mut outgoing);
            capacities = outgoing.iter().map(|list| list.len() + list.len() / 8).collect();
            // Asked before the batch is sent, so that one worker can prepare the next while another
            // still works on this one.
            has_more = workers.any(next_to_send < self.waits.all.len());

            for (next, incoming) in next_caused.iter_mut().zip(workers.all_to_all_lists(outgoing)) {
                for (waiter_profile, end) in split_lists(&incoming) {
                    let caused = *next;
                    *next += 1;
                    let thread = self.causes.waits[caused].cause_thread;
                    profiler.measure(thread, &self.causes.intervals[caused]);
                    let tree = has_unrecorded.then_some(tree);
                    subtract(&mut profiler.profile, waiter_profile, tree, &mut delay);
                    take(Delay { caused, number: u32::try_from(end.time).ok(), entries: &delay });
                }
            }
        }
    }

    /// Puts a batch of the waiters' profiles, from the wait `next` on, in the lists for their causes'
    /// workers. Returns the first wait that is left.
    #[inline]
    fn pack_waiter_profiles(
        &self,
        mut next: usize,
        profiler: &mut Profiler,
        outgoing: &mut [Vec<DelayEntry>],
    ) -> usize {
        let first_era = self.partition.definitions.first_era();
        let mut entries = 0;
        while entries < BATCH_ENTRIES && next < self.waits.all.len() {
            let wait = &self.waits.all[next];
            let list = &mut outgoing[self.partition.owner(wait.cause_rank)];
            let length_before = list.len();
            profiler.measure(wait.thread, &self.waiter_intervals[next]);
            // Folded waiting is no work of the waiter's.
            profiler.profile.drain(|path, time| {
                list.extend((path < first_era).then_some(DelayEntry { time, path }))
            });
            // The entry that ends the list carries the wait's number in place of a time.
            let number = self.numbering.of(next).map_or(-1, Nanos::from);
            list.push(DelayEntry { time: number, path: END_OF_LIST });
            entries += list.len() - length_before;
            next += 1;
        }
        next
    }
}

/// Splits lists that follow one another, and gives each with the entry that ends it.
fn split_lists(entries: &[DelayEntry]) -> impl Iterator<Item = (&[DelayEntry], &DelayEntry)> {
    entries
        .split_inclusive(|entry| entry.path == END_OF_LIST)
        .filter_map(<[_]>::split_last)
        .map(|(end, list)| (list, end))
}

#[inline]
fn is_unrecorded(tree: &CallTree, path: u32) -> bool {
    tree.kind(PathId(path)) == RegionKind::Unrecorded
}

/// Makes `delay` of what `cause` has in excess of `waiter`, and empties `cause`. The `tree` is given
/// only if some of its paths stand for unrecorded time.
#[inline]
fn subtract(
    cause: &mut Profile,
    waiter: &[DelayEntry],
    tree: Option<&CallTree>,
    delay: &mut Vec<DelayEntry>,
) {
    let mut waiter_unrecorded = 0;
    for &DelayEntry { time, path } in waiter {
        if tree.is_some_and(|tree| is_unrecorded(tree, path)) {
            waiter_unrecorded += time;
        } else {
            cause.add_path(path, -time);
        }
    }
    delay.clear();
    cause.drain(|path, time| delay.push(DelayEntry { time, path }));
    if let Some(tree) = tree {
        set_aside_unrecorded(delay, waiter_unrecorded, tree);
    }
}

/// Moves the part of a delay that unrecorded time puts in doubt to [`UNKNOWN_PATH`].
///
/// If the cause has more unrecorded time than the waiter, that difference is such a part. If the
/// waiter has more, it may have spent the difference in the very paths that seem delayed, so they all
/// give up a share.
fn set_aside_unrecorded(delay: &mut Vec<DelayEntry>, waiter_unrecorded: Nanos, tree: &CallTree) {
    let mut waiter_surplus = waiter_unrecorded;
    delay.retain(|entry| {
        let is_unrecorded = is_unrecorded(tree, entry.path);
        if is_unrecorded {
            waiter_surplus -= entry.time;
        }
        !is_unrecorded
    });
    let mut unknown = (-waiter_surplus).max(0);
    if waiter_surplus > 0 {
        let total: f64 = delay.iter().map(|entry| entry.time as f64).sum();
        let share = (waiter_surplus as f64 / total).min(1.0);
        for entry in &mut *delay {
            let doubtful = (entry.time as f64 * share) as Nanos;
            entry.time -= doubtful;
            unknown += doubtful;
        }
    }
    delay.push(DelayEntry { time: unknown, path: UNKNOWN_PATH });
}

/// Keeps the delays of the waits in the graph for the long-term costs, while they take little room.
pub(super) struct DelayCache {
    /// `None` once it has overflowed.
    entries: Option<Vec<DelayEntry>>,
    max_entries: usize,
}

impl DelayCache {
    pub fn new(caused_waits: usize) -> Self {
        let max_entries = CACHE_BASE_ENTRIES + CACHE_ENTRIES_PER_WAIT * caused_waits;
        DelayCache { entries: Some(Vec::new()), max_entries }
    }

    pub fn push(&mut self, delay: &[DelayEntry]) {
        self.entries.take_if(|entries| entries.len() + delay.len() > self.max_entries);
        if let Some(entries) = &mut self.entries {
            column::reserve(entries, delay.len() + 1);
            entries.extend_from_slice(delay);
            entries.push(DelayEntry { time: 0, path: END_OF_LIST });
        }
    }

    /// Comparing takes all workers, so if one cache has overflowed, all compare again.
    pub fn or_compare_again(self, comparison: ProfileComparison<'_>) -> GraphDelays<'_> {
        let any_overflowed = comparison.partition.workers.any(self.entries.is_none());
        match self.entries {
            Some(entries) if !any_overflowed => GraphDelays::Cached(entries),
            _ => GraphDelays::Recomputed(comparison),
        }
    }
}

/// The way to go a second time through the delays of the waits in the graph.
pub(super) enum GraphDelays<'a> {
    Cached(Vec<DelayEntry>),
    Recomputed(ProfileComparison<'a>),
}

impl GraphDelays<'_> {
    /// Hands them over in the same order as the first time. All workers must call this together.
    pub fn for_each(self, mut take: impl FnMut(&[DelayEntry])) {
        match self {
            GraphDelays::Cached(entries) => {
                split_lists(&entries).for_each(|(delay, _)| take(delay))
            }
            GraphDelays::Recomputed(comparison) => comparison.for_each_delay(|delay| {
                if delay.number.is_some() {
                    take(delay.entries);
                }
            }),
        }
    }
}
