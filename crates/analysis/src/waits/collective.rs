//! Waiting in collective operations.
//!
//! The worker that handles an operation sees all participants, and decides on whom each depends. The
//! participant's own worker then makes a wait of that.

use std::cmp::Reverse;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Nanos, Segment};

use super::collector::Collector;
use super::states::Participants;
use crate::WaitKind;
use crate::clocks::Violations;
use crate::groups::GroupId;
use crate::matching::{
    CollectiveCounts, CollectiveInstance, Collectives, OperationId, Participant,
};
use crate::partition::{Call, Partition};

/// What one participant depends on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Dependency {
    /// The call that it could not finish without.
    cause: Call,
    /// The earliest end among those that synchronise.
    synchronised: Nanos,
    scope: SyncPartners,
}

/// With whom a participant synchronises. It is no enum, since it must be plain data.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
struct SyncPartners(u32);

impl SyncPartners {
    const NOBODY: SyncPartners = SyncPartners(0);
    const CAUSE: SyncPartners = SyncPartners(1);
    const EVERYONE: SyncPartners = SyncPartners(2);
}

/// Also checks the clocks. Returns the counts of the operations that this worker handled.
pub(super) fn find(
    partition: &Partition,
    collectives: &Collectives,
    collector: &mut Collector,
) -> CollectiveCounts {
    let mut violations = Violations::default();
    let counts = collectives.visit(
        partition,
        Dependency { scope: SyncPartners::NOBODY, ..Dependency::zeroed() },
        |instance, dependencies| {
            violations.check_collective(instance);
            Dependencies { participants: instance.participants, dependencies }.decide(instance);
        },
        |id, dependency| apply(partition, id, dependency, collector),
    );
    collector.violations.add(&violations);
    counts
}

#[inline]
fn apply(
    partition: &Partition,
    id: OperationId,
    dependency: Dependency,
    collector: &mut Collector,
) {
    let Dependency { cause, synchronised, scope } = dependency;
    let collective = &partition.timeline(id.thread).collectives[id.index as usize];
    if scope == SyncPartners::NOBODY || collective.completion == Segment::NONE {
        return;
    }
    // Only the part of the call in which the operation was under way counts.
    let mut call = partition.call(id.thread, collective.completion);
    if collective.start == collective.completion {
        call.enter = (call.enter + collective.begin_after).min(call.leave);
    }
    call.leave = (call.leave - collective.end_before).max(call.enter);

    if let Some(kind) = wait_kind(collective.op).filter(|_| collective.blocks) {
        collector.offer(kind, call, cause, synchronised);
    }
    if scope == SyncPartners::EVERYONE {
        let group = match collective.op.is_lifetime() {
            true => GroupId::WORLD,
            false => partition.definitions.groups.group(collective.comm),
        };
        let wait_end = if collective.op == CollectiveOp::Init { call.enter } else { cause.enter };
        let completion = call.leave - synchronised.max(wait_end);
        let participants = Participants::Ranks(group);
        collector.add_sync_point(id.thread, collective.completion, participants, completion);
    }
}

/// `MPI_Init` only synchronises, and neighbourhood collectives are [pairwise](super::pairwise).
fn wait_kind(op: CollectiveOp) -> Option<WaitKind> {
    Some(match op {
        CollectiveOp::Init | CollectiveOp::Neighbourhood => return None,
        CollectiveOp::Finalize => WaitKind::WaitAtFinalize,
        CollectiveOp::Barrier => WaitKind::WaitAtBarrier,
        CollectiveOp::AllToAll | CollectiveOp::AllToSome => WaitKind::WaitAtNxn,
        CollectiveOp::OneToAll => WaitKind::LateBroadcast,
        CollectiveOp::AllToOne => WaitKind::EarlyReduce,
        CollectiveOp::Scan => WaitKind::EarlyScan,
        CollectiveOp::Management => WaitKind::WaitAtManagement,
        CollectiveOp::Fence => WaitKind::WaitAtFence,
        CollectiveOp::FileIo => WaitKind::WaitAtFileIo,
    })
}

/// Whether the end of the cause's own call can be the moment at which its waiters synchronise.
#[derive(Clone, Copy, PartialEq)]
enum CauseEnd {
    Counts,
    /// The root of a broadcast may leave long before its data have arrived.
    IsIgnored,
}

fn anyone(_: &Participant) -> bool {
    true
}

/// The dependencies of one operation's participants, while they are filled in.
struct Dependencies<'a> {
    participants: &'a [Participant],
    dependencies: &'a mut [Dependency],
}

impl Dependencies<'_> {
    fn decide(&mut self, instance: &CollectiveInstance) {
        use CollectiveOp::*;
        let CollectiveInstance { op, participants, root, second_group } = *instance;
        let carries_data = matches!(op, AllToAll | AllToSome | OneToAll | AllToOne | Scan);
        if carries_data && !participants.iter().any(|one| one.sends() || one.receives()) {
            return;
        }
        let all = 0..participants.len();
        match (op, root, second_group) {
            (Init | Finalize, ..) | (Barrier, _, None) => self.all_synchronise(),
            // On an inter-communicator, each group waits only for the other.
            (Barrier | AllToAll | AllToSome, _, Some(second)) => {
                for group in [0..second, second..participants.len()] {
                    let remote = instance.remote(group.start);
                    let cause = self.last_to_begin(remote, |one| op == Barrier || one.sends());
                    self.wait_for(cause, CauseEnd::Counts, group, |one| {
                        op == Barrier || one.receives()
                    });
                }
            }
            (AllToAll | AllToSome | Management | Fence | FileIo, ..) if self.all_overlap() => {
                self.all_synchronise();
            }
            (AllToAll, ..) => {
                let cause = self.last_to_begin(all.clone(), Participant::sends);
                self.wait_for(cause, CauseEnd::Counts, all, Participant::receives);
            }
            (AllToSome, ..) => {
                self.wait_for_last_in_time(Participant::sends, Participant::receives)
            }
            (Management | Fence | FileIo, ..) => self.wait_for_last_in_time(anyone, anyone),
            (OneToAll, Some(root), _) => {
                let waiters = instance.remote(root);
                self.wait_for(Some(root), CauseEnd::IsIgnored, waiters, Participant::receives);
            }
            (AllToOne, Some(root), _) => {
                let cause = self.last_to_begin(instance.remote(root), Participant::sends);
                self.wait_for(cause, CauseEnd::Counts, root..root + 1, anyone);
            }
            (Scan, ..) => {
                let mut cause = 0;
                for index in all {
                    if participants[index].begin() > participants[cause].begin() {
                        cause = index;
                    }
                    self.wait_for(Some(cause), CauseEnd::Counts, index..index + 1, anyone);
                }
            }
            (OneToAll | AllToOne, None, _) | (Neighbourhood, ..) => {}
        }
    }

    /// The participant that began last among those that count; in a tie, the first.
    fn last_to_begin(
        &self,
        among: Range<usize>,
        counts: impl Fn(&Participant) -> bool,
    ) -> Option<usize> {
        among
            .filter(|&index| counts(&self.participants[index]))
            .min_by_key(|&index| Reverse(self.participants[index].begin()))
    }

    fn earliest_end(&self) -> Nanos {
        self.participants.iter().map(|one| one.end).min().unwrap_or(Nanos::MAX)
    }

    /// Whether there was a moment at which every rank was in the operation.
    fn all_overlap(&self) -> bool {
        let earliest_end = self.earliest_end();
        self.participants.iter().all(|one| one.begin() < earliest_end)
    }

    /// All wait for the last. Unless some go on with their work meanwhile, all synchronise too.
    fn all_synchronise(&mut self) {
        let all = 0..self.participants.len();
        let Some(cause) = self.last_to_begin(all.clone(), anyone) else { return };
        if self.participants.iter().all(Participant::is_blocking) {
            let cause = self.participants[cause].start;
            let synchronised = self.earliest_end();
            self.dependencies.fill(Dependency {
                cause,
                synchronised,
                scope: SyncPartners::EVERYONE,
            });
        } else {
            self.wait_for(Some(cause), CauseEnd::Counts, all, anyone);
        }
    }

    /// Those of `among` that depend on the cause, and were there before it, wait for it.
    fn wait_for(
        &mut self,
        cause: Option<usize>,
        cause_end: CauseEnd,
        among: Range<usize>,
        depends: impl Fn(&Participant) -> bool,
    ) {
        let participants = self.participants;
        let Some(cause) = cause.map(|cause| participants[cause].start) else { return };
        let waiters = among.filter(|&index| {
            depends(&participants[index]) && participants[index].completing < cause.enter
        });
        let limit = if cause_end == CauseEnd::Counts { cause.leave } else { Nanos::MAX };
        let synchronised =
            waiters.clone().map(|index| participants[index].end).fold(limit, Nanos::min);
        for index in waiters {
            self.dependencies[index] =
                Dependency { cause, synchronised, scope: SyncPartners::CAUSE };
        }
    }

    /// Where it is not known who depends on whom, each target waits for the last source that began
    /// before the target ended.
    fn wait_for_last_in_time(
        &mut self,
        is_source: impl Fn(&Participant) -> bool,
        is_target: impl Fn(&Participant) -> bool,
    ) {
        // Reversed, so that the lowest rank is the last of a tie.
        let mut sources: Vec<_> =
            self.participants.iter().rev().filter(|one| is_source(one)).collect();
        sources.sort_by_key(|source| source.begin());
        for (target, dependency) in self.participants.iter().zip(&mut *self.dependencies) {
            let in_time = sources.partition_point(|source| source.begin() <= target.end);
            if let Some(source) = sources[..in_time].last().filter(|_| is_target(target)) {
                let synchronised = target.end.min(source.start.leave);
                *dependency =
                    Dependency { cause: source.start, synchronised, scope: SyncPartners::CAUSE };
            }
        }
    }
}
