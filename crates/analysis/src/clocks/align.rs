//! Estimates the offset and drift of clocks that nobody measured, from what passed between them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use bytemuck::{Pod, Zeroable};
use laggard_model::{CollectiveOp, Nanos, Process};
use rustc_hash::FxHashMap;

use super::fit::{Fit, Line, Sample, fit};
use super::{bonds, node, received, retime, sent};
use crate::matching::{Instance, Matching, Part};
use crate::partition::{Partition, Worker};
use crate::usage::{extent, lifetime_span};

/// The run is cut into about so many periods, and the fastest message of each is kept.
const PERIODS: Nanos = 32;

/// What is added to a clock's times.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Correction {
    clock: u64,
    line: Line,
}

/// The fastest message from one clock to another in one period.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Fastest {
    route: [u32; 2],
    period: Nanos,
    sample: Sample,
}

type Samples = FxHashMap<([u32; 2], Nanos), Sample>;

/// Aligns the clocks, and returns the largest correction.
pub(crate) fn align(worker: &Worker, processes: &mut [Process], matching: &Matching) -> Nanos {
    let workers = &worker.workers;
    let nodes = || processes.iter().map(|process| node(process.clock));
    let highest = workers.max(nodes().max().unwrap_or(0));
    if !workers.any(nodes().any(|node| node != highest)) {
        return 0;
    }
    let mut largest = 0;
    // Under drift the fastest message of a period is just its first or last, so look twice.
    for is_first in [true, false] {
        let samples = workers.gather_lists(samples(&worker.partition(processes), matching));
        let starts = processes.iter().filter_map(|process| {
            let init = lifetime_span(process, CollectiveOp::Init).map(|call| call.end);
            Some([node(process.clock).into(), init.or(Some(extent(process)?.start))?])
        });
        let starts = workers.gather_lists(starts.collect());
        let corrections = workers.all_gather_lists(&solve(samples, &starts, is_first));
        for process in &mut *processes {
            let clock = u64::from(node(process.clock));
            let Ok(at) = corrections.binary_search_by_key(&clock, |c| c.clock) else { continue };
            let (line, span) = (corrections[at].line, extent(process).unwrap_or_default());
            largest = largest.max(line.at(span.start).abs()).max(line.at(span.end).abs());
            retime(process, |time| time.saturating_add(line.at(time)));
        }
    }
    workers.max(largest)
}

fn keep(samples: &mut Samples, route: [u32; 2], period: Nanos, sample: Sample) {
    let fastest = samples.entry((route, period)).or_insert(sample);
    *fastest = sample.min(*fastest);
}

fn samples(partition: &Partition, matching: &Matching) -> Vec<Fastest> {
    let workers = partition.workers;
    let longest = partition.processes.iter().filter_map(extent).map(|span| span.length()).max();
    let period = (workers.max(longest.unwrap_or(0)) / PERIODS).max(1);
    let mut samples = Samples::default();
    let mut add =
        |route: [u32; 2], sent: Nanos, (enter, leave): (Nanos, Nanos), is_collective: bool| {
            if route[0] != route[1] {
                let (transit, blocked) = (leave.saturating_sub(sent), leave.saturating_sub(enter));
                let sample = Sample {
                    transit,
                    sent,
                    blocked,
                    blocked_together: if is_collective { blocked } else { 0 },
                };
                keep(&mut samples, route, sent / period, sample);
            }
        };
    let clock = |thread| node(partition.process(thread).clock);
    let pack = |end| [sent(partition, end), clock(end.thread).into()];
    matching.messages.forward(workers, pack, |end, [sent, from]| {
        if let Some(call) = received(partition, end) {
            add([from as u32, clock(end.thread)], sent, call, false);
        }
    });
    // Pairing every part with the first giver and the first taker links all clocks in linear time.
    let decide = |instance: &Instance, _: &mut [()]| {
        let mut link = |from: &Part, to: &Part| {
            add([from.clock, to.clock], from.begin(), (to.completing, to.end), true)
        };
        let mut firsts = vec![[None; 2]; bonds::joins(instance)];
        let parts = instance.parts;
        bonds::visit(instance, |index, bond| {
            for (role, join) in [bond.gives, bond.takes].into_iter().enumerate() {
                join.map(|join| *firsts[join][role].get_or_insert(index));
            }
        });
        bonds::visit(instance, |index, bond| {
            if let Some(giver) = bond.takes.and_then(|join| firsts[join][0]) {
                link(&parts[giver], &parts[index]);
            }
            if let Some(taker) = bond.gives.and_then(|join| firsts[join][1]) {
                link(&parts[index], &parts[taker]);
            }
        });
    };
    matching.collectives.visit(partition, (), decide, |_, ()| ());
    samples.into_iter().map(|((route, period), sample)| Fastest { route, period, sample }).collect()
}

/// The corrections that are not zero, by clock. `starts` has a clock and a start for each rank.
fn solve(all: Vec<Fastest>, starts: &[[Nanos; 2]], is_first: bool) -> Vec<Correction> {
    let mut samples = Samples::default();
    all.into_iter().for_each(|one| keep(&mut samples, one.route, one.period, one.sample));
    let mut routes = BTreeMap::<[u32; 2], Vec<Sample>>::new();
    for (([from, to], _), sample) in samples {
        routes.entry([to, from]).or_default();
        routes.entry([from, to]).or_default().push(sample);
    }
    routes.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.sent));
    // Without messages, clocks are taken to have left `MPI_Init` together.
    let mut first_starts = BTreeMap::new();
    for &[clock, start] in starts {
        first_starts.entry(clock as u32).or_insert(if is_first { start } else { 0 });
    }
    let start = |clock| first_starts.get(&clock).copied().unwrap_or(0);

    // Clocks join a tree one by one, each by the way that leaves the least doubt. The root is the
    // one that waits least, since the others' messages are tight in the direction away from it.
    let blocked = |clock: u32| {
        let inward =
            routes.range([clock, 0]..=[clock, u32::MAX]).flat_map(|(r, _)| &routes[&[r[1], clock]]);
        let (count, sum) = inward
            .fold((0, 0), |(n, sum): (Nanos, Nanos), s| (n + 1, sum.saturating_add(s.blocked)));
        sum / count.max(1)
    };
    let mut roots: Vec<_> = first_starts.keys().copied().collect();
    roots.sort_by_cached_key(|&clock| blocked(clock));
    let mut lines = BTreeMap::<u32, Line>::new();
    for &root in &roots {
        let mut offers = vec![(Line::level(start(roots[0]).saturating_sub(start(root))), false)];
        let mut frontier = BinaryHeap::from([Reverse((0 as Nanos, root, 0))]);
        while let Some(Reverse((own_doubt, clock, offer))) = frontier.pop() {
            if lines.contains_key(&clock) {
                continue;
            }
            let (line, waits_elsewhere) = offers[offer];
            lines.insert(clock, line);
            for (&[_, other], outward) in routes.range([clock, 0]..=[clock, u32::MAX]) {
                if !lines.contains_key(&other) {
                    let guess = start(other).saturating_sub(start(clock));
                    let Fit { ahead, doubt, waits } =
                        fit(outward, &routes[&[other, clock]], guess, waits_elsewhere);
                    frontier.push(Reverse((own_doubt.saturating_add(doubt), other, offers.len())));
                    offers.push((line.for_clock_ahead_by(ahead), waits));
                }
            }
        }
    }
    let needed = lines.into_iter().filter(|(_, line)| !line.is_zero());
    needed.map(|(clock, line)| Correction { clock: clock.into(), line }).collect()
}
