//! Single waits, their chains, and what is merged when there is too much.

use laggard_model::{Nanos, Run, Selection};
use laggard_output::detail::{Detail, KeptWait, Measure, State, Timeline};

use crate::detail_check::{assert_near, detail_of, time_in};
use crate::job::{Job, MS, US, check};

/// The function, the rank and the percentage of each of a wait's causes.
fn causes<'a>(detail: &'a Detail, wait: &KeptWait) -> Vec<(&'a str, u32, u8)> {
    let name = |place: u32| &*detail.names[detail.places[place as usize].name as usize];
    let causes = wait.chain.iter().flat_map(|chain| &chain.causes);
    causes.map(|cause| (name(cause.place), cause.rank, cause.percent)).collect()
}

fn root_cause<'a>(detail: &'a Detail, wait: &KeptWait) -> (&'a str, u32) {
    let (function, rank, _) = causes(detail, wait)[0];
    (function, rank)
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
    assert_eq!(causes(&detail, wait), [("slow", 0, 96)]);
    let chain = wait.chain.as_ref().unwrap();
    assert_eq!((chain.steps, chain.excess), (2, 50 * MS));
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
    assert_eq!(causes(&detail, wait), [("late", 1, 75), ("early", 0, 25)]);
    assert!(wait.chain.as_ref().unwrap().links.is_empty());
}

#[test]
fn many_short_waits_for_one_cause_outweigh_the_longest_wait() {
    let mut job = Job::new(4);
    job.work(0, "once", 20 * MS);
    job.message(0, 2);
    job.work(1, "often", 20 * MS);
    for _ in 0..3000 {
        job.work(1, "often", 20 * US);
        job.message(1, 2);
    }
    job.message(2, 3);
    let (_, detail) = detail_of(&job.finish(), &Selection::default());
    let wait = longest_of(detail.timeline.as_ref().unwrap(), 3);
    let [("often", 1, 70..=76), ("once", 0, 23..=26)] = causes(&detail, wait)[..] else {
        panic!("{:?}", causes(&detail, wait));
    };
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
