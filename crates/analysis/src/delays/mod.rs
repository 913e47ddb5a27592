//! Traces every wait back to the delays that caused it.

mod compare;
mod critical_path;
mod graph;
mod intervals;
mod ledger;
mod spread;

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use rustc_hash::FxHashMap;

use self::compare::Comparison;
use self::critical_path::Finish;
use self::graph::{Graph, Node, scale};
pub(crate) use self::ledger::{Cost, Symptom, Waiting};
use self::ledger::{Ledger, quantise};
use crate::WaitKind;
use crate::exchange::{Exchange, concatenate};
use crate::matching::carry;
use crate::partition::Partition;
use crate::profile::Interval;
use crate::usage::PathTime;
use crate::waits::{Meeting, Waits};

/// A wait, as the worker of the call that caused it knows it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Cause {
    time: Nanos,
    completion: Nanos,
    thread: u32,
    segment: u32,
    /// The rank that waited.
    waiter: u32,
    /// The wait's number in the whole run.
    wait: u32,
    wait_path: u32,
    kind: u32,
}

impl Cause {
    fn kind(&self) -> WaitKind {
        WaitKind::from_code(self.kind)
    }
}

/// The k-th of `waits[b]` on worker `a` is the k-th of `causes[a]` on worker `b`.
struct Routes {
    waits: Vec<Vec<u32>>,
    causes: Vec<Vec<u32>>,
}

/// One partition's results. Times are nanoseconds.
pub(crate) struct Delays {
    pub waiting: Vec<Waiting>,
    pub costs: Vec<Cost>,
    pub symptoms: Vec<Symptom>,
    pub unexplained: f64,
    pub critical_path: Vec<PathTime>,
}

/// What the backward pass says of each of this partition's causes.
struct Consequences {
    /// For each kind of waiting in the run, how much of it follows from the wait.
    later: Vec<(WaitKind, Vec<f64>)>,
    /// The share of the wait that propagates: to any wait, and to point-to-point waits.
    propagating: [Vec<f64>; 2],
    is_critical: Vec<u8>,
    /// Waiting that could not be followed through a cycle.
    lost: f64,
}

/// `step` is called after each of three steps.
pub(crate) fn trace<E: Exchange>(
    partition: &Partition<E>,
    waits: &Waits,
    meetings: Vec<Meeting>,
    step: &mut impl FnMut(),
) -> Delays {
    let first_wait = partition.exchange.offset(waits.all.len()) as u32;
    let (causes, routes) = tell_causes(partition, waits, first_wait);
    let (before_waits, before_causes) = intervals::find(partition, waits, &meetings, &causes);
    drop(meetings);
    let (causes, routes) = (&causes[..], &routes);
    let mut comparison =
        Comparison { partition, waits, routes, causes, before_waits, before_causes, kept: None };
    let mut explanations = comparison.totals();
    let intervals = &comparison.before_causes;
    let earlier = EarlierWaiting::new(waits);
    for (explanation, interval) in explanations.iter_mut().zip(intervals) {
        *explanation = explanation.saturating_add(earlier.within(interval)[0]);
    }
    step();

    let finish = critical_path::finish(partition, waits);
    let Consequences { later, propagating, is_critical, lost } =
        follow(partition, waits, (causes, intervals, &explanations), finish);
    step();

    let mut ledger = Ledger::new(&later);
    comparison.for_each(|at, delay| {
        let rank = partition.rank(causes[at].thread).0;
        ledger.charge(at, &causes[at], rank, explanations[at], delay);
    });
    let (costs, symptoms, unexplained) = ledger.close();
    let all = causes.iter().copied().zip(intervals.iter().copied()).zip(is_critical);
    let critical = all.filter(|cause| cause.1 != 0).map(|cause| cause.0);
    let critical_path = critical_path::profile(partition, waits, finish, critical);

    let waiting = add_up_waiting(partition, waits, routes, |at| {
        let (time, scale) = (causes[at].time, scale(causes[at].time, explanations[at]));
        let indirect = earlier.within(&intervals[at]).map(|earlier| scale * earlier as f64);
        [indirect, [0, 1].map(|which| propagating[which][at] * time as f64)]
    });
    step();
    Delays { waiting, costs, symptoms, unexplained: unexplained + lost, critical_path }
}

/// Tells the worker of each wait's cause about it. Returns the waits that this partition caused.
fn tell_causes<E: Exchange>(
    partition: &Partition<E>,
    waits: &Waits,
    first_wait: u32,
) -> (Vec<Cause>, Routes) {
    let exchange = &partition.exchange;
    let mut routes = Routes { waits: exchange.lists(), causes: Vec::new() };
    for (wait, at) in waits.all.iter().zip(0..) {
        routes.waits[partition.owner(wait.cause_rank)].push(at);
    }
    let describe = |&at: &u32| {
        let wait = &waits.all[at as usize];
        Cause {
            time: wait.time,
            completion: wait.cause_completion,
            thread: wait.cause_thread,
            segment: wait.cause_segment,
            waiter: partition.rank(wait.thread).0,
            wait: first_wait + at,
            wait_path: partition.path(wait.thread, wait.segment).0,
            kind: wait.kind as u32,
        }
    };
    let outgoing = routes.waits.iter().map(|list| list.iter().map(describe).collect()).collect();
    let incoming: Vec<Vec<Cause>> = exchange.all_to_all(outgoing);
    let mut numbers = 0..;
    routes.causes = incoming.iter().map(|l| numbers.by_ref().take(l.len()).collect()).collect();
    (concatenate(incoming), routes)
}

/// Running sums of a partition's waiting: of all kinds, and of the point-to-point kinds.
struct EarlierWaiting(Vec<[Nanos; 2]>);

impl EarlierWaiting {
    fn new(waits: &Waits) -> Self {
        // Sums over many ranks may wrap, but a difference within one thread is still right.
        let mut sums = Vec::with_capacity(waits.all.len() + 1);
        let mut sum: [Nanos; 2] = [0; 2];
        sums.push(sum);
        for wait in &waits.all {
            let point_to_point = if wait.kind.is_point_to_point() { wait.time } else { 0 };
            sum = [sum[0].wrapping_add(wait.time), sum[1].wrapping_add(point_to_point)];
            sums.push(sum);
        }
        EarlierWaiting(sums)
    }

    #[inline]
    fn within(&self, interval: &Interval) -> [Nanos; 2] {
        let [before, after] =
            [interval.first_wait, interval.end_wait].map(|at| self.0[at as usize]);
        [0, 1].map(|which| after[which].wrapping_sub(before[which]))
    }
}

/// Runs the backward pass on the first worker, and brings its results back.
fn follow<E: Exchange>(
    partition: &Partition<E>,
    waits: &Waits,
    (causes, intervals, explanations): (&[Cause], &[Interval], &[Nanos]),
    finish: Option<Finish>,
) -> Consequences {
    let exchange = &partition.exchange;
    let sizes = exchange.all_gather(&[[partition.threads().end, waits.all.len() as u32]]);
    let firsts =
        |worker: usize| [0, 1].map(|at| sizes[..worker].iter().map(|s| s[at]).sum::<u32>());
    let [first_thread, first_wait] = firsts(exchange.worker());
    let node = |((cause, interval), &explanation): ((&Cause, &Interval), &Nanos)| Node {
        time: cause.time,
        explanation,
        wait: cause.wait,
        kind: cause.kind,
        cause_thread: first_thread + cause.thread,
        first_wait: first_wait + interval.first_wait,
        end_wait: first_wait + interval.end_wait,
    };
    let nodes = exchange.gather(causes.iter().zip(intervals).zip(explanations).map(node).collect());
    let by_thread = partition.threads().map(|thread| waits.of(thread).len() as u32).collect();
    let graph = Graph::new(nodes, &exchange.gather(by_thread));

    let counts = exchange.all_gather(&[causes.len()]);
    let own_kinds = waits.all.iter().fold(0u32, |kinds, wait| kinds | 1 << wait.kind as u32);
    let kinds = exchange.all_gather(&[own_kinds]).into_iter().fold(0, |all, kinds| all | kinds);
    let (mut later, mut lost) = (Vec::new(), 0.0);
    for kind in WaitKind::ALL.into_iter().filter(|&kind| kinds & 1 << kind as u32 != 0) {
        let (waiting, cut_off) = graph.later_waiting(kind);
        later.push((kind, exchange.scatter(waiting, &counts)));
        lost += quantise(cut_off);
    }
    let propagating = [|_| true, WaitKind::is_point_to_point]
        .map(|which| exchange.scatter(graph.propagating(which), &counts));
    let is_critical = finish.filter(|_| exchange.worker() == 0).map_or_else(Vec::new, |finish| {
        let [first_thread, first_wait] = firsts(finish.worker);
        graph.critical(first_thread + finish.thread, first_wait + finish.end_wait)
    });
    let is_critical = exchange.scatter(is_critical, &counts);
    Consequences { later, propagating, is_critical, lost }
}

/// Adds up this partition's waits. `classify` gives the indirect and propagating time of a cause's.
fn add_up_waiting<E: Exchange>(
    partition: &Partition<E>,
    waits: &Waits,
    routes: &Routes,
    classify: impl Fn(usize) -> [[f64; 2]; 2],
) -> Vec<Waiting> {
    let mut rows = FxHashMap::default();
    let pack = |cause: u32| classify(cause as usize);
    carry(
        &partition.exchange,
        &routes.causes,
        &routes.waits,
        pack,
        |at, [indirect, propagating]| {
            let wait = &waits.all[at as usize];
            let (rank, kind) = (partition.rank(wait.thread).0, wait.kind as u32);
            let path = partition.path(wait.thread, wait.segment).0;
            let empty = || Waiting { rank, path, kind, ..Waiting::zeroed() };
            let row = rows.entry((rank, path, kind)).or_insert_with(empty);
            let add =
                |sums: [f64; 2], more: [f64; 2]| [0, 1].map(|at| sums[at] + quantise(more[at]));
            row.time += wait.time as f64;
            row.wrong_order += if wait.wrong_order { wait.time as f64 } else { 0.0 };
            row.indirect = add(row.indirect, indirect);
            row.propagating = add(row.propagating, propagating);
        },
    );
    rows.into_values().collect()
}
