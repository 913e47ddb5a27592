//! The pattern of a delay, when it acts, and the price of its remedy against the job that has it.

use laggard_analysis::{Options, Summary, summarise};
use laggard_diagnose::{Pattern, When};
use laggard_model::{Label, Nanos, PathId, RegionKind, Run};
use laggard_predict::{Remedy, Savings, Work};

use crate::job::{Job, MS, US, WORLD, check, dice, kinds};
use crate::prediction::{assert_near, repeated};

/// A run with a delay in the function `slow`.
struct Case {
    run: Run,
    summary: Summary,
    work: Work,
}

fn summary_of(run: &mut Run, workers: usize) -> Summary {
    summarise(run, &Options { workers }, None, &|_, _| (), &mut |_| ()).unwrap()
}

impl Case {
    fn new(mut run: Run, late_ranks: &[u32]) -> Case {
        let summary = summary_of(&mut run, 3);
        let paths = (0..run.tree.path_count() as u32).map(PathId);
        let paths = paths.map(|path| run.tree.name(path) == "slow").collect();
        let work =
            Work { paths, late_ranks: late_ranks.to_vec(), peers: (0..run.world_size).collect() };
        Case { run, summary, work }
    }

    fn savings(&self) -> Savings<'_> {
        Savings::new(&self.run, &self.summary)
    }

    fn when(&self) -> When {
        When::of(&self.summary, &self.savings(), &self.work)
    }

    fn pattern(&self) -> Pattern {
        Pattern::of(&self.run, &self.summary, &self.savings(), &self.work)
    }

    #[track_caller]
    fn assert_price(&self, remedy: Remedy, mut fixed: Run, tolerance: f64) {
        let gain =
            self.summary.usage.window.length() - summary_of(&mut fixed, 1).usage.window.length();
        assert_near(self.savings().of(&self.work, remedy).seconds, gain as f64 / 1e9, tolerance);
    }
}

/// Four ranks in step. `slow` gives that function's time for a step and a rank.
fn in_step(steps: usize, slow: impl Fn(usize, usize) -> Nanos) -> Run {
    let mut roll = dice(5);
    repeated(4, steps, |job, step| {
        for rank in 0..4 {
            job.work(rank, "solve", MS + roll(50) as Nanos * US);
            job.work(rank, "slow", slow(step, rank));
        }
        job.barrier();
    })
}

/// Only rank 1 runs the function.
fn on_one_rank(steps: usize, slow: impl Fn(usize) -> Nanos) -> Case {
    Case::new(in_step(steps, |step, rank| if rank == 1 { slow(step) } else { 0 }), &[1])
}

#[test]
fn the_history_has_all_costs_for_any_number_of_workers() {
    let mut run = repeated(20, 30, |job, step| {
        (0..20).for_each(|rank| _ = job.work(rank, "slow", ((rank * step) % 7) as Nanos * MS));
        job.halo();
    });
    let ranks: Vec<u32> = (0..20).collect();
    let delays = summary_of(&mut run, 1).delays;
    let course = delays.history.of(&ranks, |_| true);
    assert_near(
        course.iter().sum(),
        delays.costs.iter().map(|row| row.short_term + row.long_term).sum(),
        1e-6,
    );
    assert_eq!(summary_of(&mut run, 7).delays.history.of(&ranks, |_| true), course);
}

#[test]
fn when_a_delay_acts_is_told_in_short_runs_and_in_long_ones() {
    for steps in [60, 600, 30_000] {
        let when = |slow: &dyn Fn(usize) -> Nanos| on_one_rank(steps, slow).when();
        let ramp = |step: usize| step as Nanos * MS / steps as Nanos;
        assert_eq!(when(&|_| MS), When::Steady, "{steps}");
        assert_eq!(when(&ramp), When::Growing, "{steps}");
        assert_eq!(when(&|step| 10 * ramp(step)), When::Growing, "{steps}");
        assert_eq!(when(&|step| ramp(step.saturating_sub(steps / 2))), When::Growing, "{steps}");
        assert_eq!(when(&|step| ramp(steps - step)), When::Shrinking, "{steps}");
        assert_eq!(when(&|step| Nanos::from(step * 3 / steps == 1) * MS), When::Phase, "{steps}");
        for at in [0, steps / 2, steps - 1] {
            let once = |step| Nanos::from(step == at) * steps as Nanos * MS;
            assert_eq!(when(&once), When::Once, "{steps}");
        }
        for period in [5, steps / 10, steps / 3] {
            let burst = |step| Nanos::from(step % period == period - 1) * period as Nanos * MS / 2;
            assert_eq!(when(&burst), When::Periodic, "{steps}, {period}");
        }
    }
    assert_eq!(on_one_rank(4, |_| MS).when(), When::Steady);
    assert_eq!(on_one_rank(1, |_| 10 * MS).when(), When::Steady);
}

#[test]
fn growth_that_starts_late_is_growth_and_scatter_is_not() {
    let late = on_one_rank(100, |step| step.saturating_sub(70) as Nanos * MS);
    assert_eq!(late.when(), When::Growing);
    let is_steady = |&seed: &u64| {
        let mut roll = dice(seed);
        let times: Vec<Nanos> = (0..40).map(|_| roll(12) as Nanos * MS).collect();
        on_one_rank(40, |step| times[step]).when() == When::Steady
    };
    assert!((0..50).filter(is_steady).count() >= 47);
}

#[test]
fn a_pipeline_that_fills_is_a_matter_of_order() {
    let run = repeated(4, 20, |job, _| {
        for rank in (0..4).cycle().take(6 * 4) {
            job.work(rank, "slow", MS);
            if rank < 3 {
                job.message(rank, rank + 1);
            }
        }
        job.barrier();
    });
    assert_eq!(Case::new(run, &[0, 1, 2, 3]).pattern(), Pattern::TakingTurns);
}

#[test]
fn a_set_up_in_many_pieces_acts_once() {
    let run = repeated(2, 200, |job, step| {
        if step < 50 {
            job.work(0, "slow", 2 * MS);
        } else {
            (0..2).for_each(|rank| _ = job.work(rank, "solve", MS));
        }
        job.barrier();
    });
    assert_eq!(Case::new(run, &[0]).when(), When::Once);
}

#[test]
fn each_remedy_for_uneven_work_is_priced_in_short_runs_and_in_long_ones() {
    for steps in [50, 20_000] {
        let with = |late, others| in_step(steps, |_, rank| if rank == 2 { late } else { others });
        let case = Case::new(with(5 * MS, MS), &[2]);
        assert_eq!(case.pattern(), Pattern::SameRanks);
        case.assert_price(Remedy::Balance, with(2 * MS, 2 * MS), 0.03);
        case.assert_price(Remedy::BalanceStatically, with(2 * MS, 2 * MS), 0.03);
        case.assert_price(Remedy::MatchPeers, with(MS, MS), 0.03);
        case.assert_price(Remedy::Remove, with(0, MS), 0.03);
        case.assert_price(Remedy::SpeedUp(2.0), with(2_500 * US, MS), 0.03);
    }
}

#[test]
fn rare_serial_work_in_a_long_run_is_priced_from_the_totals() {
    let with = |own, others| {
        let time = move |rank| if rank == 1 { own } else { others };
        in_step(20_000, |step, rank| Nanos::from(step % 5_000 == 99) * time(rank))
    };
    let case = Case::new(with(4_000 * MS, 0), &[1]);
    assert_eq!(case.pattern(), Pattern::Serial);
    case.assert_price(Remedy::Balance, with(1_000 * MS, 1_000 * MS), 0.03);
    case.assert_price(Remedy::Remove, with(0, 0), 0.03);
    case.assert_price(Remedy::SpeedUp(4.0), with(1_000 * MS, 0), 0.03);
}

#[test]
fn a_moving_delay_gains_by_decoupling_and_not_by_a_static_balance() {
    for quiet in [0, MS] {
        let slow = |step: usize, rank| if step % 4 == rank { quiet + 4 * MS } else { quiet };
        let case = Case::new(in_step(100, slow), &[0, 1, 2, 3]);
        assert_eq!((case.pattern(), case.when()), (Pattern::Moving, When::Steady));
        case.assert_price(Remedy::Decouple, in_step(100, |_, _| quiet + MS), 0.03);
        assert!(case.savings().of(&case.work, Remedy::BalanceStatically).is_negligible);
    }
}

#[test]
fn ranks_that_take_turns_gain_what_working_at_once_does() {
    let between_barriers = |job: &mut Job, rank| {
        job.work(rank, "slow", MS);
        job.barrier();
    };
    let with_a_token = |job: &mut Job, rank| {
        job.work(rank, "slow", MS);
        if rank < 3 { job.message(rank, rank + 1) } else { job.barrier() }
    };
    for turn in [between_barriers, with_a_token] {
        let run = repeated(4, 50, |job, _| {
            (0..4).for_each(|rank| _ = job.work(rank, "solve", MS));
            (0..4).for_each(|rank| turn(job, rank));
        });
        let case = Case::new(run, &[0, 1, 2, 3]);
        assert_eq!(case.pattern(), Pattern::TakingTurns);
        case.assert_price(case.pattern().remedy(), in_step(50, |_, _| MS), 0.05);
    }
}

/// Rank 0 gives each task to the worker that asks first, and has its own work for each: `before` it
/// answers, and `after`.
pub fn farm(workers: usize, name: &str, tasks: &[Nanos], [before, after]: [Nanos; 2]) -> Run {
    let mut job = Job::new(workers + 1);
    job.run.processes[0].wildcards = Some(vec![(WORLD, None)]);
    for &task in tasks {
        let worker = (1..=workers).min_by_key(|&worker| job.now[worker]).unwrap();
        job.message(worker, 0);
        let own_name = if name == "slow" { "file" } else { "slow" };
        job.work(0, own_name, before);
        job.message(0, worker);
        job.work(0, own_name, after);
        job.work(worker, name, task);
    }
    job.finish()
}

pub fn tasks(count: usize) -> Vec<Nanos> {
    let mut roll = dice(9);
    (0..count).map(|_| 8 * MS + roll(4_000) as Nanos * US).collect()
}

#[test]
fn a_master_that_works_before_it_answers_gains_by_answering_first() {
    for workers in [1, 3] {
        let with = |own| farm(workers, "task", &tasks(200), own);
        let case = Case::new(with([2 * MS, 0]), &[0]);
        assert_eq!(case.pattern(), Pattern::SlowMaster { rank: 0 });
        case.assert_price(Remedy::SendFirst, with([0, 2 * MS]), 0.2);
    }
    let answers_first = Case::new(farm(3, "task", &tasks(200), [0, 2 * MS]), &[0]);
    assert!(answers_first.savings().of(&answers_first.work, Remedy::SendFirst).is_negligible);
    let saturated = farm(8, "task", &tasks(200), [2 * MS, 0]);
    assert_eq!(Case::new(saturated, &[0]).pattern(), Pattern::Serial);
}

#[test]
fn a_master_that_runs_a_task_before_it_hands_one_out_is_to_blame_alone() {
    let with = |before: Nanos| {
        let mut run = repeated(2, 50, |job, _| {
            job.work(0, "slow", before);
            job.message(0, 1);
            job.work(0, "slow", 8 * MS - before);
            job.work(1, "slow", 8 * MS);
            job.message(1, 0);
        });
        run.processes[0].wildcards = Some(vec![(WORLD, None)]);
        run
    };
    let case = Case::new(with(8 * MS), &[0, 1]);
    assert_eq!(case.pattern(), Pattern::SlowMaster { rank: 0 });
    case.assert_price(case.pattern().remedy(), with(0), 0.03);
}

#[test]
fn a_farm_is_healthy_unless_its_last_task_is_long() {
    for workers in [1, 3] {
        let ranks: Vec<u32> = (1..=workers as u32).collect();
        let case = Case::new(farm(workers, "slow", &tasks(200), [0, 0]), &ranks);
        assert_eq!(case.pattern(), Pattern::AwaitedByIdleMaster);
    }
    // The longer one sets the length of the run wherever it is.
    for long in [300 * MS, 900 * MS] {
        let with = |tasks: [&[Nanos]; 2]| farm(3, "slow", &tasks.concat(), [0, 0]);
        let mut case = Case::new(with([&tasks(100), &[long]]), &[1, 2, 3]);
        assert!(matches!(case.pattern(), Pattern::LastLongTask { .. }));
        case.work.peers = vec![1, 2, 3];
        case.assert_price(Remedy::LongestTaskFirst, with([&[long], &tasks(100)]), 0.05);
    }
}

#[test]
fn waiting_that_the_probe_causes_is_no_delay_to_remedy() {
    for (late_in, is_told) in [("slow", true), (Label::Probe.name(), false)] {
        let mut job = Job::new(2);
        // The probe's time has no caller.
        let region = job.run.tree.region(late_in, RegionKind::Library);
        let late = job.run.tree.child(None, region);
        for _ in 0..200 {
            (0..2).for_each(|rank| _ = job.work(rank, "solve", 5 * MS));
            job.spend(0, late.into(), MS);
            job.barrier();
        }
        assert_eq!(kinds(&check(&job.finish())).contains(&"delay"), is_told, "{late_in}");
    }
}
