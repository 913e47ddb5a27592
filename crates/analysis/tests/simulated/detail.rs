//! Single waits, their chains, and what is merged when there is too much.

use laggard_analysis::detail::{Content, Detail, KeptWait, Measure, State, Timeline};
use laggard_analysis::{Options, Report, explore};
use laggard_model::{Nanos, Run, Selection};

use crate::job::{Job, MS, US, check};

fn detail_of(run: &Run, selection: &Selection) -> (Report, Detail) {
    let mut run = run.clone();
    let exploration = explore(&mut run, &Options { workers: 3 }, &|_, _| ());
    let detail = exploration.detail(selection).unwrap();
    (exploration.report, detail)
}

fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-7 + 1e-5 * expected, "{actual}, not {expected}");
}

/// What must hold for the detail of every run, given its report.
pub fn check_detail(run: &Run, report: &Report) {
    let (own, detail) = detail_of(run, &Selection::default());
    assert!(own == *report, "exploring changes the report");
    let Some(timeline) = &detail.timeline else { return };
    let total = |wanted: fn(&Measure) -> bool| {
        let rows = detail.profile.rows.iter().filter(|row| wanted(&row.1));
        rows.flat_map(|row| &row.3).map(|&seconds| f64::from(seconds)).sum::<f64>()
    };
    let waiting: f64 = report.waits.iter().map(|row| row.seconds).sum();
    assert_near(total(|measure| matches!(measure, Measure::Wait(_))), waiting);
    assert_near(total(|m| *m == Measure::DelayCost), waiting - report.unexplained_seconds);
    let split = detail.split.iter().map(|split| split[State::Waiting as usize]).sum();
    assert_near(split, report.efficiency.waiting_seconds);
    for wait in &timeline.waits {
        let root = &timeline.waits[wait.root as usize];
        assert!(root.start + root.length <= wait.start + wait.length && root.steps == 0);
        if let Some(earlier) = wait.earlier {
            assert_eq!(timeline.waits[earlier as usize].rank, wait.late.rank);
        }
    }
    if timeline.notes.is_empty() {
        assert_near(timeline.waits.iter().map(|wait| wait.length as f64 / 1e9).sum(), waiting);
        assert_near(time_in(timeline, State::Waiting) / 1e9, waiting);
    }
}

/// The nanoseconds that the lanes show in a state.
fn time_in(timeline: &Timeline, state: State) -> f64 {
    let letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let lanes = timeline.lanes.iter().map(|lane| match &lane.content {
        Content::Pieces { lengths, states, .. } => (lengths.iter().zip(states.bytes()))
            .filter(|piece| piece.1 == b'0' + state as u8)
            .map(|piece| *piece.0 as f64)
            .sum(),
        Content::Cells { shares, .. } => {
            let levels = shares[state as usize].chars().map(|c| letters.find(c).unwrap());
            levels.sum::<usize>() as f64 / 63.0 * timeline.cell.unwrap() as f64
        }
        _ => unreachable!(),
    });
    lanes.sum()
}

/// The function and the rank at the root of a wait's chain.
fn root_cause<'a>(detail: &'a Detail, wait: &KeptWait) -> (&'a str, u32) {
    let late = &detail.timeline.as_ref().unwrap().waits[wait.root as usize].late;
    (&detail.names[detail.places[late.place as usize].name as usize], late.rank)
}

fn longest_of(timeline: &Timeline, rank: u32) -> &KeptWait {
    timeline.waits.iter().filter(|wait| wait.rank == rank).max_by_key(|wait| wait.length).unwrap()
}

/// Each rank passes a message on to the next, after the work that it is given.
fn relay(work: &[(&str, Nanos)]) -> Run {
    let mut job = Job::new(work.len() + 1);
    for (rank, &(path, time)) in work.iter().enumerate() {
        job.work(rank, path, time);
        job.message(rank, rank + 1);
    }
    job.work(work.len(), "use", MS);
    job.finish()
}

#[test]
fn a_chain_passes_through_ranks_that_only_waited() {
    let run = relay(&[("slow/__memcpy", 50 * MS), ("pack", MS), ("pack", MS)]);
    let (_, detail) = detail_of(&run, &Selection::default());
    let timeline = detail.timeline.as_ref().unwrap();
    let wait = longest_of(timeline, 3);
    assert_eq!((root_cause(&detail, wait), wait.steps, wait.percent), (("slow", 0), 2, 96));
    assert_eq!(timeline.waits[wait.root as usize].late.largest, 50 * MS);
    let example = &timeline.waits[timeline.examples[0].unwrap() as usize];
    assert_eq!(root_cause(&detail, example), ("slow", 0));

    let stretches = &timeline.critical;
    assert_eq!(stretches.iter().map(|stretch| stretch.0).collect::<Vec<_>>(), [0, 1, 2, 3]);
    assert!(stretches.windows(2).all(|pair| pair[0].2 == pair[1].1));
    let length = (stretches[3].2 - stretches[0].1) as f64 / 1e9;
    assert_near(length, check(&run).critical_path.iter().map(|row| row.seconds).sum());
}

#[test]
fn a_chain_stops_at_the_largest_delay() {
    let run = relay(&[("early", 10 * MS), ("late", 30 * MS)]);
    let (_, detail) = detail_of(&run, &Selection::default());
    let wait = longest_of(detail.timeline.as_ref().unwrap(), 2);
    assert_eq!((root_cause(&detail, wait), wait.steps, wait.percent), (("late", 1), 0, 75));
    assert!(wait.earlier.is_some());
}

#[test]
fn a_part_keeps_a_root_cause_that_lies_outside_it() {
    let run = relay(&[("slow", 50 * MS), ("pack", MS), ("pack", MS)]);
    let mut selection = Selection::default();
    (selection.from, selection.ranks) = (Some(51 * MS), Some("3".parse().unwrap()));
    let (_, detail) = detail_of(&run, &selection);
    let timeline = detail.timeline.as_ref().unwrap();
    assert_eq!((timeline.lanes.len(), timeline.window[0]), (1, 51 * MS));
    assert_eq!(root_cause(&detail, longest_of(timeline, 3)), ("slow", 0));
    assert_eq!(longest_of(timeline, 1).lane, None);
}

#[test]
fn a_long_run_is_cut_into_cells_keeps_its_rare_wait_and_has_detail_in_a_window() {
    let mut job = Job::new(2);
    for step in 0..60_000 {
        job.work(0, "step", 30 * US);
        if step == 31_415 {
            job.work(0, "checkpoint", MS);
        }
        job.message(0, 1);
    }
    let run = job.finish();
    let (report, detail) = detail_of(&run, &Selection::default());
    let timeline = detail.timeline.as_ref().unwrap();
    assert!(timeline.cell.is_some() && timeline.waits.len() < 17_000 && timeline.notes.len() == 2);
    let shown = time_in(timeline, State::Waiting) / 1e9;
    assert!((shown / report.efficiency.waiting_seconds - 1.0).abs() < 0.01);
    assert_eq!(root_cause(&detail, longest_of(timeline, 1)), ("checkpoint", 0));

    let mut selection = Selection::default();
    (selection.from, selection.to) = (Some(100 * MS), Some(200 * MS));
    let timeline = detail_of(&run, &selection).1.timeline.unwrap();
    assert!(timeline.cell.is_none() && timeline.notes.is_empty());
    assert_eq!(State::ALL.map(|state| time_in(&timeline, state)).iter().sum::<f64>(), 2e8);
}

#[test]
fn among_many_ranks_and_paths_the_culprits_stay_apart() {
    let mut job = Job::new(3000);
    for rank in 0..3000 {
        job.work(rank, &format!("setup/f{rank}"), 10 * US);
    }
    job.work(1234, "slow", 20 * MS);
    job.barrier();
    let (_, detail) = detail_of(&job.finish(), &Selection::default());
    assert!(detail.groups.len() < 100 && detail.notes[0].contains("3000 ranks are merged"));
    assert_eq!(detail.groups.iter().map(|group| group.size).sum::<u32>(), 3000);
    let culprit = detail.groups.iter().position(|group| group.label == "rank 1234").unwrap();
    let rows = detail.profile.rows.iter().filter(|row| row.1 == Measure::DelayCost);
    let row = rows.max_by(|a, b| a.3[0].total_cmp(&b.3[0])).unwrap();
    assert_eq!(detail.names[detail.profile.paths[row.0 as usize].1 as usize], "slow");
    assert_eq!(row.2, [culprit as u32]);
    assert!(detail.profile.paths.len() < 2100 && detail.profile.note.is_some());
}
