//! What a recording costs: the probe's own time, and room on disk.

use crate::harness::{Mpi, on_each_mpi};
use crate::report::{Report, number};

fn probe_seconds(report: &Report) -> f64 {
    let parts = report.0["budget"]["parts"].as_array().unwrap();
    number(&parts.iter().find(|part| part["name"] == "probe").unwrap()["seconds"])
}

#[test]
fn the_probes_time_is_a_part_of_the_budget_and_is_told_if_notable() {
    const CALLS: f64 = 1_500_000.0;
    for options in ["--sampling off", "--summary"] {
        let job = Mpi::any().job("endings.c").args("rounds 500000").ranks(1);
        let report = job.options(options).report();
        // No processor reads its clock twice in less.
        assert!(probe_seconds(&report) > CALLS * 5e-9);
        let share = probe_seconds(&report) / number(&report.0["budget"]["total_seconds"]);
        let is_told = report.rows("notices").any(|notice| notice["code"] == "probe_cost");
        assert_eq!(is_told, share > 0.05, "{share}");
    }
}

#[test]
fn with_clocks_apart_windows_fit_the_limit_and_their_messages_are_paired() {
    const LIMIT: u64 = 400_000;
    on_each_mpi(|mpi| {
        let job = mpi.job("hangs.c").args("nothing after-a-flood").env("LAGGARD_TEST_CLOCK", "7,0");
        let outcome = job.options(&format!("--no-report --max-size {LIMIT}B")).run().succeeded();
        assert!(outcome.recording().join("rank-1.laggard").metadata().unwrap().len() <= LIMIT);
        let report = outcome.report();
        assert_eq!(report.calls(1, "MPI_Send"), (100_000, 400_000));
        assert_eq!(report.calls(0, "MPI_Barrier").0, 1001);
        let notices = report.notices();
        assert!(notices.contains(&"size_limit"));
        assert!(!notices.iter().any(|code| code.starts_with("unmatched")), "{notices:?}");
    });
}
