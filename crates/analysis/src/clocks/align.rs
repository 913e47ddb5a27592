//! Aligns the clocks whose offsets nobody measured.
//!
//! The workers collect the fastest messages between clocks. The first worker joins the clocks in a
//! tree, with an [estimate](fit::estimate) for each branch, and all apply its corrections.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Nanos, Process};
use rustc_hash::FxHashMap;

use super::fit::{self, Offset, Transit};
use super::{happens_before, times};
use crate::matching::{CollectiveInstance, Matching, Participant};
use crate::partition::{Partition, Worker, clock_domain};
use crate::span::{Span, extent, lifetime_span};

/// The run is cut into about this many periods, and the fastest message of each is kept. That is
/// enough to show a drift, and little to gather.
const PERIODS: Nanos = 32;

/// One direction between two [clock domains](clock_domain).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
struct DomainPair {
    from: u32,
    to: u32,
}

impl DomainPair {
    fn reversed(self) -> DomainPair {
        DomainPair { from: self.to, to: self.from }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PeriodTransit {
    route: DomainPair,
    period: Nanos,
    transit: Transit,
}

/// When a rank left `MPI_Init`, on its own clock.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct RankStart {
    time: Nanos,
    clock: u32,
}

/// What is added to a clock's times.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
struct Correction {
    offset: Offset,
    clock: u32,
}

/// Aligns the clocks, and with them one of the `moments` for each rank, if there are any. Returns the
/// largest correction. All workers must call this together.
pub(crate) fn align(
    worker: &Worker,
    processes: &mut [Process],
    matching: &Matching,
    moments: &mut [Nanos],
) -> Nanos {
    let workers = &worker.workers;
    let mut clocks = processes.iter().map(clock_domain);
    let highest = workers.max(clocks.clone().max().unwrap_or(0));
    if !workers.any(clocks.any(|clock| clock != highest)) {
        return 0;
    }
    let mut largest = 0;
    // Under drift, the message of a period that seems fastest is just its first or its last. So a
    // second pass looks again, with most of the drift gone.
    // A later slice starts from the earlier ones' result, and leaves their time as it is.
    let since = worker.definitions.slice.map_or(Nanos::MIN, |slice| slice.counted.start);
    for is_first_pass in [true, false].into_iter().skip(usize::from(since > Nanos::MIN)) {
        let transits =
            workers.gather_lists(fastest_transits(&worker.partition(processes), matching, since));
        let starts = workers.gather_lists(processes.iter().filter_map(rank_start).collect());
        let graph = ClockGraph::new(transits, &starts, is_first_pass);
        let corrections = workers.all_gather_lists(&graph.corrections());
        for (index, process) in processes.iter_mut().enumerate() {
            let clock = clock_domain(process);
            let Ok(at) = corrections.binary_search_by_key(&clock, |one| one.clock) else {
                continue;
            };
            let offset = corrections[at].offset;
            let span = extent(process).unwrap_or_default();
            let correction = |time: Nanos| offset.at(time.max(since));
            largest = largest.max(correction(span.start).abs()).max(correction(span.end).abs());
            times::retime(process, |time| time.saturating_add(correction(time)));
            moments.get_mut(index).into_iter().for_each(|moment| *moment += correction(*moment));
        }
    }
    workers.max(largest)
}

fn rank_start(process: &Process) -> Option<RankStart> {
    let first_event = extent(process)?.start;
    let time = lifetime_span(process, CollectiveOp::Init).map_or(first_event, |init| init.end);
    Some(RankStart { time, clock: clock_domain(process) })
}

/// The fastest message on each route in each period.
#[derive(Default)]
struct Fastest(FxHashMap<(DomainPair, Nanos), Transit>);

impl Fastest {
    fn offer(&mut self, route: DomainPair, period: Nanos, transit: Transit) {
        let fastest = self.0.entry((route, period)).or_insert(transit);
        *fastest = transit.min(*fastest);
    }
}

/// Those of the messages that end on this worker, and of the collectives that it handles.
fn fastest_transits(
    partition: &Partition,
    matching: &Matching,
    since: Nanos,
) -> Vec<PeriodTransit> {
    let workers = partition.workers;
    let longest =
        partition.processes.iter().filter_map(extent).map(|own| own.overlap(since, own.end)).max();
    let period_length = (workers.max(longest.unwrap_or(0)) / PERIODS).max(1);
    let mut fastest = Fastest::default();
    let mut offer = |route: DomainPair, sent: Nanos, receiving: Span, is_collective: bool| {
        if route.from != route.to {
            let blocked = receiving.end.saturating_sub(receiving.start);
            let blocked_in_collective = if is_collective { blocked } else { 0 };
            let time = receiving.end.saturating_sub(sent);
            let transit = Transit { time, sent, blocked, blocked_in_collective };
            fastest.offer(route, sent / period_length, transit);
        }
    };

    let clock_of = |thread| clock_domain(partition.process(thread));
    matching.messages.forward(
        workers,
        |send| [times::sent(partition, send), clock_of(send.thread).into()],
        |receive, [sent, from]| {
            if let Some(receiving) = times::receiving(partition, receive) {
                let route = DomainPair { from: from as u32, to: clock_of(receive.thread) };
                offer(route, sent, receiving, false);
            }
        },
    );
    matching.collectives.for_each(partition, |instance| {
        for_each_spanning_pair(instance, |source, target| {
            let route = DomainPair { from: source.clock, to: target.clock };
            offer(route, source.begin(), Span { start: target.completing, end: target.end }, true);
        });
    });
    let entries = fastest.0.into_iter();
    entries.map(|((route, period), transit)| PeriodTransit { route, period, transit }).collect()
}

/// Hands over sources and targets of a collective, as if they were messages. Pairing each participant
/// with the first source and the first target of its edge connects all clocks in linear time.
fn for_each_spanning_pair(
    instance: &CollectiveInstance,
    mut take: impl FnMut(&Participant, &Participant),
) {
    #[derive(Clone, Copy, Default)]
    struct First {
        source: Option<usize>,
        target: Option<usize>,
    }

    let mut firsts = vec![First::default(); happens_before::edge_count(instance)];
    happens_before::for_each_role(instance, |index, role| {
        if let Some(edge) = role.source_of {
            firsts[edge].source.get_or_insert(index);
        }
        if let Some(edge) = role.target_of {
            firsts[edge].target.get_or_insert(index);
        }
    });
    let participants = instance.participants;
    happens_before::for_each_role(instance, |index, role| {
        if let Some(source) = role.target_of.and_then(|edge| firsts[edge].source) {
            take(&participants[source], &participants[index]);
        }
        if let Some(target) = role.source_of.and_then(|edge| firsts[edge].target) {
            take(&participants[index], &participants[target]);
        }
    });
}

/// The clocks, and the messages between them. It is empty but on the first worker.
struct ClockGraph {
    /// In the order of sending. A route that is here has its reverse here too, perhaps empty.
    routes: BTreeMap<DomainPair, Vec<Transit>>,
    /// For each clock, a time that is taken to be the same moment on all, for lack of messages.
    starts: BTreeMap<u32, Nanos>,
}

/// One way to correct a clock, by an estimate against a clock that is in the tree already.
#[derive(Clone, Copy)]
struct Candidate {
    correction: Offset,
    waits_steadily: bool,
}

impl ClockGraph {
    fn new(transits: Vec<PeriodTransit>, rank_starts: &[RankStart], is_first_pass: bool) -> Self {
        let mut fastest = Fastest::default();
        for PeriodTransit { route, period, transit } in transits {
            fastest.offer(route, period, transit);
        }
        let mut routes = BTreeMap::<DomainPair, Vec<Transit>>::new();
        for ((route, _), transit) in fastest.0 {
            routes.entry(route.reversed()).or_default();
            routes.entry(route).or_default().push(transit);
        }
        for transits in routes.values_mut() {
            transits.sort_by_key(|transit| transit.sent);
        }
        // At first, the guess is that all left `MPI_Init` together. Then it is that the first pass was
        // right.
        let mut starts = BTreeMap::new();
        for &RankStart { time, clock } in rank_starts {
            starts.entry(clock).or_insert(if is_first_pass { time } else { 0 });
        }
        ClockGraph { routes, starts }
    }

    fn routes_from(&self, from: u32) -> impl Iterator<Item = DomainPair> {
        self.routes
            .range(DomainPair { from, to: 0 }..=DomainPair { from, to: u32::MAX })
            .map(|entry| *entry.0)
    }

    /// How far `other` seems to be ahead of `clock` without any message.
    fn guess(&self, clock: u32, other: u32) -> Nanos {
        let start = |clock| self.starts.get(&clock).copied().unwrap_or(0);
        start(other).saturating_sub(start(clock))
    }

    /// The mean time that a clock's ranks spent in receiving.
    fn mean_blocked(&self, clock: u32) -> Nanos {
        let mut count = 0;
        let mut sum: Nanos = 0;
        for transit in self.routes_from(clock).flat_map(|route| &self.routes[&route.reversed()]) {
            count += 1;
            sum = sum.saturating_add(transit.blocked);
        }
        sum / count.max(1)
    }

    /// The corrections that are not zero, in the order of the clocks.
    fn corrections(&self) -> Vec<Correction> {
        // The best root is the clock that waits least: the others wait for its messages, which makes
        // their bounds tight. Further roots are needed only for clocks that no message reaches.
        let mut roots: Vec<_> = self.starts.keys().copied().collect();
        roots.sort_by_cached_key(|&clock| self.mean_blocked(clock));
        let mut corrections = BTreeMap::new();
        for &root in &roots {
            self.grow_tree(root, Offset::constant(self.guess(root, roots[0])), &mut corrections);
        }
        let needed = corrections.into_iter().filter(|(_, offset)| !offset.is_zero());
        needed.map(|(clock, offset)| Correction { offset, clock }).collect()
    }

    /// Dijkstra's algorithm: each clock joins by the path from `root` with the least sum of
    /// uncertainties.
    fn grow_tree(&self, root: u32, correction: Offset, corrections: &mut BTreeMap<u32, Offset>) {
        let mut candidates = vec![Candidate { correction, waits_steadily: false }];
        let mut frontier =
            BinaryHeap::<Reverse<(Nanos, u32, usize)>>::from([Reverse((0, root, 0))]);
        while let Some(Reverse((uncertainty, clock, candidate))) = frontier.pop() {
            if corrections.contains_key(&clock) {
                continue;
            }
            let Candidate { correction, waits_steadily } = candidates[candidate];
            corrections.insert(clock, correction);
            for route in
                self.routes_from(clock).filter(|route| !corrections.contains_key(&route.to))
            {
                let outward = &self.routes[&route];
                let inward = &self.routes[&route.reversed()];
                let guess = self.guess(clock, route.to);
                let estimate = fit::estimate(outward, inward, guess, waits_steadily);
                let uncertainty = uncertainty.saturating_add(estimate.uncertainty);
                frontier.push(Reverse((uncertainty, route.to, candidates.len())));
                candidates.push(Candidate {
                    correction: correction.for_clock_ahead_by(estimate.ahead),
                    waits_steadily: estimate.waits_steadily,
                });
            }
        }
    }
}
