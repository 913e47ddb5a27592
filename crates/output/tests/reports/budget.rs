//! Every second is accounted for, and the findings agree with that.

use laggard_analysis::budget::BudgetItem;
use laggard_model::{Phase, Run};
use laggard_output::Report;

use crate::findings::steps;
use crate::job::{Job, MS, US, check, kinds};

fn on_all_ranks(path: &str, milliseconds: i64) -> Report {
    steps(Job::new(4), |job, _| (0..4).for_each(|rank| _ = job.work(rank, path, milliseconds * MS)))
}

/// One second of balanced work on two ranks, after so many milliseconds in `tabulate` and before so
/// many in `free_mesh`.
fn with_phases(startup: i64, shutdown: i64) -> Run {
    let mut job = Job::new(2);
    let tabulate = job.path("tabulate");
    let free_mesh = job.path("free_mesh");
    (0..2).for_each(|rank| _ = job.work(rank, "solve", 1000 * MS));
    let mut run = job.finish();
    for process in &mut run.processes {
        process.startup = Some(Phase { paths: vec![(tabulate, startup * MS)] });
        process.shutdown = Some(Phase { paths: vec![(free_mesh, shutdown * MS)] });
    }
    run
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value - expected).abs() <= 0.01 * expected, "{value} is not {expected}");
}

#[test]
fn a_balanced_run_leads_with_its_hot_spots() {
    let report = on_all_ranks("step/lookup/exp", 30);
    assert_eq!(kinds(&report), ["balanced"]);
    assert!(report.findings[0].headline().contains("74% in lookup"), "{:?}", report.findings);
    let step = report.hot_spots.iter().find(|spot| spot.function == "step").unwrap();
    assert_eq!(step.own_seconds, 0.0);
    assert_near(step.seconds, report.budget.seconds(BudgetItem::Computing));
}

#[test]
fn time_that_all_ranks_spend_alike_is_named_as_what_it_is() {
    let cases = [
        ("poll/usleep/[sleeping]", "sleeping", BudgetItem::Sleeping, "sleep"),
        ("poll/[sleeping]/MPI_Test", "sleeping", BudgetItem::Sleeping, "sleep"),
        ("poll/fprintf", "file_io", BudgetItem::Formatting, "binary"),
        ("poll/fsync/[blocked]", "file_io", BudgetItem::Io, "sync"),
    ];
    for (path, kind, item, advice) in cases {
        let report = on_all_ranks(path, 30);
        let finding = &report.findings[0];
        assert_eq!((kinds(&report), finding.function.as_deref()), (vec![kind], Some("poll")));
        assert!(finding.advice.contains(advice), "{}", finding.advice);
        assert_near(finding.seconds, report.budget.seconds(item));
        assert_near(finding.saving_seconds, 3.0);
    }
}

#[test]
fn start_up_and_shutdown_are_in_the_budget_and_have_findings() {
    let report = check(&with_phases(500, 1500));
    assert_near(report.run.wall_seconds, 3.0);
    assert_near(report.budget.total_seconds, 6.0);
    assert_near(report.budget.seconds(BudgetItem::Startup), 1.0);
    assert_eq!(report.budget.incomplete, []);
    assert_eq!(kinds(&report), ["shutdown", "startup"]);
    assert_eq!(report.findings[1].function.as_deref(), Some("tabulate"));
    assert_near(report.findings[0].saving_seconds, 1.5);

    assert_eq!(kinds(&check(&with_phases(50, 50))), ["balanced"]);
}

#[test]
fn a_span_of_microseconds_gets_figures_and_no_advice() {
    let mut job = Job::new(2);
    job.work(0, "greet", 27 * US);
    job.barrier();
    let report = check(&job.finish());
    assert_eq!((kinds(&report), &report.findings[0].advice[..]), (vec!["too_short"], ""));
    assert!(report.budget.seconds(BudgetItem::WaitingForRanks) > 0.0);
}
