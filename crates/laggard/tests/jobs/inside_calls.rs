//! What hides inside MPI calls, on the cases of `workloads/exam/calls`. `benchmarks/exam` runs them all,
//! and measures the real gains.

use serde_json::Value;

use crate::harness::{Mpi, Outcome, compile, on_each_mpi, repository, shell};
use crate::report::number;
use crate::resources::says;

const FOLDER: &str = "workloads/exam/calls";

fn labels(name: &str) -> Value {
    let text = std::fs::read_to_string(repository(FOLDER).join("cases.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_str(&text).unwrap();
    cases.into_iter().find(|case| case["name"] == name).unwrap()
}

fn record(mpi: &Mpi, name: &str, variant: &str) -> Outcome {
    let case = labels(name);
    let source = repository(FOLDER).join(case["source"].as_str().unwrap());
    let program = compile(&mpi.tool("mpicc"), source.to_str().unwrap(), &["-lm"]);
    let mut job = mpi.job_of(program).args(variant).options("--no-report");
    for (variable, value) in case["environment"].as_object().into_iter().flatten() {
        job = job.env(variable, value.as_str().unwrap());
    }
    job.run().succeeded()
}

/// The finding of a case's kind, which must be as it is labelled.
#[track_caller]
fn labelled_finding(name: &str, outcome: &Outcome) -> Value {
    let case = labels(name);
    let finding = outcome.report().finding(case["kind"].as_str().unwrap()).clone();
    assert_eq!(finding["ranks"], case["guilty_ranks"], "{finding}");
    assert_eq!(finding["function"], case["functions"][0], "{finding}");
    assert_eq!(finding["nature"], case["natures"][0], "{finding}");
    finding
}

/// In each of these cases two ranks take turns that could work at once, so nearly half the run is lost.
#[track_caller]
fn check_obstruction(mpi: &Mpi, name: &str) -> Value {
    let outcome = record(mpi, name, "faulty");
    let finding = labelled_finding(name, &outcome);
    let report = outcome.report();
    report.check_in_shares(&outcome.recording());
    let share = number(&finding["saving_seconds"]) / number(&report.0["efficiency"]["seconds"]);
    assert!((0.3..0.6).contains(&share), "{share} of the run: {finding}");
    assert!(report.rows("waits").any(|wait| wait["kind"] == finding["kind"]));
    assert_eq!(report.0["findings"][0], finding);
    finding
}

/// The share of its time that a run would take on an ideal network.
fn share_on_ideal_network(outcome: &Outcome) -> f64 {
    let script = r#""$0" predict "$1" --ideal --json"#;
    let text = shell(script, &[outcome.recording().to_str().unwrap()]).succeeded().stdout;
    let prediction: Value = serde_json::from_str(&text).unwrap();
    number(&prediction["predicted_seconds"]) / number(&prediction["recorded_seconds"])
}

#[test]
fn a_message_stands_still_while_either_of_its_sides_computes() {
    on_each_mpi(|mpi| {
        says(&check_obstruction(mpi, "strided_send"), "message", "Messages of 512 KiB");
    });
    says(&check_obstruction(&Mpi::any(), "posted_receive"), "advice", "MPI_Test");
}

#[test]
fn a_collective_stands_still_while_a_member_computes() {
    let finding = check_obstruction(&Mpi::any(), "background_sum");
    says(&finding, "message", "Non-blocking collectives of 256 KiB");
}

#[test]
fn a_one_sided_call_waits_for_its_target_and_the_advice_is_the_librarys() {
    let on = |library| check_obstruction(&Mpi::debian(library), "busy_target");
    says(&on("openmpi"), "advice", "--mca osc");
    says(&on("mpich"), "advice", "MPICH_ASYNC_PROGRESS=1");
}

#[test]
fn a_window_lock_is_traced_to_what_its_holder_ran() {
    on_each_mpi(|mpi| drop(check_obstruction(mpi, "held_lock")));
}

#[test]
fn a_transfer_that_progresses_or_only_follows_an_imbalance_draws_no_finding() {
    let mpi = Mpi::any();
    assert!(!record(&mpi, "healthy_overlap", "faulty").report().has_finding("no_progress"));
    let uneven = record(&mpi, "uneven_overlap", "faulty");
    labelled_finding("uneven_overlap", &uneven);
    assert!(!uneven.report().has_finding("no_progress"));
}

#[test]
fn time_in_mpi_is_told_by_its_cost_and_an_ideal_network_spares_only_its_own() {
    let mpi = Mpi::any();
    for (name, size, is_the_networks) in [
        ("single_sums", "8 B", true),
        ("whole_array", "16.0 MiB", true),
        ("interleaved_flags", "512 KiB", false),
        ("fresh_windows", "MPI_Win_allocate", false),
        ("eager_polls", "MPI_Iprobe", false),
    ] {
        let outcome = record(&mpi, name, "faulty");
        says(&labelled_finding(name, &outcome), "message", size);
        let share = share_on_ideal_network(&outcome);
        assert_eq!(share < 0.9, is_the_networks, "{name} would take {share} of its time");
    }
}
