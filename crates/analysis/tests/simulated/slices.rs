//! A run that is analysed in slices gives what it gives in one piece.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use laggard_analysis::{Options, WaitKind};
use laggard_diagnose::{diagnose, diagnose_share};
use laggard_model::*;
use laggard_output::Report;
use laggard_output::detail::explore;
use laggard_predict::{Assumptions, LongRun, Replay, Scenario};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::job::{Job, MS, US, WORLD, dice, kinds, notices};
use crate::properties::simulate;

/// The timelines of a simulated run, with how far each has been read.
#[derive(Debug)]
struct Held(BTreeMap<Rank, Mutex<Vec<Reading>>>);

#[derive(Debug)]
struct Reading {
    timeline: Timeline,
    done: u32,
    open: Vec<Segment>,
}

impl Reading {
    fn next(&mut self, until: Nanos) -> Piece {
        let whole = &self.timeline;
        let count = whole.activities.len();
        let end = Segment(
            whole.times[..count].partition_point(|&enter| enter <= until).max(self.done as usize)
                as u32,
        );
        let segments: Vec<Segment> =
            self.open.iter().copied().chain((self.done..end.0).map(Segment)).collect();
        let mut open = Vec::new();
        // Whether an operation is in the piece. One that is completed later is left open.
        let mut is_due = |start: Segment, completion: &mut Segment| {
            let is_due = start < end && completion.0 >= self.done;
            if is_due && *completion >= end {
                *completion = Segment::NONE;
                open.push(start);
            }
            is_due
        };
        let mut timeline = Timeline {
            times: segments
                .iter()
                .map(|&own| whole.enter(own))
                .chain([whole.times[end.index()]])
                .collect(),
            activities: segments.iter().map(|own| whole.activities[own.index()]).collect(),
            sends: whole.sends.clone(),
            receives: whole.receives.clone(),
            collectives: whole.collectives.clone(),
            skipped: whole.skipped.clone(),
            ..Timeline::default()
        };
        timeline.sends.retain_mut(|own| is_due(own.start, &mut own.completion));
        timeline.receives.retain_mut(|own| is_due(own.start, &mut own.completion));
        timeline.collectives.retain_mut(|own| is_due(own.start, &mut own.completion));
        timeline.skipped.retain(|(segment, _)| (self.done..end.0).contains(&segment.0));
        open.sort();
        open.dedup();

        let place = |segment: Segment| {
            segments.binary_search(&segment).map_or(Segment::NONE, |at| Segment(at as u32))
        };
        timeline.for_each_segment(|segment| *segment = place(*segment));
        let piece = Piece {
            timeline,
            stand_ins: self.open.len() as u32,
            open: open.iter().copied().map(place).collect(),
        };
        self.open = open;
        self.done = end.0;
        piece
    }
}

impl PieceSource for Held {
    fn rewind(&self, rank: Rank) {
        for reading in self.0[&rank].lock().unwrap().iter_mut() {
            reading.done = 0;
            reading.open.clear();
        }
    }

    fn read(&self, rank: Rank, until: Nanos) -> RankPieces {
        let mut readings = self.0[&rank].lock().unwrap();
        let threads = readings.iter_mut().map(|reading| reading.next(until)).collect();
        let is_last = readings.iter().all(|own| own.done as usize == own.timeline.activities.len());
        RankPieces { threads, is_last }
    }

    fn failure(&self, _: Rank) -> Option<String> {
        None
    }
}

/// The run, to be read in slices of about so many calls on each rank. Its timelines serve as outlines.
pub fn in_slices(run: &Run, calls_per_rank: u64) -> Run {
    let size = SliceSize {
        calls: calls_per_rank * u64::from(run.world_size),
        calls_per_mark: (calls_per_rank / 8).max(1),
    };
    let readings = |process: &Process| {
        let start =
            |timeline: &Timeline| Reading { timeline: timeline.clone(), done: 0, open: Vec::new() };
        (process.rank, Mutex::new(process.threads.iter().map(start).collect()))
    };
    let marks = |process: &Process| {
        process.threads[0]
            .times
            .iter()
            .copied()
            .step_by(2 * size.calls_per_mark as usize)
            .skip(1)
            .collect()
    };
    let source = Arc::new(Held(run.processes.iter().map(readings).collect()));
    let unread = Unread { source, size, marks: run.processes.iter().map(marks).collect() };
    Run { unread: Some(unread), ..run.clone() }
}

fn report(mut run: Run, workers: usize) -> Report {
    diagnose(&mut run, &Options { workers }, &|_, _| ()).into()
}

type Table = BTreeMap<(Option<WaitKind>, String, u32), f64>;

/// The differences of two reports' rows, added up.
fn difference(reports: [&Report; 2], table: impl Fn(&Report) -> Table) -> f64 {
    let mut sums = table(reports[0]);
    table(reports[1])
        .into_iter()
        .for_each(|(key, seconds)| *sums.entry(key).or_default() -= seconds);
    sums.values().map(|seconds| seconds.abs()).sum()
}

fn waits(report: &Report) -> Table {
    report
        .waits
        .iter()
        .map(|row| ((Some(row.kind), row.path.join("/"), row.rank), row.seconds))
        .collect()
}

fn costs(report: &Report, long_term_weight: f64) -> Table {
    let rows = report.delays.iter().map(|row| {
        (
            (Some(row.kind), row.path.join("/"), row.rank),
            row.short_term_seconds + long_term_weight * row.long_term_seconds,
        )
    });
    rows.collect()
}

fn critical_path(report: &Report) -> Table {
    report
        .critical_path
        .iter()
        .map(|row| ((None, row.path.join("/"), row.rank), row.seconds))
        .collect()
}

/// Waits and the budget are the same, and costs and the critical path within 1%. Gives the sliced report.
#[track_caller]
fn assert_agrees(run: &Run, calls_per_rank: u64) -> Report {
    let whole = report(run.clone(), 1);
    let sliced = report(in_slices(run, calls_per_rank), 3);
    let both = [&whole, &sliced];
    assert_eq!(waits(&sliced), waits(&whole));
    assert_eq!(sliced.messages, whole.messages);
    assert_eq!(sliced.run, whole.run);
    assert_eq!(notices(&sliced), notices(&whole));
    assert_eq!(sliced.efficiency.waiting_seconds, whole.efficiency.waiting_seconds);
    assert_eq!(sliced.efficiency.total_seconds, whole.efficiency.total_seconds);
    assert_eq!(sliced.efficiency.parallel, whole.efficiency.parallel);

    let waiting: f64 = waits(&whole).values().sum();
    let charged = costs(&sliced, 1.0).values().sum::<f64>() + sliced.unexplained_seconds;
    assert!(
        (charged - waiting).abs() <= 1e-6 * waiting + 1e-7,
        "{charged} of {waiting} is charged"
    );
    let short_term = difference(both, |own| costs(own, 0.0));
    assert!(
        short_term <= 0.001 * waiting + 1e-7,
        "short-term costs differ by {short_term} of {waiting}"
    );
    let all = difference(both, |own| costs(own, 1.0));
    assert!(all <= 0.01 * waiting + 1e-7, "costs differ by {all} of {waiting}");
    let path = difference(both, critical_path);
    assert!(
        path <= 0.01 * whole.run.seconds,
        "the critical path differs by {path} of {}",
        whole.run.seconds
    );
    sliced
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 8,
        rng_seed: RngSeed::Fixed(21),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_jobs_agree(ranks in 2..9usize, seed: u64) {
        assert_agrees(&simulate(ranks, &random_steps(seed, 4000)), 512);
    }

    #[test]
    fn waits_are_exact_in_slices_of_a_few_calls(ranks in 2..9usize, seed: u64, calls in 1..12u64) {
        let run = simulate(ranks, &random_steps(seed, 60));
        prop_assert_eq!(waits(&report(in_slices(&run, calls), 2)), waits(&report(run, 1)));
    }
}

fn random_steps(seed: u64, count: usize) -> Vec<(u8, usize, usize, Nanos)> {
    let mut roll = dice(seed);
    (0..count).map(|_| (roll(18) as u8, roll(60), roll(60), roll(50) as Nanos)).collect()
}

#[test]
fn a_chain_through_the_whole_run_reaches_its_root() {
    // Rank 2 waits for rank 1, whose interval is all of the run and mostly waiting for rank 0.
    let mut job = Job::new(3);
    for step in 0..3000 {
        job.work(0, if step < 1000 { "early" } else { "late" }, 30 * US);
        job.message(0, 1);
        job.work(1, "relay", 10 * US);
    }
    job.work(1, "relay", 100 * US);
    job.message(1, 2);
    let report = assert_agrees(&job.finish(), 64);
    assert!(report.delays.iter().any(|row| row.rank == 0 && row.long_term_seconds > 0.01));
}

#[test]
fn ranks_that_meet_only_at_the_end_have_their_whole_profiles() {
    let mut job = Job::new(4);
    for step in 0..2000 {
        for rank in 0..4 {
            let is_slow = rank == 1 && step < 500 || rank == 2 && step > 1000;
            job.work(
                rank,
                if is_slow { "slow" } else { "usual" },
                if is_slow { 50 * US } else { 20 * US },
            );
            job.call(rank, "MPI_Comm_rank", 0);
        }
    }
    job.barrier();
    let report = assert_agrees(&job.finish(), 64);
    assert_eq!(report.findings[0].function.as_deref(), Some("slow"));
    assert_eq!(report.findings[0].ranks, [2]);
}

fn halo_with_a_slow_rank(ranks: usize, steps: usize) -> Run {
    let mut job = Job::new(ranks);
    let mut roll = dice(7);
    for step in 0..steps {
        for rank in 0..ranks {
            job.work(rank, "solve", 100 * US + roll(10) as Nanos * US);
        }
        job.work(ranks / 3, "refine", 40 * US);
        job.halo();
        if step % 100 == 99 {
            job.collective(CollectiveOp::AllToAll, WORLD, 0);
        }
    }
    job.finish()
}

#[test]
fn findings_and_their_savings_are_those_of_the_whole() {
    let run = halo_with_a_slow_rank(80, 600);
    let sliced = assert_agrees(&run, 512);
    let whole = report(run, 2);
    assert_eq!(kinds(&sliced), kinds(&whole));
    assert_eq!(sliced.findings[0].function, whole.findings[0].function);
    let [sliced, whole] = [&sliced, &whole].map(|own| own.findings[0].saving_seconds);
    assert!((sliced - whole).abs() < 0.1 * whole, "{sliced}, not {whole}");
}

#[test]
fn processes_that_share_the_ranks_give_the_same() {
    let run = halo_with_a_slow_rank(7, 300);
    let shared = crate::threads::among(3, |workers| {
        let mut share = run.clone();
        share.processes.retain(|process| process.rank.index() * 3 / 7 == workers.own());
        diagnose_share(&mut in_slices(&share, 64), &workers, &|_, _| ()).map(Report::from)
    });
    let shared = shared.unwrap();
    let alone = report(in_slices(&run, 64), 1);
    assert_eq!(waits(&shared), waits(&alone));
    assert!(difference([&shared, &alone], |own| costs(own, 1.0)) < 1e-7);
    assert_eq!(shared.findings, alone.findings);
}

#[test]
fn clocks_that_are_far_apart_and_drift_stay_aligned() {
    let true_run = halo_with_a_slow_rank(6, 2000);
    let mut run = true_run.clone();
    for process in &mut run.processes {
        let clock = process.rank.0 / 2;
        process.clock = Clock { id: clock, unaligned: true };
        let skew = |time: Nanos| Nanos::from(clock) * (5000 * MS + time / 20_000);
        process.threads[0].times.iter_mut().for_each(|time| *time += skew(*time));
    }
    let [sliced, truth] = [report(in_slices(&run, 512), 2), report(true_run, 1)];
    assert_eq!(notices(&sliced), ["clock_corrected"]);
    assert_eq!(sliced.findings[0].function.as_deref(), Some("refine"));
    let error = difference([&sliced, &truth], waits);
    assert!(
        error < 0.1 * truth.efficiency.waiting_seconds,
        "{error} of {}",
        truth.efficiency.waiting_seconds
    );
}

#[test]
fn a_missing_rank_is_told_of_as_in_one_piece() {
    let mut run = halo_with_a_slow_rank(5, 300);
    run.processes.remove(3);
    run.complete = false;
    let [whole, sliced] = [report(run.clone(), 1), report(in_slices(&run, 64), 2)];
    assert_eq!(sliced.notices, whole.notices);
    assert_eq!(waits(&sliced), waits(&whole));
}

#[test]
fn the_page_has_cells_and_the_longest_waits() {
    let mut run = in_slices(&halo_with_a_slow_rank(4, 500), 64);
    let exploration = explore(&mut run, &Options { workers: 2 }, &|_, _| ());
    let timeline = exploration.detail(&Selection::default()).unwrap().timeline.unwrap();
    assert!(timeline.cell.is_some() && timeline.lanes.len() == 4);
    assert!(timeline.waits.iter().any(|wait| wait.start > timeline.window[1] * 9 / 10));
    assert!(timeline.examples[0].is_some());
}

/// Two ranks whose steps end in an allreduce. Rank 1 is a little late throughout, and rank 0 very late in the
/// last tenth. Only the steps that are `detailed` have calls, and the totals have all.
fn with_a_late_cause(is_detailed: impl Fn(usize) -> bool) -> Run {
    const STEPS: usize = 20_000;
    let mut job = Job::new(2);
    let mut roll = dice(3);
    let region = job.run.tree.region(Label::OnlyTotals.name(), RegionKind::Unrecorded);
    let hole = job.run.tree.child(None, region);
    let mut skipped = 0;
    let mut only_counted = [BTreeMap::<PathId, Nanos>::new(), BTreeMap::new()];
    for step in 0..STEPS {
        let first = [0, 1].map(|rank| job.timeline(rank).activities.len());
        (0..2).for_each(|rank| _ = job.work(rank, "solve", 100 * US));
        job.work(1, "steady", (10 + roll(20) as Nanos) * US);
        job.work(
            0,
            "late",
            if step >= STEPS * 97 / 100 { (300 + roll(40) as Nanos) * US } else { 0 },
        );
        job.collective(CollectiveOp::AllToAll, WORLD, 0);
        if is_detailed(step) {
            continue;
        }
        skipped += 1;
        for rank in 0..2 {
            let now = job.now[rank];
            let timeline = job.timeline(rank);
            let start = timeline.times[first[rank]];
            let mut end = now;
            for (activity, enter) in timeline
                .activities
                .drain(first[rank]..)
                .zip(timeline.times.drain(first[rank]..))
                .rev()
            {
                *only_counted[rank].entry(activity.path().unwrap()).or_default() += end - enter;
                end = enter;
            }
            timeline.collectives.pop();
            if timeline.activities.last() != Some(&hole.into()) {
                timeline.begin(start, hole);
            }
            if step + 1 == STEPS || is_detailed(step + 1) {
                timeline.skipped.push((
                    Segment(timeline.activities.len() as u32 - 1),
                    Skipped::Collectives(WORLD, skipped),
                ));
            }
        }
        if is_detailed(step + 1) {
            skipped = 0;
        }
    }
    let mut run = job.finish();
    for (process, counted) in run.processes.iter_mut().zip(only_counted) {
        let mut calls = BTreeMap::new();
        process.threads[0].add_up_calls(
            &run.tree,
            0..process.threads[0].activities.len() as u32,
            &mut calls,
        );
        for (&path, &time) in
            counted.iter().filter(|(path, _)| run.tree.kind(**path) == RegionKind::Mpi)
        {
            calls.get_mut(&run.tree.region_of(path)).unwrap().time += time;
        }
        process.calls = calls.into_values().collect();
        process.undetailed = counted.into_iter().collect();
    }
    run
}

#[test]
fn windows_of_detail_stand_for_the_run() {
    let whole = report(with_a_late_cause(|_| true), 1);
    // The late cause starts just before a window, between two, and just after one.
    for shift in [120, 0, 140] {
        let run = with_a_late_cause(|step| step < 2000 || (step + shift) % 210 < 12);
        check_scaled(&report(in_slices(&run, 512), 2), &whole);
    }
}

fn check_scaled(scaled: &Report, whole: &Report) {
    assert_eq!(notices(scaled), ["scaled_from_windows"]);
    let [all, due] = [scaled, whole].map(|own| own.efficiency.waiting_seconds);
    assert!((all - due).abs() < 0.02 * due, "{all} s of waiting, not {due}");
    assert_eq!(scaled.efficiency.parallel, whole.efficiency.parallel);
    assert!(scaled.efficiency.unrecorded_seconds < 1e-3);

    for function in ["steady", "late"] {
        let [row, due] = [scaled, whole]
            .map(|own| own.delays.iter().find(|row| *row.path[1] == *function).unwrap());
        let error = (row.short_term_seconds - due.short_term_seconds).abs();
        assert!(
            error < 0.1 * due.short_term_seconds && error < row.uncertainty_seconds.unwrap(),
            "{row:?}, not {due:?}"
        );
        let [found, due] = [scaled, whole].map(|own| {
            own.findings.iter().find(|own| own.function.as_deref() == Some(function)).unwrap()
        });
        assert_eq!(found.ranks, due.ranks);
    }
}

#[test]
fn predictions_are_those_of_the_whole() {
    let mut run = halo_with_a_slow_rank(6, 1500);
    let mut outline = in_slices(&run, 512);
    let options = Options { workers: 2 };
    let whole = Replay::new(&mut run, &options, &Assumptions::default()).unwrap();
    let unread = outline.unread.take().unwrap();
    let long = LongRun::new(outline, unread, &options, &|_, _| ());
    let sample = long.sample(&Assumptions::default()).unwrap();

    let mut scenarios = [(); 3].map(|()| Scenario::default());
    scenarios[0].added_latency = 50e-6;
    scenarios[1].balanced = vec!["refine".into()];
    scenarios[2].speedups = vec![("solve".into(), 3.0)];
    for scenario in scenarios {
        let (sliced, ideal) = long.predict(&sample, &scenario, true, &|_, _| ()).unwrap();
        let due = whole.predict(&scenario).unwrap().predicted_seconds;
        assert!((sliced.predicted_seconds - due).abs() < 0.01 * due, "{sliced:?}, not {due}");
        assert!((ideal.unwrap().seconds - whole.ideal_network().seconds).abs() < 0.01 * due);
    }
}
