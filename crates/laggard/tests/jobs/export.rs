//! `laggard export`, against the other tools' own readers.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{LAGGARD, Mpi, repository};
use crate::report::{Report, number, path};

fn export(input: &Path, output: &Path, options: &str) -> Output {
    let mut command = Command::new(LAGGARD);
    command.arg("export").arg(input).arg("-o").arg(output).args(options.split_whitespace());
    command.output().unwrap()
}

#[track_caller]
fn stdout_of(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The export, and the folder that holds it.
#[track_caller]
fn exported(input: &Path, options: &str) -> (PathBuf, TempDir) {
    let folder = TempDir::new().unwrap();
    let output = folder.path().join("export");
    assert_eq!(stdout_of(export(input, &output, options)), "");
    (output, folder)
}

fn scalasca(name: &str) -> PathBuf {
    repository("tests/data/scalasca").join(name)
}

/// The report on an OTF2 export, which OTF2's own two readers accept.
#[track_caller]
fn through_otf2(input: &Path, options: &str) -> Report {
    const READ: &str = "import otf2, sys
with otf2.reader.open(sys.argv[1]) as trace:
    read = sum(1 for _ in trace.events)
    assert read == sum(place.number_of_events for place in trace.definitions.locations) > 0";
    let (output, _folder) = exported(input, &format!("--format otf2 {options}"));
    let anchor = output.join("traces.otf2");
    let printed = Command::new("otf2-print").args(["--silent", "-Werror"]).arg(&anchor).output();
    stdout_of(printed.unwrap());
    let size = |file: std::io::Result<std::fs::DirEntry>| file.unwrap().metadata().unwrap().len();
    // Python reads about a megabyte a second.
    if output.join("traces").read_dir().unwrap().map(size).sum::<u64>() < 1 << 20 {
        stdout_of(
            Command::new("/usr/bin/python3").args(["-c", READ]).arg(&anchor).output().unwrap(),
        );
    }
    Report::of(&anchor, &[])
}

/// The waiting by kind, call path and rank.
fn waits(report: &Report) -> BTreeMap<String, f64> {
    let key = |row: &Value| format!("{} {} {}", row["kind"], path(row), row["rank"]);
    report.rows("waits").map(|row| (key(row), number(&row["seconds"]))).collect()
}

#[track_caller]
pub fn assert_otf2_gives_the_same_waits(input: &Path) {
    let original = waits(&Report::of(input, &[]));
    assert!(!original.is_empty());
    assert_eq!(original, waits(&through_otf2(input, "")), "{}", input.display());
}

/// The rows of a table, each by its columns' names.
fn table(folder: &Path, name: &str) -> Vec<HashMap<String, String>> {
    let mut reader = csv::Reader::from_path(folder.join(name)).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

fn sum(rows: &[HashMap<String, String>], column: &str) -> f64 {
    rows.iter().map(|row| row[column].parse::<f64>().unwrap()).sum()
}

#[test]
fn traces_come_back_from_otf2_with_their_waits() {
    for name in ["p2p_variants", "random_1", "split_comm", "scan", "skew_random", "wrong_order"] {
        assert_otf2_gives_the_same_waits(&scalasca(name));
    }
    match repository("../shared/reference/public").read_dir() {
        Ok(traces) => traces.for_each(|trace| {
            let trace = trace.unwrap().path();
            assert_eq!(
                waits(&Report::of(&trace, &[])),
                waits(&through_otf2(&trace, "")),
                "{trace:?}"
            );
        }),
        Err(_) => eprintln!("skipped: the public traces are not at hand"),
    }
}

#[test]
fn gpu_streams_come_back_from_otf2_and_are_tracks_in_perfetto() {
    let input = repository("../shared/reference/public-hybrid/casita-cuda_simple");
    if !input.exists() {
        return eprintln!("skipped: the public traces are not at hand");
    }
    let of_gpus = |report: Report| {
        let mut all = waits(&report);
        all.retain(|key, _| key.starts_with("\"wait_for_gpu") || key.starts_with("\"idle_gpu"));
        all
    };
    let original = of_gpus(Report::of(&input, &[]));
    assert!(original.len() > 2);
    assert_eq!(original, of_gpus(through_otf2(&input, "")));
    let (file, _folder) = exported(&input, "--format perfetto");
    assert_eq!(std::fs::read_to_string(file).unwrap().matches("GPU stream 1").count(), 2);
}

#[test]
fn a_sampled_cause_and_a_pause_survive_otf2() {
    let demo = repository("crates/laggard/src/demo/recording");
    let (original, again) = (Report::of(&demo, &[]), through_otf2(&demo, ""));
    let [before, after] = [&original, &again].map(|report| report.finding("delay"));
    assert_eq!((&before["function"], &before["ranks"]), (&after["function"], &after["ranks"]));
    assert!((number(&after["seconds"]) / number(&before["seconds"]) - 1.0).abs() < 0.05);

    let paused = Mpi::any().job("counts.c").args("paused").run().succeeded();
    assert_otf2_gives_the_same_waits(&paused.recording());
}

#[test]
fn a_part_never_pairs_what_the_whole_did_not() {
    for name in ["random_2", "ring_halo", "wavefront"] {
        let (input, whole) = (scalasca(name), Report::of(&scalasca(name), &[]));
        let (length, all) = (number(&whole.0["run"]["seconds"]), waits(&whole));
        let window = format!("--from {}s --to {}s", 0.45 * length, 0.9 * length);
        for options in [window.clone(), "--ranks 1-2".into(), window + " --ranks 0,1"] {
            let part = through_otf2(&input, &options);
            let notices = part.notices();
            assert!(!notices.contains(&"unmatched_messages"), "{name} {options}: {notices:?}");
            assert!(!notices.contains(&"clock_corrected"), "{name} {options}: {notices:?}");
            assert_eq!(notices.contains(&"missing_ranks"), options.contains("--ranks"));
            if options.contains("--from") {
                assert!(number(&part.0["run"]["seconds"]) < 0.451 * length);
            }
            // In a call that waits for several, the wait for one that is left out hides the others.
            let total = |waits: &BTreeMap<String, f64>| waits.values().sum::<f64>();
            assert!(total(&waits(&part)) < total(&all), "{name} {options}");
        }
    }
}

#[test]
fn perfetto_has_nested_slices_arrows_inside_calls_and_counters() {
    let input = scalasca("ring_halo");
    let report = Report::of(&input, &[]);
    let (file, _folder) = exported(&input, "--format perfetto");
    let document: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let mut stacks = HashMap::<u64, (Vec<&str>, f64)>::new();
    let (mut arrows, mut counters, mut sends) = (HashMap::<u64, [f64; 2]>::new(), 0, 0);
    for event in document["traceEvents"].as_array().unwrap() {
        let phase = event["ph"].as_str().unwrap();
        counters += usize::from(phase == "C");
        let (Some(tid), Some(time)) = (event["tid"].as_u64(), event["ts"].as_f64()) else {
            continue;
        };
        let (stack, last) = stacks.entry(tid).or_default();
        assert!(std::mem::replace(last, time) <= time);
        match phase {
            "B" => stack.push(event["name"].as_str().unwrap()),
            "E" => sends += u64::from(stack.pop().unwrap() == "MPI_Isend"),
            _ => {
                let inside = if phase == "f" { "[received]" } else { "MPI_Isend" };
                assert_eq!(stack.last(), Some(&inside));
                let ends = arrows.entry(event["id"].as_u64().unwrap()).or_insert([f64::NAN; 2]);
                ends[usize::from(phase == "f")] = time;
            }
        }
    }
    assert!(stacks.values().all(|(stack, _)| stack.is_empty()));
    assert!(arrows.values().all(|[sent, received]| sent <= received));
    let messages: u64 = report.rows("messages").map(|row| row["count"].as_u64().unwrap()).sum();
    assert_eq!((arrows.len() as u64, sends), (messages, messages));
    assert!(counters > stacks.len());
}

#[test]
fn tables_agree_with_the_report_and_keep_to_the_part() {
    let input = scalasca("chain");
    let report = Report::of(&input, &[]);
    let (folder, _keep) = exported(&input, "--format csv --ranks 2");
    let waiting = table(&folder, "waits.csv");
    assert!(waiting.iter().all(|row| row["rank"] == "2"));
    let of_rank = report.rows("waits").filter(|row| row["rank"] == 2);
    assert_eq!(sum(&waiting, "seconds"), of_rank.map(|row| number(&row["seconds"])).sum::<f64>());
    let messages = table(&folder, "messages.csv");
    assert!(!messages.is_empty());
    assert!(messages.iter().all(|row| row["sender"] == "2" || row["receiver"] == "2"));

    let length = number(&report.0["run"]["seconds"]);
    let options = format!("--format csv --ranks 2 --from {}s --to {}s", 0.7 * length, 0.8 * length);
    let (folder, _keep) = exported(&input, &options);
    let timeline = table(&folder, "timeline.csv");
    assert!((sum(&timeline, "seconds") - 0.1 * length).abs() < 1e-8);
    assert!((sum(&timeline[..1], "start_seconds") - 0.7 * length).abs() < 1e-8);
    assert!(sum(&table(&folder, "calls.csv"), "seconds") <= 0.1 * length + 1e-8);
}

#[test]
fn nothing_is_replaced_unasked_and_the_input_never() {
    let refusal = |input: &Path, output: &Path, options, code| {
        let result = export(input, output, options);
        assert_eq!(result.status.code(), Some(code), "{options}");
        String::from_utf8(result.stderr).unwrap()
    };
    let input = scalasca("barrier");
    let (copy, folder) = exported(&input, "--format otf2");
    assert!(refusal(&input, &copy, "--format otf2", 1).contains("--overwrite"));
    stdout_of(export(&input, &copy, "--format otf2 --overwrite"));
    assert!(refusal(&copy, &copy, "--format otf2 --overwrite", 1).contains("the input"));
    let events = copy.join("traces/0.evt");
    assert!(refusal(&copy, &events, "--format perfetto --overwrite", 1).contains("the input"));
    let new = folder.path().join("new");
    assert!(refusal(&copy, &new, "--format csv --from 1h", 1).contains("lasts only"));
    assert!(refusal(&copy, &new, "--format csv --ranks 99", 1).contains("none of these ranks"));
    assert!(refusal(&copy, &new, "--format csv --to 5", 2).contains("50us"));
    assert!(!new.exists());
}
