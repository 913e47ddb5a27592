//! Subtracts the waiter's profile from its cause's, at the cause's worker. What is left is the delay.

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, PathId, RegionKind};

use super::{Cause, Routes};
use crate::exchange::Exchange;
use crate::partition::Partition;
use crate::profile::{Interval, Profiler};
use crate::waits::Waits;

/// How many entries a worker sends in one exchange.
const BATCH: usize = 1 << 15;

/// How many entries of delays are always kept, rather than computed twice, and how many more for
/// each wait. Sampled profiles can have hundreds a wait, which would outweigh the run itself.
const KEPT: usize = if cfg!(test) { 0 } else { 1 << 20 };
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

/// The delays behind the waits that this partition caused.
pub(super) struct Comparison<'a, E> {
    pub partition: &'a Partition<'a, E>,
    pub waits: &'a Waits,
    pub routes: &'a Routes,
    pub causes: &'a [Cause],
    pub before_waits: Vec<Interval>,
    pub before_causes: Vec<Interval>,
    /// The delays one after another, each ended by an entry whose time is the index of the cause.
    pub kept: Option<Vec<Entry>>,
}

impl<E: Exchange> Comparison<'_, E> {
    /// The sum of each cause's delay.
    pub fn totals(&mut self) -> Vec<Nanos> {
        let limit = KEPT + KEPT_A_WAIT * self.causes.len();
        let mut totals = vec![0; self.causes.len()];
        let mut kept = Some(Vec::new());
        self.compute(|cause, delay| {
            totals[cause] =
                delay.iter().fold(0, |sum: Nanos, entry| sum.saturating_add(entry.time));
            kept.take_if(|kept| kept.len() > limit);
            if let Some(kept) = &mut kept {
                kept.extend_from_slice(delay);
                kept.push(Entry { time: cause as Nanos, path: END });
            }
        });
        if !self.partition.exchange.any(kept.is_none()) {
            self.kept = kept;
            self.before_waits = Vec::new();
        }
        totals
    }

    /// Hands over each cause's index with its delay, in any order.
    pub fn for_each(&self, mut take: impl FnMut(usize, &[Entry])) {
        let Some(kept) = &self.kept else { return self.compute(take) };
        for list in kept.split_inclusive(|entry| entry.path == END) {
            if let [delay @ .., end] = list {
                take(end.time as usize, delay);
            }
        }
    }

    fn compute(&self, mut take: impl FnMut(usize, &[Entry])) {
        let Comparison { partition, waits, .. } = *self;
        let (exchange, tree) = (&partition.exchange, partition.definitions.tree);
        let is_unrecorded = |path| tree.kind(PathId(path)) == RegionKind::Unrecorded;
        let any_unrecorded = (0..tree.path_count() as u32).any(is_unrecorded);
        let mut profiler = Profiler::new(partition, waits);
        let mut unsent = waits.all.iter().zip(&self.before_waits);
        let mut next_cause: Vec<_> = self.routes.causes.iter().map(|list| list.iter()).collect();
        let mut delay = Vec::new();
        while exchange.any(unsent.len() > 0) {
            let mut outgoing = exchange.lists();
            let mut entries = 0;
            while let Some((wait, interval)) = (entries < BATCH).then(|| unsent.next()).flatten() {
                let list = &mut outgoing[partition.owner(wait.cause_rank)];
                let before = list.len();
                profiler.measure(wait.thread, interval);
                profiler.profile.drain(|path, time| list.push(Entry { time, path }));
                list.push(Entry { time: 0, path: END });
                entries += list.len() - before;
            }
            for (causes, lists) in next_cause.iter_mut().zip(exchange.all_to_all(outgoing)) {
                for (list, &cause) in lists.split_inclusive(|entry| entry.path == END).zip(causes) {
                    let (cause, waiter) = (cause as usize, &list[..list.len() - 1]);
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
                    take(cause, &delay);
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
