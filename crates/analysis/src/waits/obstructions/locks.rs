//! Finds the holder for whose window lock a call waited.
//!
//! A library may take a lock in any call of the epoch, so when it was granted is not known. When it was
//! given up is: a call waited if conflicting locks were open for most of its time, and the last of those
//! was given up during it. The releases of each part of a window are kept by the worker of its rank.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{LockEpoch, LockMode, Nanos, RegionKind, Segment};
use rustc_hash::{FxHashMap, FxHashSet};

use super::suspects::{Suspect, Suspects};
use crate::partition::{Call, Partition};

/// As a target: the lock is on all parts of its window.
const ALL_TARGETS: u32 = u32::MAX;
/// A queue is followed back through this many holders at most.
const MAX_HOLDERS: usize = 256;
/// The waiter may return before the unlock does, if that takes less than the wait over this. A longer
/// unlock was itself waiting.
const WAIT_TO_UNLOCK_RATIO: Nanos = 4;

/// The time in which others had the lock that a call needed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct Holding {
    /// The segment of the last holder's at whose enter the lock was free.
    pub release: Call,
    /// How long the holders were outside MPI meanwhile.
    pub worked: Nanos,
}

impl Holding {
    /// Stands for none in plain data.
    fn none() -> Holding {
        Holding { release: Call { enter: Nanos::MIN, ..Call::zeroed() }, worked: 0 }
    }
}

/// A lock on one part of a window.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
struct LockKey {
    window: u32,
    target: u32,
    is_exclusive: u32,
}

/// A lock epoch, as it is told to its target's worker.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Release {
    lock: LockKey,
    unlock: Call,
    /// When the lock was asked for.
    asked: Nanos,
    /// The epoch's time outside MPI.
    worked: Nanos,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Question {
    lock: LockKey,
    call: Call,
}

/// For each lock, its releases in the order of time.
struct Releases(FxHashMap<LockKey, Vec<Release>>);

/// For each long call, the holding that ended last. All workers must call this together.
pub(super) fn find(partition: &Partition, suspects: &Suspects) -> Vec<Option<Holding>> {
    let mut holdings: Vec<Option<Holding>> = vec![None; suspects.calls.len()];
    let windows = windows_with_exclusive_locks(partition);
    if windows.is_empty() {
        return holdings;
    }
    let releases = Releases::exchange(partition, &windows);
    let may_wait = |own: &&Suspect| own.lock.is_some() && windows.contains(&own.comm.0);
    let asked = suspects.all.iter().filter(may_wait);
    let questions = asked.clone().map(|suspect| {
        let is_exclusive = (suspect.lock == Some(LockMode::Exclusive)).into();
        let lock = LockKey { window: suspect.comm.0, target: suspect.rank, is_exclusive };
        (suspect.rank, Question { lock, call: suspects.calls[suspect.call].call })
    });
    let answers =
        partition.ask(questions, |question| releases.holding(question).unwrap_or(Holding::none()));
    for (suspect, answer) in asked.zip(answers) {
        let latest = &mut holdings[suspect.call];
        if answer.release.enter > latest.unwrap_or(Holding::none()).release.enter {
            *latest = Some(answer);
        }
    }
    holdings
}

/// Those of all workers. On the others, no lock conflicts with any.
fn windows_with_exclusive_locks(partition: &Partition) -> FxHashSet<u32> {
    let epochs = partition.threads().flat_map(|thread| &partition.timeline(thread).locks);
    let exclusive = epochs.filter(|epoch| epoch.lock.mode == LockMode::Exclusive);
    let own: FxHashSet<u32> = exclusive.map(|epoch| epoch.lock.window.0).collect();
    partition.workers.all_gather_lists(&Vec::from_iter(own)).into_iter().collect()
}

impl Release {
    /// `None` if the timeline ends with the unlock.
    fn of(partition: &Partition, thread: u32, epoch: &LockEpoch) -> Option<Release> {
        let timeline = partition.timeline(thread);
        timeline.activities.get(epoch.close.index() + 1)?;
        let open = if epoch.open == Segment::NONE { Segment(0) } else { epoch.open };
        Some(Release {
            lock: LockKey {
                window: epoch.lock.window.0,
                target: epoch.lock.target.map_or(ALL_TARGETS, |target| target.0),
                is_exclusive: (epoch.lock.mode == LockMode::Exclusive).into(),
            },
            unlock: partition.call(thread, epoch.close),
            asked: timeline.enter(open),
            worked: time_outside_mpi(partition, thread, open.0..epoch.close.0),
        })
    }

    /// The segment at whose enter the lock was free for a call, if that may have waited for it.
    fn frees(&self, call: Call) -> Option<Call> {
        let Call { enter, leave, segment, .. } = self.unlock;
        if self.unlock.rank == call.rank || leave <= call.enter {
            None
        } else if leave <= call.leave {
            Some(Call { enter: leave, segment: segment + 1, ..self.unlock })
        } else {
            let is_brief = (leave - enter) * WAIT_TO_UNLOCK_RATIO <= enter - call.enter;
            (enter < call.leave && is_brief).then_some(self.unlock)
        }
    }
}

fn time_outside_mpi(partition: &Partition, thread: u32, segments: Range<u32>) -> Nanos {
    let tree = partition.definitions.tree;
    let outside = segments.filter(|&own| tree.kind(partition.path(thread, own)) != RegionKind::Mpi);
    let times = &partition.timeline(thread).times;
    outside.map(|own| times[own as usize + 1] - times[own as usize]).sum()
}

impl Releases {
    /// Gives each worker the releases on its own ranks. All workers must call this together.
    fn exchange(partition: &Partition, windows: &FxHashSet<u32>) -> Releases {
        let mut outgoing = partition.workers.empty_lists();
        for thread in partition.threads() {
            let epochs = partition.timeline(thread).locks.iter();
            let contested = epochs.filter(|epoch| windows.contains(&epoch.lock.window.0));
            for release in contested.filter_map(|epoch| Release::of(partition, thread, epoch)) {
                match release.lock.target {
                    ALL_TARGETS => outgoing.iter_mut().for_each(|list| list.push(release)),
                    target => outgoing[partition.owner(target)].push(release),
                }
            }
        }
        let mut by_lock = FxHashMap::<LockKey, Vec<Release>>::default();
        for release in partition.workers.all_to_all_joined(outgoing).0 {
            by_lock.entry(release.lock).or_default().push(release);
        }
        for releases in by_lock.values_mut() {
            releases.sort_by_key(|release| release.unlock.leave);
        }
        Releases(by_lock)
    }

    fn holding(&self, Question { lock, call }: Question) -> Option<Holding> {
        let shared = LockKey { is_exclusive: 0, ..lock };
        let keys = [
            LockKey { is_exclusive: 1, ..lock },
            shared,
            LockKey { target: ALL_TARGETS, ..shared },
        ];
        let conflicting = if lock.is_exclusive != 0 { &keys[..] } else { &keys[..1] };
        let mut holders = Vec::new();
        for releases in conflicting.iter().filter_map(|key| self.0.get(key)) {
            let ended = releases.partition_point(|own| own.unlock.leave <= call.leave);
            let latest = releases[..releases.len().min(ended + 1)].iter().rev().take(MAX_HOLDERS);
            let during = latest.take_while(|own| own.unlock.leave > call.enter);
            holders.extend(during.filter_map(|own| Some((own.frees(call)?, own))));
        }
        holders.sort_by_key(|(release, _)| std::cmp::Reverse(release.enter));
        let &(release, _) = holders.first()?;

        // Going back, each holder covers the time from its lock up to that which later ones cover.
        let mut covered_from = release.enter;
        let mut held = 0;
        let mut worked = 0;
        for &(end, holder) in &holders {
            let start = holder.asked.max(call.enter);
            held += (end.enter.min(covered_from) - start).max(0);
            covered_from = covered_from.min(start);
            worked += holder.worked.min(end.enter - start);
        }
        let is_mostly_held = 2 * held >= release.enter - call.enter;
        (is_mostly_held || holders.len() + 1 >= MAX_HOLDERS).then_some(Holding { release, worked })
    }
}
