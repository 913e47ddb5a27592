//! Brings the ranks' clocks into agreement with their messages.

mod align;
mod bonds;
mod fit;
mod forward;
mod points;
mod repair;

use laggard_model::{Clock, Ending, Message, Nanos, Process, Segment};
use laggard_workers::Workers;

pub(crate) use self::align::align;
pub(crate) use self::repair::repair;
use crate::matching::{End, Instance};
use crate::partition::Partition;
use crate::{Notice, seconds};

/// Stands for all clocks whose offsets are known.
const ALIGNED: u32 = u32::MAX;

/// Ranks with the same node have no offset between them that may be estimated.
pub(crate) fn node(clock: Clock) -> u32 {
    if clock.unaligned { clock.id.min(ALIGNED - 1) } else { ALIGNED }
}

/// Operations that end before what they depend on begins.
#[derive(Default)]
pub(crate) struct Violations {
    pub count: u64,
    worst: Nanos,
    /// Room for the latest begin at each join of a collective.
    latest: Vec<Nanos>,
}

impl Violations {
    #[inline]
    pub fn check(&mut self, begin: Nanos, end: Nanos) {
        if begin > end {
            self.count += 1;
            self.worst = begin.saturating_sub(end).max(self.worst);
        }
    }

    pub fn check_collective(&mut self, instance: &Instance) {
        self.latest.clear();
        self.latest.resize(bonds::joins(instance), Nanos::MIN);
        bonds::visit(instance, |index, bond| {
            if let Some(join) = bond.gives {
                self.latest[join] = self.latest[join].max(instance.parts[index].begin());
            }
        });
        bonds::visit(instance, |index, bond| {
            if let Some(join) = bond.takes {
                self.check(self.latest[join], instance.parts[index].end);
            }
        });
    }

    pub fn add(&mut self, others: &Violations) {
        self.count += others.count;
        self.worst = self.worst.max(others.worst);
    }

    /// Those of all workers.
    pub fn of_all(&self, workers: &Workers) -> Self {
        Violations {
            count: workers.sum(self.count),
            worst: workers.max(self.worst),
            latest: vec![],
        }
    }
}

/// Says what was done to the clocks, given the largest estimated offset and what was repaired.
pub(crate) fn notice(offset: Nanos, violations: &Violations) -> Option<Notice> {
    (offset > 0 || violations.count > 0).then(|| Notice::ClockCorrected {
        offset_seconds: (offset > 0).then(|| seconds(offset as f64)),
        violations: violations.count,
        worst_violation_seconds: seconds(violations.worst as f64),
    })
}

/// When a send went out.
#[inline]
fn sent(partition: &Partition, end: End) -> Nanos {
    let timeline = partition.timeline(end.thread);
    let send = &timeline.sends[end.index as usize];
    timeline.enter(send.start) + Nanos::from(send.inset)
}

/// When the call that completed a receive was entered, and when the message had arrived.
#[inline]
fn received(partition: &Partition, end: End) -> Option<(Nanos, Nanos)> {
    let timeline = partition.timeline(end.thread);
    let Message { completion: call, inset, .. } = timeline.receives[end.index as usize];
    (call != Segment::NONE)
        .then(|| (timeline.enter(call), timeline.leave(call) - Nanos::from(inset)))
}

/// Maps every time of a rank. All threads get the same map, since they share a clock.
fn retime(process: &mut Process, mut map: impl FnMut(Nanos) -> Nanos) {
    for timeline in &mut process.threads {
        let times = &mut timeline.times;
        for collective in &mut timeline.collectives {
            let enter = times[collective.start.index()];
            collective.begin_after = (map(enter + collective.begin_after) - map(enter)).max(0);
            if collective.completion != Segment::NONE {
                let leave = times[collective.completion.index() + 1];
                collective.end_before = (map(leave) - map(leave - collective.end_before)).max(0);
            }
        }
        let mut latest = Nanos::MIN;
        for time in times {
            latest = latest.max(map(*time));
            *time = latest;
        }
    }
    if let Ending::Stopped { time, .. } = &mut process.ending {
        *time = map(*time);
    }
}
