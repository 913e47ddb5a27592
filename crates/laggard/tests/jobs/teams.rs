//! OpenMP's threads and plain ones: what they lose, and why.

use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{Job, LAGGARD, Mpi, Outcome, compile, repository, shell, skip};
use crate::report::{Report, number};

/// An OpenMP runtime, by the compiler that brings it.
#[derive(Clone, Copy, Debug)]
pub enum Runtime {
    Gcc,
    Clang,
}

pub const RUNTIMES: [Runtime; 2] = [Runtime::Gcc, Runtime::Clang];

impl Runtime {
    /// Compiles with MPICH, whose wrapper takes the compiler as an option.
    pub fn build(self, source: &str, flags: &[&str]) -> PathBuf {
        eprintln!("with {self:?}:");
        let compiler = match self {
            Runtime::Gcc => "-cc=gcc",
            Runtime::Clang => "-cc=clang",
        };
        compile(
            "mpicc.mpich",
            source,
            &[&[compiler, "-fopenmp", "-fno-lto", "-latomic"], flags].concat(),
        )
    }

    /// A file of `tests/programs` as a library that needs no MPI.
    pub fn library(self, source: &str) -> String {
        self.build(source, &["-shared", "-fPIC", "-DLIBRARY", "-Wl,--as-needed"])
            .display()
            .to_string()
    }

    /// One rank, which may use all cores.
    pub fn job(self, source: &str, case: &str) -> Job {
        Mpi::debian("mpich")
            .job_of(self.build(source, &[]))
            .args(case)
            .ranks(1)
            .options("--no-report")
    }
}

/// Python calls a function in each of some libraries, which it loads once MPI runs.
pub fn from_python(function: &str, libraries: &str) -> Job {
    let script = repository("crates/laggard/tests/programs/late_runtime.py");
    let job = Mpi::debian("openmpi").job_of("/usr/bin/python3").ranks(1).options("--no-report");
    job.args(script.to_str().unwrap())
        .args(function)
        .args(libraries)
        .env("OMPI_MCA_hwloc_base_binding_policy", "none")
}

/// Runs a job whose threads need both cores, again if something else took much of those.
fn run_alone(job: &Job) -> Outcome {
    const TRIES: usize = 5;
    const MAX_LOST_SECONDS: f64 = 0.04;
    let is_quiet = |outcome: &Outcome| {
        let report = outcome.report();
        let lost = report
            .rows("threads")
            .filter(|thread| thread["role"] == "main" || thread["role"] == "openmp");
        lost.filter_map(|thread| thread["runqueue_seconds"].as_f64()).sum::<f64>()
            < MAX_LOST_SECONDS
    };
    let mut outcomes = std::iter::repeat_with(|| job.run().succeeded());
    let quiet = outcomes.by_ref().take(TRIES - 1).find(is_quiet);
    quiet.or_else(|| outcomes.next()).unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{found} instead of {expected}");
}

#[track_caller]
fn finding_in<'a>(report: &'a Report, function: &str) -> &'a Value {
    let finding = report.rows("findings").find(|finding| finding["function"] == function);
    finding.unwrap_or_else(|| panic!("no {function} among {}", report.0["findings"]))
}

fn own_seconds(report: &Report, function: &str) -> f64 {
    let spots = report.rows("hot_spots").filter(|spot| spot["function"] == function);
    spots.map(|spot| number(&spot["own_seconds"])).sum()
}

/// Checks the report of `serial_then_uneven`.
#[track_caller]
fn check_known_losses(report: &Report, tolerance: f64) {
    for (function, nature, cost) in
        [("serial_part", "serial", 0.375), ("uneven_loop", "uneven", 0.25)]
    {
        let finding = finding_in(report, function);
        assert_eq!((&finding["kind"], &finding["nature"]), (&"delay".into(), &nature.into()));
        assert!(finding["source"].as_str().unwrap().contains("teams.c:"), "{finding}");
        assert_near(number(&finding["seconds"]), cost, tolerance);
        assert_near(number(&finding["saving_seconds"]), cost / 2.0, tolerance);
    }
    assert_near(number(&report.0["efficiency"]["threads"]), 35.0 / 60.0, tolerance / 2.0);
}

#[test]
fn serial_and_uneven_work_cost_what_they_were_built_to() {
    for runtime in RUNTIMES {
        for policy in ["active", "passive"] {
            let job = runtime.job("teams.c", "serial_then_uneven").env("OMP_WAIT_POLICY", policy);
            let outcome = run_alone(&job);
            let report = outcome.report().whole();
            check_known_losses(&report, 0.25);
            report.check_in_shares(&outcome.recording());
            let message = finding_in(&report, "uneven_loop")["message"].as_str().unwrap();
            assert!(
                message.contains("the parallel region in serial_then_uneven (teams.c:16)"),
                "{message}"
            );

            let budget = &report.0["budget"];
            let mut parts = budget["parts"].as_array().unwrap().iter();
            let waiting = parts.find(|part| part["name"] == "waiting_for_threads").unwrap();
            assert_near(number(&waiting["seconds"]), 0.625, 0.25);
            assert_near(
                number(&budget["total_seconds"]),
                2.0 * number(&report.0["run"]["wall_seconds"]),
                0.1,
            );
            assert_near(own_seconds(&report, "uneven_loop"), 0.5, 0.25);
        }
    }
}

#[test]
fn locks_tasks_and_tiny_regions_are_each_told_as_such() {
    for runtime in RUNTIMES {
        let report = run_alone(&runtime.job("teams.c", "critical_section")).report().whole();
        assert_eq!(finding_in(&report, "guarded")["nature"], "critical_section");
        assert_near(report.cost_on(0, "guarded", "wait_at_omp_lock"), 0.4, 0.3);

        let report = run_alone(&runtime.job("teams.c", "tasks")).report().whole();
        assert_near(number(&finding_in(&report, "long_task")["seconds"]), 0.4, 0.3);

        let outcome = run_alone(&runtime.job("teams.c", "tiny_regions"));
        assert_eq!(outcome.report().finding("openmp_overhead")["function"], "tiny_regions");
        let size = outcome.recording().join("rank-0.laggard").metadata().unwrap().len();
        assert!(size < 200_000, "{size} bytes");
    }
}

#[test]
fn a_late_thread_is_charged_with_the_waiting_of_all_threads_of_all_ranks() {
    for runtime in RUNTIMES {
        let job = runtime.job("teams.c", "chain").ranks(2).env("OMP_WAIT_POLICY", "passive");
        let outcome = job.run().succeeded();
        let report = outcome.report();
        assert_near(report.cost_on(1, "late_part", "wait_at_omp_barrier"), 2.0 * 0.75, 0.3);
        assert_near(report.cost_on(1, "late_part", "wait_at_barrier"), 0.75, 0.3);
        assert_near(report.cost_on(1, "late_part", "idle_thread"), 2.0 * 0.75, 0.3);
        assert_eq!(report.finding("delay")["function"], "late_part");
        report.check_in_shares(&outcome.recording());
    }
}

#[test]
fn the_threads_of_nested_regions_count_once_each() {
    for runtime in RUNTIMES {
        let report = runtime.job("teams.c", "nested").env("OMP_WAIT_POLICY", "passive").report();
        assert_near(number(&report.0["efficiency"]["threads"]), 70.0 / 160.0, 0.25);
        assert_eq!(report.finding("delay")["function"], "late_part");
    }
}

#[test]
fn a_rank_that_joins_plain_threads_is_late_in_their_function() {
    let report = Runtime::Gcc.job("teams.c", "plain_threads").ranks(2).report();
    assert!(report.cost_on(1, "pool_work", "wait_at_barrier") > 0.3, "{}", report.0["delays"]);
    assert_near(own_seconds(&report, "pool_work"), 0.96, 0.25);
}

#[test]
fn a_runtime_that_python_loads_late_is_heard() {
    for runtime in RUNTIMES {
        let report =
            run_alone(&from_python("serial_then_uneven", &runtime.library("teams.c"))).report();
        assert!(!report.notices().contains(&"threads_from_samples"));
        assert_near(report.cost_on(0, "uneven_loop", "wait_at_omp_barrier"), 0.25, 0.3);
    }
}

#[test]
fn another_ompt_tool_keeps_its_place_and_samples_stand_in() {
    let tool = compile("clang", "ompt_tool.c", &["-shared", "-fPIC"]);
    for variable in ["OMP_TOOL_LIBRARIES", "LD_PRELOAD"] {
        let job = Runtime::Clang
            .job("teams.c", "serial_then_uneven")
            .env(variable, tool.to_str().unwrap());
        let outcome = run_alone(&job);
        assert_eq!(outcome.figure("regions"), 25.0);
        let report = outcome.report();
        assert_eq!(report.notices(), ["threads_from_samples"]);
        check_known_losses(&report, 0.4);
    }
}

#[test]
fn a_runtime_in_the_executable_is_known_by_its_samples_and_totals_tell_nothing() {
    let program = Runtime::Gcc.build("teams.c", &["-Wl,--as-needed", "-l:libgomp.a"]);
    let report =
        run_alone(&Mpi::debian("mpich").job_of(program).args("serial_then_uneven").ranks(1))
            .report();
    assert_eq!(report.notices(), ["threads_from_samples"]);
    check_known_losses(&report, 0.4);

    let report = Runtime::Gcc.job("teams.c", "serial_then_uneven").options("--summary").report();
    assert_eq!(report.0["efficiency"]["threads"], Value::Null);
}

/// Its work takes 0.45 s. With so many threads on two cores, their waiting for a CPU is added to that.
#[track_caller]
fn check_last_thread_was_sampled(report: Report) {
    let report = report.whole();
    assert_eq!(report.0["hot_spots"][0]["function"], "on_last_thread");
    assert!(own_seconds(&report, "on_last_thread") > 0.25, "{}", report.0["hot_spots"]);
}

#[test]
fn all_of_128_threads_are_sampled_on_any_kernel_or_a_notice_says_so() {
    for runtime in RUNTIMES {
        let report =
            runtime.job("teams.c", "many_threads").env("OMP_WAIT_POLICY", "passive").report();
        check_last_thread_was_sampled(report);
    }
    let job = Runtime::Gcc.job("teams.c", "many_threads").words().join(" ");
    let pretend = "echo 4.18.0 >release; mount --bind release /proc/sys/kernel/osrelease";
    for descriptors in [1024, 256] {
        let run = format!("ulimit -n {descriptors}; '$0' run --no-report -o out -- {job}");
        let outcome = shell(
            &format!(r#"OMP_WAIT_POLICY=passive unshare -rm sh -ec "{pretend}; {run}""#),
            &[],
        );
        if !outcome.status.success() || outcome.report().notices().contains(&"no_sampling") {
            return skip("it needs a mount namespace and perf events");
        }
        let report = outcome.report();
        match descriptors {
            1024 => check_last_thread_was_sampled(report),
            _ => assert_eq!(report.notices(), ["unsampled_threads"]),
        }
    }
}

#[test]
fn threads_are_in_windows_the_page_and_the_exports() {
    let outcome = run_alone(&Runtime::Gcc.job("teams.c", "serial_then_uneven"));
    let whole = number(&outcome.report().0["run"]["seconds"]);
    let from = format!("{:.0}ms", 1e3 * whole - 400.0);
    let window = Report::of(&outcome.recording(), &["--from", &from]);
    assert_near(window.cost_of("serial_part"), 0.19, 0.35);

    let script = format!(
        r#"cd "$1" && {LAGGARD} report out --html page.html >/dev/null && grep -c '"thread":1' page.html &&
           {LAGGARD} export out --format perfetto -o trace.json && grep -c '"thread 1"' trace.json &&
           {LAGGARD} export out --format otf2 -o otf2 && otf2-print --silent otf2/traces.otf2 >/dev/null"#
    );
    assert_eq!(
        shell(&script, &[outcome.folder.path().to_str().unwrap()]).succeeded().stdout,
        "1\n1\n"
    );
    let exported = Report::of(&outcome.folder.path().join("otf2"), &[]);
    assert_near(own_seconds(&exported, "serial_part"), 0.375, 0.25);
}
