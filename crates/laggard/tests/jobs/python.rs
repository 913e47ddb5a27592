//! Python programs, on Debian's interpreter or the one that `LAGGARD_TEST_PYTHON` names.
//! `scripts/test-pythons` runs these on the other versions.

use serde_json::{Value, json};

use crate::harness::{Job, Mpi, repository};
use crate::report::{Report, number, path};

const PROGRAMS: &str = "crates/laggard/tests/programs/python";
const EXAM: &str = "workloads/exam/python";

/// Debian builds mpi4py for Open MPI.
fn mpi() -> Mpi {
    Mpi::debian("openmpi")
}

/// A job that runs a script, after these options of the interpreter.
fn job_with(options: &[&str], folder: &str, script: &str) -> Job {
    let python = std::env::var("LAGGARD_TEST_PYTHON").unwrap_or("/usr/bin/python3".into());
    let job = options.iter().fold(mpi().job_of(python), |job, option| job.args(option));
    job.args(repository(folder).join(script).to_str().unwrap()).env("OPENBLAS_NUM_THREADS", "1")
}

fn job(folder: &str, script: &str) -> Job {
    job_with(&[], folder, script)
}

/// The end of a `source` for the line of a test program that has this comment.
fn line_of(script: &str, comment: &str) -> String {
    let text = std::fs::read_to_string(repository(PROGRAMS).join(script)).unwrap();
    format!("{script}:{}", 1 + text.lines().position(|line| line.ends_with(comment)).unwrap())
}

#[track_caller]
fn assert_says(finding: &Value, words: &[&str]) {
    let text = finding.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} are not all in {text}");
}

fn functions(stack: &Value) -> Vec<&str> {
    stack.as_array().unwrap().iter().map(|frame| frame["function"].as_str().unwrap()).collect()
}

#[test]
fn calls_with_one_native_stack_have_their_own_python_paths() {
    let extension = mpi().build("python/extension.c", &["-shared", "-fPIC"]);
    let report = job(PROGRAMS, "paths.py").args(extension.to_str().unwrap()).report().whole();
    let waits = report.rows("waits").filter(|row| row["rank"] == 0);
    let paths: Vec<String> = waits.map(path).collect();
    let has = |start: &str, end: &str| {
        let is_found = paths.iter().any(|path| path.starts_with(start) && path.ends_with(end));
        assert!(is_found, "no {start}…{end} in {paths:#?}");
    };
    let has_below_main = |callers: &str| {
        let whole = format!("<module>/main/{callers}/MPI_Barrier");
        assert!(paths.contains(&whole), "no {whole} in {paths:#?}");
    };
    has_below_main("Grid.__init__/meet");
    has_below_main("traced.<locals>.wrapper/Grid.refine/Grid.refine.<locals>.größe/meet");
    has_below_main("Grid.cells/meet");
    has_below_main("recover/meet");
    has_below_main("write/meet");
    has_below_main("descend/descend/descend/descend/meet");
    has_below_main("from_extension/synchronise");
    (10..30).for_each(|number| has_below_main(&format!("generated/made_{number}/meet")));
    has("<module>/main/run/", "/交换/meet/MPI_Barrier");
    has("<module>/main/sort_in_c/qsort", "/compare/meet/MPI_Barrier");
    has("on_thread/meet/", "MPI_Barrier");
    has("[unknown callers]/descend/", "/descend/meet/MPI_Barrier");
    assert_eq!(report.0["run"]["program"], "paths.py");
}

#[test]
fn samples_divide_the_time_as_the_program_measures_it() {
    let outcome = job(PROGRAMS, "shares.py").ranks(1).run().succeeded();
    let report = outcome.report().whole();
    let spot = |name: &str| report.rows("hot_spots").find(|spot| spot["function"] == name);
    let parts = ["loop", "recursion", "generator", "library", "made_long", "made_tiny"];
    let sampled = parts.map(|name| spot(name).map_or(0.0, |spot| number(&spot["seconds"])));
    let measured = parts.map(|name| outcome.figure(name));
    let share = |seconds: &[f64], part: usize| seconds[part] / seconds.iter().sum::<f64>();
    for part in 0..parts.len() {
        let error = share(&sampled, part) - share(&measured, part);
        assert!(error.abs() < 0.08, "{parts:?}: {sampled:?} against {measured:?}");
    }
    assert!(spot("loop").unwrap()["source"].as_str().unwrap().contains("shares.py:1"));
    assert!(
        number(&spot("library").unwrap()["own_seconds"])
            >= number(&spot("sort").unwrap()["seconds"])
    );
    assert!(!report.0["hot_spots"].to_string().contains("_PyEval"));
}

fn exam(name: &str) -> Report {
    job(EXAM, &format!("{name}.py")).report()
}

#[test]
fn the_cause_is_the_users_function_and_not_the_librarys() {
    let report = exam("blocks");
    let finding = report.finding("delay");
    assert_eq!(finding["ranks"], json!([0]));
    assert_eq!(finding["function"], "eliminate");
    assert_says(finding, &["blocks.py:", "mostly in solve"]);
}

#[test]
fn collections_in_different_steps_are_named() {
    let report = exam("collections_in_turn");
    assert_says(report.finding("delay"), &["garbage collector", "tidy", "in the same step"]);
}

#[test]
fn waiting_for_the_gil_is_named() {
    assert_says(exam("monitor_thread").finding("gil"), &["GIL", "setswitchinterval"]);
}

#[test]
fn pickling_is_named() {
    let report = exam("halo_lists");
    assert_eq!(report.finding("pickling")["function"], "exchange");
    assert_says(report.finding("pickling"), &["upper-case"]);
}

#[test]
fn imports_before_mpi_starts_are_named() {
    assert_says(exam("plug_ins").finding("startup"), &["importing modules", "importtime"]);
}

fn stopped_on_hang(method: &str) -> Report {
    job(PROGRAMS, "endings.py")
        .args(method)
        .options("--stop-on-hang 2 --hang-log log")
        .run()
        .report()
}

fn stopped_rank_0(report: &Report) -> &Value {
    report.rows("stopped").find(|group| group["ranks"] == json!([0])).unwrap()
}

#[test]
fn an_exception_that_leaves_the_others_waiting_is_named() {
    for method in ["parse_quietly", "parse_without_handler"] {
        let report = stopped_on_hang(method);
        let line = line_of("endings.py", "# the raise");
        let words = ["ValueError (bad input) in Reader.parse", &line, "python -m mpi4py"];
        assert_says(report.finding("deadlock"), &words);
        let caller = format!("Reader.{method}");
        let traceback = functions(&stopped_rank_0(&report)["stack"]);
        assert_eq!(traceback, ["<module>", "main", &caller, "Reader.parse"]);
    }
}

#[test]
fn a_script_that_exits_on_one_rank_is_named() {
    assert_says(stopped_on_hang("give_up").finding("deadlock"), &["sys.exit", "python -m mpi4py"]);
}

#[test]
fn an_exception_that_ends_the_job_has_its_traceback() {
    let report = job_with(&["-m", "mpi4py"], PROGRAMS, "endings.py").args("parse").run().report();
    let group = stopped_rank_0(&report);
    assert_eq!((&group["cause"], &group["exception"]), (&json!("abort"), &json!("ValueError")));
    assert_eq!(functions(&group["stack"]), ["<module>", "main", "Reader.parse"]);
    assert_eq!(report.0["run"]["program"], "endings.py");
}

#[test]
fn an_exception_that_was_caught_is_no_ending() {
    let report = job(PROGRAMS, "endings.py").args("parse_and_recover").report().whole();
    assert_eq!(report.rows("stopped").count(), 0);
}

#[test]
fn a_crash_has_a_python_stack() {
    let report = job(PROGRAMS, "endings.py").args("crash").run().report();
    let group = stopped_rank_0(&report);
    assert_eq!(group["code"], 11);
    assert!(
        functions(&group["stack"]).starts_with(&["<module>", "main", "Reader.crash"]),
        "{group}"
    );
}

#[test]
fn a_hang_has_a_python_stack() {
    let call = format!("MPI_Barrier in main ({})", line_of("endings.py", "# the call"));
    for method in ["spin", "block"] {
        let words = [&format!("in Reader.{method} (endings.py:")[..], &call];
        assert_says(stopped_on_hang(method).finding("hang"), &words);
    }
}
