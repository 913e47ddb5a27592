//! Brings the ranks' clocks into agreement with their messages.

mod align;
mod bonds;
mod fit;
mod repair;

use laggard_model::{Clock, Ending, Nanos, Notice, Process, Segment};

use crate::describe_seconds;
use crate::exchange::Exchange;
use crate::matching::{End, Instance, Matching};
use crate::partition::Partition;
use crate::words::{count, seconds};

/// Stands for all clocks whose offsets are known.
const ALIGNED: u32 = u32::MAX;

/// Ranks with the same node have no offset between them that may be estimated.
pub(crate) fn node(clock: Clock) -> u32 {
    if clock.unaligned { clock.id.min(ALIGNED - 1) } else { ALIGNED }
}

/// Estimates unknown offsets, then repairs what still contradicts causality. Times that do not are
/// left untouched.
pub(crate) fn synchronise<E: Exchange>(
    partition: &mut Partition<E>,
    matching: &Matching,
) -> Option<Notice> {
    let mut sentences = Vec::new();
    let offset = align::align(partition, matching);
    if offset > 0 {
        sentences.push(format!(
            "The ranks' clocks were up to {} apart; the offsets were estimated from messages.",
            describe_seconds(seconds(offset as f64))
        ));
    }
    let (violations, worst) = violations(partition, matching);
    if violations > 0 {
        repair::repair(partition, matching);
        sentences.push(format!(
            "{} seemed to end before the other side began, by up to {}, so times were shifted.",
            count(violations, "operation"),
            describe_seconds(seconds(worst as f64))
        ));
    }
    let caveat = "Waits as short as the clocks' error are uncertain.";
    (!sentences.is_empty())
        .then(|| Notice::new("clock_corrected", format!("{} {caveat}", sentences.join(" "))))
}

/// How many operations end before what they depend on begins, and by how much at most.
fn violations<E: Exchange>(partition: &Partition<E>, matching: &Matching) -> (u64, Nanos) {
    let (mut violations, mut worst) = (0, 0);
    let mut check = |begin: Nanos, end: Nanos| {
        violations += u64::from(begin > end);
        worst = begin.saturating_sub(end).max(worst);
    };
    let exchange = &partition.exchange;
    matching.messages.forward(
        exchange,
        |end| sent(partition, end),
        |end, sent| {
            if let Some((_, received)) = received(partition, end) {
                check(sent, received);
            }
        },
    );
    let mut latest = Vec::new();
    let decide = |instance: &Instance, _: &mut [()]| {
        latest.clear();
        latest.resize(bonds::joins(instance), Nanos::MIN);
        bonds::visit(instance, |index, bond| {
            if let Some(join) = bond.gives {
                latest[join] = latest[join].max(instance.parts[index].begin());
            }
        });
        bonds::visit(instance, |index, bond| {
            if let Some(join) = bond.takes {
                check(latest[join], instance.parts[index].end);
            }
        });
    };
    matching.collectives.visit(partition, (), decide, |_, ()| ());
    (exchange.sum(violations), exchange.max(worst))
}

/// When a send started.
#[inline]
fn sent<E: Exchange>(partition: &Partition<E>, end: End) -> Nanos {
    let timeline = partition.timeline(end.thread);
    timeline.enter(timeline.sends[end.index as usize].start)
}

/// When the call that completed a receive was entered and left.
#[inline]
fn received<E: Exchange>(partition: &Partition<E>, end: End) -> Option<(Nanos, Nanos)> {
    let timeline = partition.timeline(end.thread);
    let call = timeline.receives[end.index as usize].completion;
    (call != Segment::NONE).then(|| (timeline.enter(call), timeline.leave(call)))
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
