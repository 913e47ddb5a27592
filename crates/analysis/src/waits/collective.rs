//! Waiting in collective operations.

use std::cmp::Reverse;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Nanos, Segment};

use super::{Company, Found};
use crate::WaitKind;
use crate::clocks::Violations;
use crate::groups::GroupId;
use crate::matching::{Census, Instance, Instances, Part};
use crate::partition::{Call, Partition};

/// What an operation meant for one rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Outcome {
    /// The call that this rank could not finish without.
    cause: Call,
    /// The earliest end among the ranks that synchronise.
    met: Nanos,
    /// One of the constants below.
    scope: u32,
}

const INDEPENDENT: u32 = 0;
const WITH_CAUSE: u32 = 1;
const WITH_ALL: u32 = 2;

pub(super) fn find(partition: &Partition, instances: &Instances, found: &mut Found) -> Census {
    let mut violations = Violations::default();
    let decide = |instance: &Instance, outcomes: &mut [Outcome]| {
        violations.check_collective(instance);
        decide(instance, outcomes);
    };
    let census = instances.visit(
        partition,
        Outcome::zeroed(),
        decide,
        |end, Outcome { cause, met, scope }| {
            let timeline = partition.timeline(end.thread);
            let collective = &timeline.collectives[end.index as usize];
            if scope == INDEPENDENT || collective.completion == Segment::NONE {
                return;
            }
            let mut call = partition.call(end.thread, collective.completion);
            if collective.start == collective.completion {
                call.enter = (call.enter + collective.begin_after).min(call.leave);
            }
            call.leave = (call.leave - collective.end_before).max(call.enter);
            if let Some(kind) = kind(collective.op).filter(|_| collective.blocks) {
                found.offer(kind, call, cause, met);
            }
            if scope == WITH_ALL {
                let (group, released) = match collective.op {
                    CollectiveOp::Init => (GroupId::WORLD, call.enter),
                    CollectiveOp::Finalize => (GroupId::WORLD, cause.enter),
                    _ => (partition.definitions.groups.group(collective.comm), cause.enter),
                };
                let completion = call.leave - met.max(released);
                found.meet(end.thread, collective.completion, Company::Ranks(group), completion);
            }
        },
    );
    found.violations.add(&violations);
    census
}

fn kind(op: CollectiveOp) -> Option<WaitKind> {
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

fn decide(instance: &Instance, outcomes: &mut [Outcome]) {
    use CollectiveOp::*;
    let Instance { op, parts, root, second_group } = *instance;
    let carries_data = matches!(op, AllToAll | AllToSome | OneToAll | AllToOne | Scan);
    if carries_data && !parts.iter().any(|part| part.sends() || part.receives()) {
        return;
    }
    let mut operation = Operation { parts, outcomes };
    let all = 0..parts.len();
    match (op, root, second_group) {
        (Init | Finalize, ..) | (Barrier, _, None) => operation.all_meet(),
        (Barrier | AllToAll | AllToSome, _, Some(second)) => {
            for own in [0..second, second..parts.len()] {
                let remote = instance.remote(own.start);
                let cause = operation.latest(remote, |part| op == Barrier || part.sends());
                operation.wait_for(cause, own, true, |part| op == Barrier || part.receives());
            }
        }
        (AllToAll | AllToSome | Management | Fence | FileIo, ..) if operation.overlaps() => {
            operation.all_meet();
        }
        (AllToAll, ..) => {
            let cause = operation.latest(all.clone(), Part::sends);
            operation.wait_for(cause, all, true, Part::receives);
        }
        (AllToSome, ..) => operation.wait_for_any(Part::sends, Part::receives),
        (Management | Fence | FileIo, ..) => operation.wait_for_any(|_| true, |_| true),
        (OneToAll, Some(root), _) => {
            operation.wait_for(Some(root), instance.remote(root), false, Part::receives);
        }
        (AllToOne, Some(root), _) => {
            let cause = operation.latest(instance.remote(root), Part::sends);
            operation.wait_for(cause, root..root + 1, true, |_| true);
        }
        (Scan, ..) => {
            let mut cause = 0;
            for index in all {
                if parts[index].begin() > parts[cause].begin() {
                    cause = index;
                }
                operation.wait_for(Some(cause), index..index + 1, true, |_| true);
            }
        }
        (OneToAll | AllToOne, None, _) | (Neighbourhood, ..) => {}
    }
}

struct Operation<'a> {
    parts: &'a [Part],
    outcomes: &'a mut [Outcome],
}

impl Operation<'_> {
    /// The part that began last among those that count; in a tie, the first.
    fn latest(&self, among: Range<usize>, counts: impl Fn(&Part) -> bool) -> Option<usize> {
        among
            .filter(|&at| counts(&self.parts[at]))
            .min_by_key(|&at| Reverse(self.parts[at].begin()))
    }

    fn earliest_end(&self) -> Nanos {
        self.parts.iter().map(|part| part.end).min().unwrap_or(Nanos::MAX)
    }

    /// Whether there was a moment at which every rank was in the operation.
    fn overlaps(&self) -> bool {
        let earliest_end = self.earliest_end();
        self.parts.iter().all(|part| part.begin() < earliest_end)
    }

    fn all_meet(&mut self) {
        let all = 0..self.parts.len();
        let Some(cause) = self.latest(all.clone(), |_| true) else { return };
        if self.parts.iter().all(Part::is_blocking) {
            let cause = self.parts[cause].start;
            self.outcomes.fill(Outcome { cause, met: self.earliest_end(), scope: WITH_ALL });
        } else {
            self.wait_for(Some(cause), all, true, |_| true);
        }
    }

    /// Those of `among` that depend on the cause, and were there before it, wait for it.
    fn wait_for(
        &mut self,
        cause: Option<usize>,
        among: Range<usize>,
        cause_ends_with_them: bool,
        depends: impl Fn(&Part) -> bool,
    ) {
        let Some(cause) = cause.map(|cause| self.parts[cause].start) else { return };
        let parts = self.parts;
        let waiters = among.filter(|&at| depends(&parts[at]) && parts[at].completing < cause.enter);
        let limit = if cause_ends_with_them { cause.leave } else { Nanos::MAX };
        let met = waiters.clone().map(|at| parts[at].end).fold(limit, Nanos::min);
        waiters.for_each(|at| self.outcomes[at] = Outcome { cause, met, scope: WITH_CAUSE });
    }

    /// Where the dependencies are not known, each waits for the last that came before it left.
    fn wait_for_any(&mut self, gives: impl Fn(&Part) -> bool, takes: impl Fn(&Part) -> bool) {
        let mut givers: Vec<_> = self.parts.iter().rev().filter(|part| gives(part)).collect();
        givers.sort_by_key(|part| part.begin());
        for (part, outcome) in self.parts.iter().zip(&mut *self.outcomes) {
            let in_time = givers.partition_point(|giver| giver.begin() <= part.end);
            if let Some(giver) = givers[..in_time].last().filter(|_| takes(part)) {
                let met = part.end.min(giver.start.leave);
                *outcome = Outcome { cause: giver.start, met, scope: WITH_CAUSE };
            }
        }
    }
}
