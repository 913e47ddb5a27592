//! `laggard compare`, on traces whose difference was planted, and on real jobs of several sizes.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{LAGGARD, Mpi, compile, repository};
use crate::report::number;

/// The exit code, standard output and standard error.
fn compare(inputs: &[&PathBuf], options: &str) -> (i32, String, String) {
    let mut command = Command::new(LAGGARD);
    let output =
        command.arg("compare").args(inputs).args(options.split_whitespace()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    eprintln!("{stdout}{stderr}");
    (output.status.code().unwrap(), stdout, stderr)
}

fn json(inputs: &[&PathBuf], options: &str) -> Value {
    serde_json::from_str(&compare(inputs, &format!("--json {options}")).1).unwrap()
}

/// A halo exchange of 100 steps, in which `slow` also spends 60 µs a step in `refine`.
fn halo(folder: &Path, ranks: u32, slow: i32) -> PathBuf {
    let source = repository("workloads/halo_trace.c");
    let generator = compile("cc", source.to_str().unwrap(), &["-lopen-trace-format2"]);
    let trace = folder.join(format!("halo-{ranks}-{slow}"));
    let arguments = [ranks.to_string(), "100".into(), slow.to_string()];
    assert!(Command::new(generator).arg(&trace).args(arguments).output().unwrap().status.success());
    trace
}

#[test]
fn a_planted_delay_explains_the_change_and_fails_the_gate() {
    let folder = TempDir::new().unwrap();
    let (even, uneven) = (halo(folder.path(), 4, -1), halo(folder.path(), 4, 2));
    let worse = json(&[&even, &uneven], "");
    let causes = worse["causes"].as_array().unwrap();
    for (cause, kind, share) in [(&causes[0], "delay", 0.75), (&causes[1], "work", 0.25)] {
        assert_eq!((&cause["kind"], &cause["function"]), (&kind.into(), &"refine".into()));
        assert!((number(&cause["change_seconds"]) / (share * 6e-3) - 1.0).abs() < 0.05, "{cause}");
    }
    for (run, column) in [(0, "before_seconds"), (1, "after_seconds")] {
        let sum: f64 = causes.iter().map(|cause| number(&cause[column])).sum();
        assert!((sum - number(&worse["runs"][run]["seconds"])).abs() < 1e-8);
    }
    assert_eq!(worse["findings_new"][0]["function"], "refine");
    assert!(worse["scaling"].is_null());

    let (code, text, error) = compare(&[&even, &uneven], "--fail-above 50");
    assert!(code == 1 && text.contains("waiting caused by refine") && error.contains("slower"));
    assert_eq!(compare(&[&even, &uneven], "--fail-above 200%").0, 0);
    assert_eq!(compare(&[&even, &even], "--fail-above 0").0, 0);
    let (code, text, _) = compare(&[&uneven, &even], "--fail-above 1");
    assert!(code == 0 && text.contains("less time") && text.contains("Gone: refine"));
    assert_eq!((compare(&[&even], "").0, compare(&[&even, &even], "--fail-above x").0), (2, 2));

    // A run that was cut short is quick, and must not pass for that.
    let events = uneven.join("traces/1.evt");
    std::fs::write(&events, &std::fs::read(&events).unwrap()[..3000]).unwrap();
    let (code, _, error) = compare(&[&even, &uneven], "--fail-above 1000");
    assert!(code == 1 && error.contains("incomplete"));
}

#[test]
fn work_that_does_not_shrink_with_the_ranks_is_named() {
    let folder = TempDir::new().unwrap();
    let [two, four, eight] = [2, 4, 8].map(|ranks| halo(folder.path(), ranks, -1));
    let scaling = &json(&[&four, &two, &eight], "")["scaling"];
    let last = &scaling["rows"][2];
    assert_eq!(last["ranks"], 8);
    assert!((number(&last["efficiency"]) - 0.25).abs() < 0.02);
    assert_eq!(scaling["obstacles"][0]["function"], "compute");
    assert!(compare(&[&two, &eight], "").1.contains("Scales worst to 8 ranks"));
}

#[test]
fn mpi_memory_at_a_larger_rank_count_is_foreseen() {
    let job = Mpi::debian("openmpi").job("causes.c").args("none");
    let outcomes = [2, 3, 4, 8].map(|ranks| job.clone().ranks(ranks).run().succeeded());
    let [two, three, four, eight] = outcomes.each_ref().map(|outcome| outcome.recording());
    let growth = &json(&[&two, &three, &four], "--extrapolate 8")["mpi_memory"][0];
    let foreseen = &growth["extrapolations"][0];
    let measured = number(&json(&[&two, &eight], "")["runs"][1]["mpi_peak_bytes"]);
    assert!((number(&foreseen["bytes"]) / measured - 1.0).abs() < 0.1, "{foreseen} {measured}");
    assert!(number(&foreseen["low_bytes"]) <= number(&foreseen["high_bytes"]));
    assert!(
        compare(&[&two, &three, &four], "--extrapolate 8")
            .1
            .contains("What grows most is the shared memory")
    );
}
