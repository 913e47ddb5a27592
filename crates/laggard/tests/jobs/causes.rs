//! The main job: the right rank and function are blamed.

use std::collections::BTreeSet;
use std::fs::File;

use laggard_format::chunk::{Kind, Reader};
use laggard_format::sample::Codec;
use serde_json::json;

use crate::harness::{Mpi, on_each_mpi, repository, shell, skip};
use crate::predict::PATTERNS;
use crate::report::number;

fn check_two_functions(case: &str, slow_ranks: &[u32]) {
    on_each_mpi(|mpi| {
        for sampling in ["--sampling auto", "--sampling timer"] {
            let report = mpi.job("causes.c").args(case).options(sampling).report().whole();
            let finding = report.finding("delay");
            assert_eq!(
                (&finding["function"], &finding["ranks"]),
                (&json!("imbalanced"), &json!(slow_ranks))
            );
            let blamed = |function| {
                let computing = report
                    .rows("delays")
                    .filter(|row| row["path"].as_array().unwrap().last().unwrap() == function);
                computing.map(|row| number(&row["short_term_seconds"])).sum::<f64>()
            };
            assert!(blamed("balanced") < 0.3 * blamed("imbalanced"), "{} s", blamed("balanced"));
        }
    });
}

#[test]
fn the_imbalanced_function_is_blamed_and_not_the_heavier_one() {
    check_two_functions("fixed", &[1]);
}

#[test]
fn also_when_the_slow_rank_changes_every_step() {
    check_two_functions("moving", &[0, 1]);
}

#[test]
fn page_faults_are_charged_to_the_function_that_causes_them() {
    for sampling in ["--sampling auto", "--sampling timer"] {
        let report = Mpi::any().job("causes.c").args("page_faults").options(sampling).report();
        let cost = |function| report.cost_on(1, function, "wait_at_barrier");
        assert_eq!(report.finding("delay")["function"], "touch");
        assert!(cost("[page faults]") + cost("[kernel]") > 0.5 * cost("touch"));
        assert!(cost("balanced") < 0.5 * cost("touch"), "{} s", cost("balanced"));
    }
}

#[test]
fn on_a_kernel_without_the_safe_timer_they_are_not_charged_to_a_neighbour() {
    let job = Mpi::any().job("causes.c").args("page_faults").words().join(" ");
    let pretend = "echo 4.18.0 >release; mount --bind release /proc/sys/kernel/osrelease";
    let outcome =
        shell(&format!(r#"unshare -rm sh -ec "{pretend}; '$0' run -o out -- {job}""#), &[]);
    if !outcome.status.success() || outcome.report().notices().contains(&"no_sampling") {
        return skip("it needs a mount namespace and perf events");
    }
    let report = outcome.report();
    let cost = |function| report.cost_on(1, function, "wait_at_barrier");
    assert!(cost("balanced") < 0.5 * cost("[kernel]"), "{} s", cost("balanced"));
}

#[test]
fn a_rank_that_sleeps_or_writes_is_blamed_as_such() {
    on_each_mpi(|mpi| {
        // Without optimisation, every frame is found through the frame pointer.
        for flags in [&[][..], &["-O0"]] {
            for (case, function, spent) in
                [("sleeper", "doze", "sleeping"), ("writer", "checkpoint", "io")]
            {
                let report = mpi.job_of(mpi.build("causes.c", flags)).args(case).report().whole();
                let finding = report.finding("delay");
                assert_eq!(
                    (&finding["function"], &finding["spent"]),
                    (&json!(function), &json!(spent))
                );
                assert_eq!(finding["ranks"], json!([0]));
            }
        }
    });
}

#[test]
fn the_first_of_a_chain_is_blamed_for_the_waiting_of_the_third() {
    on_each_mpi(|mpi| {
        let report = mpi.job("causes.c").args("chain").ranks(3).report().whole();
        let [second, third] = [1, 2].map(|rank| report.waiting(rank, "MPI_Recv", "late_sender"));
        assert!(third > 0.3);
        assert!(report.cost_on(0, "imbalanced", "late_sender") > second + 0.5 * third);
        assert_eq!(report.finding("delay")["ranks"], json!([0]));
    });
}

#[test]
fn gaps_shorter_than_a_sample_takes_still_name_their_function() {
    let report = Mpi::any().job(PATTERNS).args("sendrecv 150000 8 8 0.5").report().whole();
    let finding = report.finding("delay");
    assert_eq!((&finding["function"], &finding["ranks"]), (&json!("work"), &json!([0])));
    // The ranks work for 12 and 4 µs a step.
    let saving = number(&finding["saving_seconds"]);
    assert!((0.7..1.3).contains(&(saving / (150_000.0 * 4e-6))), "{saving} s");
}

#[test]
fn a_moving_imbalance_of_microseconds_comes_with_a_doubt() {
    for (steps, is_doubted) in [("100000 8", true), ("500 2000", false)] {
        let report = Mpi::any().job(PATTERNS).args(&format!("allreduce {steps} 8 -0.5")).report();
        let message = report.finding("delay")["message"].as_str().unwrap();
        assert_eq!(message.contains("may be another function"), is_doubted, "{message}");
    }
}

#[test]
fn later_samples_are_fewer_and_stand_for_more() {
    let outcome = Mpi::any().job("causes.c").args("long_gap").run().succeeded();
    let report = outcome.report();
    let [early, late] = ["balanced", "imbalanced"].map(|f| report.cost_on(0, f, "wait_at_barrier"));
    assert!((0.48..0.72).contains(&(late / early)), "{late} s after {early} s");

    let file = File::open(outcome.recording().join("rank-0.laggard")).unwrap();
    let (mut reader, mut codec) = (Reader::new(file).unwrap(), Codec::default());
    let mut weights = BTreeSet::new();
    while let Some(mut chunk) = reader.next_chunk().unwrap() {
        while chunk.kind == Kind::Samples && chunk.thread == 0 && !chunk.payload.is_empty() {
            weights.insert(codec.get(&mut chunk.payload).unwrap().weight);
        }
    }
    // Where perf events are not allowed, there are neither. The timer's are whole milliseconds.
    let has_later = weights.iter().any(|&weight| weight > 4000 && weight % 1000 != 0);
    assert_eq!(weights.contains(&2731), has_later, "{weights:?}");
}

#[test]
fn a_balanced_run_says_so() {
    let outcome = Mpi::any().job("causes.c").args("even").run().succeeded();
    assert!(outcome.stderr.contains("The run is balanced"));
    assert!(!outcome.report().has_finding("delay"));
}

#[test]
fn without_samples_the_calls_around_the_delay_are_named() {
    let report =
        Mpi::any().job("causes.c").args("chain").ranks(3).options("--sampling off").report();
    assert_eq!(report.notices(), ["no_sampling"]);
    let function = report.finding("delay")["function"].as_str().unwrap();
    assert!(function.starts_with("the code between MPI_Send in chain (causes.c:"), "{function}");
}

#[test]
fn stock_lammps_is_slowed_by_its_pair_forces_on_rank_0() {
    let input = repository("workloads/in.imbalanced");
    let job =
        Mpi::debian("openmpi").job_of("lmp").args(&format!("-in {} -log none", input.display()));
    let outcome = job.run().succeeded();
    let row = outcome.stdout.lines().find(|line| line.starts_with("Pair ")).unwrap();
    let times: Vec<f64> =
        row.split('|').skip(1).take(3).map(|time| time.trim().parse().unwrap()).collect();
    let (report, pair) = (outcome.report().whole(), "LAMMPS_NS::PairLJCut::compute");
    assert!(outcome.stderr.contains(pair));
    assert_eq!(report.finding("delay")["ranks"], json!([0]));
    assert_eq!(report.finding("delay")["function"], pair);
    // LAMMPS's table counts time without a CPU too, as the paths below the function do.
    let ratio = report.cost_on(0, pair, "late_sender") + report.cost_on(0, pair, "late_receiver");
    let ratio = ratio / (times[2] - times[0]);
    assert!((0.8..1.2).contains(&ratio), "{ratio}");
    // Evenly spread, the forces would take the table's mean in place of its maximum.
    let saving = report.finding("delay")["saving_seconds"].as_f64().unwrap();
    assert!((0.5..1.5).contains(&(saving / (times[2] - times[1]))), "{saving}");
}
