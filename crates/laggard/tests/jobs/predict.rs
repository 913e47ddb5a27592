//! `predict` and `sensitivity`, on real jobs and traces.

use std::path::Path;
use std::process::Output;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{LAGGARD, Mpi, command, on_each_mpi, repository};
use crate::testbed::Testbed;

pub const PATTERNS: &str = "../../../../workloads/patterns.c";
/// A saved breakdown, with no more than it must have.
pub const BREAKDOWN: &str = r#"{
    "latency": {"observed_ns": 1500, "modelled_ns": 1500, "components": [
        {"name": "MPI post", "layer": "MPI", "part": "post", "ns": 300},
        {"name": "flight", "layer": "network", "part": "flight", "ns": 1000},
        {"name": "MPI completion", "layer": "MPI", "part": "completion", "ns": 200}]},
    "injection": {"observed_ns": 300, "modelled_ns": 300, "components": [
        {"name": "MPI post", "layer": "MPI", "part": "post", "ns": 300}]}}"#;

/// Runs a command on inputs, in a folder. Options are split at `|`.
fn laggard(folder: &Path, name: &str, inputs: &[&Path], options: &str) -> Output {
    let options = options.split('|').filter(|option| !option.is_empty());
    command(folder, LAGGARD).arg(name).args(inputs).args(options).output().unwrap()
}

#[track_caller]
fn json(name: &str, inputs: &[&Path], options: &str) -> Value {
    let output = laggard(Path::new("/"), name, inputs, &format!("--json|{options}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The recorded and the predicted time.
#[track_caller]
fn times(input: &Path, options: &str) -> [f64; 2] {
    let prediction = json("predict", &[input], options);
    ["recorded_seconds", "predicted_seconds"].map(|key| prediction[key].as_f64().unwrap())
}

fn codes(input: &Path) -> Vec<String> {
    let notices = json("predict", &[input], "")["notices"].as_array().unwrap().clone();
    notices.iter().map(|notice| notice["code"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn no_change_predicts_the_recorded_time_of_every_trace() {
    let traces =
        repository("tests/data/scalasca").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for trace in traces.filter(|path| path.is_dir()) {
        let [recorded, predicted] = times(&trace, "");
        assert!(recorded > 0.0 && predicted == recorded, "{trace:?}");
        assert!(times(&trace, "--add-latency|1 s")[1] > recorded + 0.5, "{trace:?}");
    }
}

#[test]
fn the_recorded_messages_of_each_library_pay_for_latency() {
    on_each_mpi(|mpi| {
        // The barrier at the start is one more trip.
        for (pattern, trips) in [
            ("pingpong 10 0 8", 21.0),
            ("persistent 10 0 8", 11.0),
            ("sendrecv 10 0 1000000", 31.0),
        ] {
            let outcome = mpi.job(PATTERNS).args(pattern).run().succeeded();
            let [recorded, predicted] = times(&outcome.recording(), "");
            assert_eq!(recorded, predicted);
            let slower = times(&outcome.recording(), "--add-latency|100s")[1];
            assert!((slower / 100.0 - trips).abs() <= 1.1, "{pattern}: {slower}");
        }
    });
}

#[test]
fn wildcards_are_unsound_only_where_they_could_match_otherwise() {
    let job = Mpi::any().job("farm.c");
    assert_eq!(codes(&job.clone().run().succeeded().recording()), [""; 0]);
    assert_eq!(codes(&job.ranks(3).run().succeeded().recording()), ["wildcard_receives"]);
}

#[test]
fn the_report_and_predict_give_the_same_gain_from_balancing() {
    let recording = repository("crates/laggard/src/demo/recording");
    let finding = &json("report", &[&recording], "")["findings"][0];
    let function = finding["function"].as_str().unwrap();
    let [recorded, predicted] = times(&recording, &format!("--own-time|--balance|{function}"));
    let saving = finding["saving_seconds"].as_f64().unwrap();
    assert!(saving > 0.1 * recorded && (saving / (recorded - predicted) - 1.0).abs() < 0.01);
    let text = laggard(Path::new("/"), "report", &[&recording], "").stdout;
    assert!(
        String::from_utf8_lossy(&text)
            .replace("\n  ", "")
            .contains("balancing it would save about")
    );
}

#[test]
fn networks_come_from_benchmarks_and_unclear_values_are_refused() {
    let (folder, trace) = (TempDir::new().unwrap(), repository("tests/data/scalasca/ring_halo"));
    let table =
        "# OSU MPI Latency Test v7.3\r\n# Size  Latency (us)\r\n1  50000.0\r\n1024  50000.0\r\n";
    let osu = folder.path().join("osu.out");
    std::fs::write(&osu, table).unwrap();
    assert_eq!(
        times(&trace, &format!("--network|{}", osu.display())),
        times(&trace, "--latency|50 ms")
    );

    for (options, status, words) in [
        ("--add-latency|50", 2, "50us"),
        ("--add-latency|-5us", 2, "negative"),
        ("--bandwidth|100", 2, "100Gbit/s"),
        ("--eager-limit|64", 2, "64KiB"),
        ("--speed-up|solve=2", 2, "solve=2x"),
        ("--balance|nowhere", 1, "it has for example"),
        ("--network|absent.out", 1, "absent.out"),
        ("--uplink|1Gbit/s", 2, "--hosts-per-switch"),
        ("--hosts-per-switch|2", 2, "--uplink"),
        ("--uplink|1Gbit/s|--hosts-per-switch|99", 1, "on one switch"),
        ("--uplink|1Gbit/s|--switch|a,b", 1, "has no host \"a\""),
    ] {
        let output = laggard(folder.path(), "predict", &[&trace], options);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && said.contains(words), "{options}: {said}");
    }
}

#[test]
fn a_changed_component_of_a_breakdown_changes_the_run_by_as_much() {
    let (folder, trace) = (TempDir::new().unwrap(), repository("tests/data/scalasca/ring_halo"));
    let file = folder.path().join("network.json");
    std::fs::write(&file, BREAKDOWN).unwrap();
    let options = |change: &str| format!("--breakdown|{}|--change|{change}", file.display());
    let [recorded, slower] = times(&trace, &options("flight=+50ms"));
    assert!(slower > recorded + 0.05);
    assert!((slower - times(&trace, "--add-latency|50ms")[1]).abs() < 1e-6);
    assert_eq!(times(&trace, &options("flight=+0%"))[1], recorded);
    assert!(times(&trace, &options("MPI post=+50ms"))[1] > recorded + 0.05);

    let unknown = laggard(folder.path(), "predict", &[&trace], &options("wire=-50%"));
    assert_eq!(unknown.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&unknown.stderr).contains("name one of MPI post, flight"));
}

#[test]
fn a_sensitivity_is_saved_and_runs_that_span_too_little_are_refused() {
    let (folder, trace) = (TempDir::new().unwrap(), repository("tests/data/scalasca/allreduce"));
    assert!(laggard(folder.path(), "sensitivity", &[&trace], "-o|saved").status.success());
    let saved: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("saved")).unwrap()).unwrap();
    assert_eq!(saved, json("sensitivity", &[&trace], ""));
    assert!(saved["sensitivity"].as_f64().unwrap() > 0.0 && saved["method"] == "prediction");

    let output = laggard(folder.path(), "sensitivity", &[&*trace; 3], "");
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("span too little"));
}

/// The delays are long, so that the machine's noise stays well within the bounds.
#[test]
fn a_slower_network_is_predicted_and_the_two_estimators_agree() {
    let Some(testbed) = Testbed::up() else { return };
    let mpi = Mpi::debian("openmpi");
    let script = format!(
        "$MPIRUN -n 2 $LAGGARD record -o out -- {} allreduce 30 2000 8",
        mpi.build(PATTERNS, &[]).display()
    );
    let outcomes = [1_000, 15_000, 30_000].map(|delay| {
        testbed.reshape(100, delay);
        testbed.run(&mpi, 2, "", &script).succeeded()
    });
    let runs = outcomes.each_ref().map(|outcome| outcome.recording());
    let (predicted, measured) = (times(&runs[0], "--add-latency|29ms")[1], times(&runs[2], "")[0]);
    assert!((predicted / measured - 1.0).abs() < 0.3, "{predicted} against {measured}");

    // Each of the 30 sums takes its 8 bytes and the library's envelope through both uplinks.
    let narrow = times(&runs[0], "--switch|HOST1.cluster|--uplink|8kbit/s");
    assert!(narrow[1] > narrow[0] + 30.0 * 8e-3, "{narrow:?}");

    let regression = json("sensitivity", &runs.each_ref().map(|run| run.as_path()), "");
    let slope = |key: &str| regression[key].as_f64().unwrap();
    let ratio =
        slope("seconds_per_second_of_delay") / slope("predicted_seconds_per_second_of_delay");
    assert!(slope("correlation") > 0.9 && (0.5..2.0).contains(&ratio), "{regression}");
}
