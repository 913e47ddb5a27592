//! Traces every wait back to the delays that caused it.
//!
//! A wait's short-term cost is settled as soon as the two profiles have been compared. Only a wait
//! that comes before the cause of another has long-term costs too, and goes through `backward`.

mod backward;
mod classes;
mod compare;
mod critical_path;
mod graph;
mod intervals;
mod ledger;
mod spread;
mod witness;

use bytemuck::{Pod, Zeroable};
use laggard_model::{Nanos, column};
use laggard_workers::alongside;

use self::backward::{Link, Numbers};
pub use self::classes::Waiting;
use self::classes::{Tally, add_up_waiting};
use self::compare::{Comparison, Delay, Kept};
use self::ledger::Ledger;
pub use self::ledger::{Cost, Symptom};
use self::spread::Spread;
use self::witness::Witness;
pub use self::witness::{End, Origin, Testimony, Traced};
use crate::WaitKind;
use crate::partition::Partition;
use crate::profile::Interval;
use crate::usage::PathTime;
use crate::waits::{Meeting, SendTimes, Waits};

/// A wait, as the worker of the call that caused it knows it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Cause {
    time: Nanos,
    completion: Nanos,
    thread: u32,
    segment: u32,
    /// The rank that waited.
    waiter: u32,
    wait_path: u32,
    kind: u32,
}

impl Cause {
    #[inline]
    fn kind(&self) -> WaitKind {
        WaitKind::from_code(self.kind)
    }
}

/// One partition's results. Times are nanoseconds, and rows with the same key add up.
pub struct Delays {
    /// Where waiting was suffered.
    pub waiting: Vec<Waiting>,
    /// Where it was caused.
    pub costs: Vec<Cost>,
    /// Which cause was suffered where.
    pub symptoms: Vec<Symptom>,
    /// Waiting that no delay accounts for.
    pub unexplained: f64,
    /// The activities that set the length of the run.
    pub critical_path: Vec<PathTime>,
    /// Empty unless it was asked for.
    pub testimony: Testimony,
}

/// A wait's hold on the waits before its cause, which are in this partition.
struct Claim {
    /// The share of each that answers for it.
    scale: f64,
    first_wait: u32,
    end_wait: u32,
    kind: WaitKind,
}

/// Each wait's sum, or maximum, of the claims that count. `place` numbers the waits.
fn settle<F: Fn(f64, f64) -> f64>(
    claims: &[Claim],
    counts: impl Fn(WaitKind) -> bool,
    place: impl Fn(u32) -> usize,
    mut shares: Spread<F>,
) -> Vec<f64> {
    for claim in claims.iter().filter(|claim| counts(claim.kind)) {
        shares.apply(place(claim.first_wait)..place(claim.end_wait), claim.scale);
    }
    shares.into_values()
}

/// `step` is called after each of two steps.
pub(crate) fn trace(
    partition: &Partition,
    waits: &Waits,
    meetings: Vec<Meeting>,
    sent: SendTimes,
    step: &mut impl FnMut(),
) -> Delays {
    let (causes, firsts) = tell_causes(partition, waits);
    let (before_waits, before_causes) = intervals::find(partition, waits, meetings, &causes);
    let mut witness = Witness::new(partition, waits, (&causes, &firsts));
    let finish = critical_path::finish(partition, waits);
    let numbers = Numbers::new(partition, waits, (&causes, &before_causes), finish);
    let (causes, before_causes, numbers) = (&causes[..], &before_causes[..], &numbers);
    let comparison =
        Comparison { partition, waits, numbers, causes, firsts, before_waits, before_causes };

    let (mut ledger, earlier) = (Ledger::new(partition, waits), EarlierWaiting::new(waits));
    let (mut indirect, mut kept) = (Tally::default(), Kept::new(causes.len()));
    let (mut claims, mut links) = (Vec::new(), Vec::new());
    comparison.for_each(|Delay { cause: at, number, entries }| {
        let (cause, interval) = (&causes[at], &before_causes[at]);
        let Interval { first_wait, end_wait, .. } = *interval;
        let earlier = earlier.within(interval);
        if let Some(witness) = &mut witness {
            witness.note((at, cause), interval, earlier, entries);
        }
        let whole = entries.iter().fold(earlier, |sum, entry| sum.saturating_add(entry.time));
        let scale = ledger.charge_short_term(partition.rank(cause.thread).0, cause, whole, entries);
        if first_wait < end_wait {
            column::push(&mut claims, Claim { scale, first_wait, end_wait, kind: cause.kind() });
            indirect.add_indirect(cause, scale * earlier as f64);
        }
        if let Some(number) = number {
            column::push(&mut links, Link { whole, cause: at as u32, number });
            kept.push(entries);
        }
    });
    // Claims come in an order that depends on the workers, and their sum must not.
    claims.sort_by(|a, b| {
        (a.first_wait, a.end_wait)
            .cmp(&(b.first_wait, b.end_wait))
            .then(a.scale.total_cmp(&b.scale))
    });
    let comparison = partition.workers.any(kept.is_full()).then_some(comparison);
    drop(earlier);
    step();

    let long_term = || {
        let graph = backward::graph(partition, waits, numbers, (causes, before_causes), &links);
        let (later, lost) =
            backward::later_waiting(partition, &graph, numbers, &claims, &ledger.kinds);
        let mut next = links.iter().enumerate();
        let mut charge = |entries: &[_]| {
            let (at, link) = next.next().expect("delays come in the order of the links");
            let rank = partition.rank(causes[link.cause as usize].thread).0;
            ledger.charge_long_term(rank, later.iter().map(|kind| kind[at]), link.whole, entries);
        };
        match comparison {
            Some(again) => {
                again.for_each(|delay| delay.number.into_iter().for_each(|_| charge(delay.entries)))
            }
            None => kept.delays().for_each(charge),
        }
        let is_critical = backward::critical(partition, &graph, numbers, finish);
        let critical = links.iter().zip(is_critical).filter(|link| link.1 != 0);
        let legs = critical.map(|(link, _)| {
            (causes[link.cause as usize].thread, before_causes[link.cause as usize])
        });
        (critical_path::profile(partition, waits, finish, legs), lost)
    };
    let ((critical_path, lost), mut waiting) = alongside(long_term, || {
        add_up_waiting(partition, waits, &claims, &sent.wrong_order(partition, waits))
    });
    waiting.extend(indirect.into_rows());
    let (costs, symptoms, unexplained) = ledger.close();
    let testimony = witness.map(|witness| witness.testify(waits, finish)).unwrap_or_default();
    step();
    Delays { waiting, costs, symptoms, unexplained: unexplained + lost, critical_path, testimony }
}

/// Tells the worker of each wait's cause about it. Returns the waits that this partition caused,
/// worker by worker in the order of their waits, and where each worker's begin.
fn tell_causes(partition: &Partition, waits: &Waits) -> (Vec<Cause>, Vec<usize>) {
    let mut outgoing = partition.workers.empty_lists();
    for wait in &waits.all {
        let cause = Cause {
            time: wait.time,
            completion: wait.cause_completion,
            thread: wait.cause_thread,
            segment: wait.cause_segment,
            waiter: partition.rank(wait.thread).0,
            wait_path: partition.path(wait.thread, wait.segment).0,
            kind: wait.kind as u32,
        };
        column::push(&mut outgoing[partition.owner(wait.cause_rank)], cause);
    }
    let (causes, counts) = partition.workers.all_to_all_joined(outgoing);
    let firsts = counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)));
    (causes, firsts.collect())
}

/// Running sums of a partition's waiting. Over many ranks they may wrap, but a difference within
/// one thread is still right.
struct EarlierWaiting(Vec<Nanos>);

impl EarlierWaiting {
    fn new(waits: &Waits) -> Self {
        let mut sums = column::with_capacity(waits.all.len() + 1);
        let mut sum: Nanos = 0;
        sums.push(sum);
        sums.extend(waits.all.iter().map(|wait| {
            sum = sum.wrapping_add(wait.time);
            sum
        }));
        EarlierWaiting(sums)
    }

    #[inline]
    fn within(&self, interval: &Interval) -> Nanos {
        self.0[interval.end_wait as usize].wrapping_sub(self.0[interval.first_wait as usize])
    }
}
