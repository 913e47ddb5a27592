//! Subtracts the waiter's profile from its cause's, at the cause's worker. What is left is the delay.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, PathId, RegionKind, column};

use super::Cause;
use super::backward::Numbers;
use crate::partition::Partition;
use crate::profile::{Interval, Profiler};
use crate::waits::Waits;

/// How many entries a worker sends in one exchange.
const BATCH: usize = 1 << 15;

/// How many entries of delays are always kept, rather than computed twice, and how many more for
/// each wait. Sampled profiles can have hundreds a wait, which would outweigh the run itself.
const KEPT: usize = 1 << 16;
const KEPT_A_WAIT: usize = 6;

/// The path of an entry that ends a list.
const END: u32 = u32::MAX;

/// The path of the part of a delay that may be blamed on nothing.
pub(super) const UNKNOWN: u32 = u32::MAX - 1;

/// Time in one call path.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Entry {
    pub time: Nanos,
    pub path: u32,
}

/// The delay behind one wait.
pub(super) struct Delay<'a> {
    /// An index into the causes.
    pub cause: usize,
    /// The wait's number, if it has one.
    pub number: Option<u32>,
    pub entries: &'a [Entry],
}

/// Delays that will be needed again, for as long as they take little room.
pub(super) struct Kept {
    entries: Option<Vec<Entry>>,
    limit: usize,
}

impl Kept {
    pub fn new(causes: usize) -> Self {
        Kept { entries: Some(Vec::new()), limit: KEPT + KEPT_A_WAIT * causes }
    }

    pub fn push(&mut self, delay: &[Entry]) {
        self.entries.take_if(|entries| entries.len() + delay.len() > self.limit);
        if let Some(entries) = &mut self.entries {
            column::reserve(entries, delay.len() + 1);
            entries.extend_from_slice(delay);
            entries.push(Entry { time: 0, path: END });
        }
    }

    pub fn is_full(&self) -> bool {
        self.entries.is_none()
    }

    pub fn delays(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.iter().flat_map(|entries| lists(entries).map(|list| list.1))
    }
}

/// Lists one after another, each with the time of the entry that ends it.
fn lists(entries: &[Entry]) -> impl Iterator<Item = (Nanos, &[Entry])> {
    let lists = entries.split_inclusive(|entry| entry.path == END).filter_map(<[_]>::split_last);
    lists.map(|(end, list)| (end.time, list))
}

/// The delays behind the waits that this partition caused.
pub(super) struct Comparison<'a> {
    pub partition: &'a Partition<'a>,
    pub waits: &'a Waits,
    pub numbers: &'a Numbers,
    pub causes: &'a [Cause],
    /// Where each worker's begin among the causes.
    pub firsts: Vec<usize>,
    pub before_waits: Vec<Interval>,
    pub before_causes: &'a [Interval],
}

impl Comparison<'_> {
    /// Computes and hands over every delay, in the same order each time.
    pub fn for_each(&self, mut take: impl FnMut(Delay)) {
        let Comparison { partition, waits, .. } = *self;
        let (workers, tree) = (partition.workers, partition.definitions.tree);
        let is_unrecorded = |path| tree.kind(PathId(path)) == RegionKind::Unrecorded;
        let any_unrecorded = (0..tree.path_count() as u32).any(is_unrecorded);
        let mut profiler = Profiler::new(partition, waits);
        let mut unsent = waits.all.iter().zip(&self.before_waits).enumerate();
        let mut next_cause = self.firsts.clone();
        let mut delay = Vec::new();
        let mut sizes = vec![0; workers.count()];
        let mut has_more = true;
        while has_more {
            let mut outgoing: Vec<_> = sizes.iter().map(|&size| Vec::with_capacity(size)).collect();
            let mut entries = 0;
            while let Some((at, (wait, interval))) =
                (entries < BATCH).then(|| unsent.next()).flatten()
            {
                let list = &mut outgoing[partition.owner(wait.cause_rank)];
                let before = list.len();
                profiler.measure(wait.thread, interval);
                profiler.profile.drain(|path, time| list.push(Entry { time, path }));
                list.push(Entry { time: self.numbers.of(at).map_or(-1, Nanos::from), path: END });
                entries += list.len() - before;
            }
            sizes = outgoing.iter().map(|list| list.len() + list.len() / 8).collect();
            // Asked now, so that one worker can prepare a batch while another takes in the last.
            has_more = workers.any(unsent.len() > 0);
            for (next, entries) in next_cause.iter_mut().zip(workers.all_to_all_lists(outgoing)) {
                for (number, waiter) in lists(&entries) {
                    let cause = std::mem::replace(next, *next + 1);
                    profiler.measure(self.causes[cause].thread, &self.before_causes[cause]);
                    let profile = &mut profiler.profile;
                    // The waiter's unrecorded time, beyond the cause's, could have been anything.
                    let mut hidden = 0;
                    for &Entry { time, path } in waiter {
                        if any_unrecorded && is_unrecorded(path) {
                            hidden += time;
                        } else {
                            profile.add_path(path, -time);
                        }
                    }
                    delay.clear();
                    profile.drain(|path, time| delay.push(Entry { time, path }));
                    if any_unrecorded {
                        discount(&mut delay, hidden, is_unrecorded);
                    }
                    take(Delay { cause, number: number.try_into().ok(), entries: &delay });
                }
            }
        }
    }
}

/// Moves to [`UNKNOWN`] what the cause did unrecorded, and as much of its excess as the waiter may
/// have matched while `hidden`.
fn discount(delay: &mut Vec<Entry>, mut hidden: Nanos, is_unrecorded: impl Fn(u32) -> bool) {
    delay.retain(|entry| {
        let is_unrecorded = is_unrecorded(entry.path);
        hidden -= if is_unrecorded { entry.time } else { 0 };
        !is_unrecorded
    });
    let mut unknown = (-hidden).max(0);
    if hidden > 0 {
        let excess: f64 = delay.iter().map(|entry| entry.time as f64).sum();
        let share = (hidden as f64 / excess).min(1.0);
        for entry in &mut *delay {
            let part = (entry.time as f64 * share) as Nanos;
            entry.time -= part;
            unknown += part;
        }
    }
    delay.push(Entry { time: unknown, path: UNKNOWN });
}
