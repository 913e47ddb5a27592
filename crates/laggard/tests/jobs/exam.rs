//! A few cases of the exam's open half. `benchmarks/exam` runs all, and measures the real gains.

use serde_json::Value;

use crate::harness::{Mpi, compile, repository};
use crate::report::{Report, number};

const FOLDER: &str = "workloads/exam/open";

fn labels(name: &str) -> Value {
    let text = std::fs::read_to_string(repository(FOLDER).join("cases.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_str(&text).unwrap();
    cases.into_iter().find(|case| case["name"] == name).unwrap()
}

fn report(case: &Value) -> Report {
    let mpi = Mpi::any();
    let source = repository(FOLDER).join(case["source"].as_str().unwrap());
    mpi.job_of(compile(&mpi.tool("mpicc"), source.to_str().unwrap(), &["-lm"])).report()
}

/// `saved_share` is the share of the run that the remedy saves, by the case's counts of operations.
fn check(name: &str, saved_share: f64) {
    let case = labels(name);
    let report = report(&case);
    let finding = report.finding("delay");
    assert_eq!(finding["ranks"], case["guilty_ranks"], "{finding}");
    assert_eq!(finding["function"], case["functions"][0], "{finding}");
    assert_eq!(finding["nature"], case["natures"][0], "{finding}");
    // A busy machine can give a steady delay a trend, but not take away a planted one.
    if case["when"] != "steady" {
        assert_eq!(finding["when"], case["when"], "{finding}");
    }
    let share = number(&finding["saving_seconds"]) / number(&report.0["efficiency"]["seconds"]);
    assert!((0.7..1.3).contains(&(share / saved_share)), "{share} of the run: {finding}");
}

#[test]
fn small_kernels_are_one_cause_in_their_caller() {
    check("many_kernels", 4.8 / 17.0);
}

#[test]
fn an_imbalance_that_grows_is_told_as_such() {
    check("drift", 2.75 / 10.25);
}

#[test]
fn serial_set_up_acts_once() {
    check("setup", 0.25);
}

#[test]
fn ranks_that_take_turns_would_gain_half_the_run() {
    check("turns", 0.5);
}

#[test]
fn a_master_is_blamed_for_working_before_it_answers_but_not_for_idling() {
    check("busy_master", 5.0 / 12.0);
    assert!(!report(&labels("healthy_single_worker")).has_finding("delay"));
}
