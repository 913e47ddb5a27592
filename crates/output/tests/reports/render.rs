//! Reports as the user sees them.

use std::path::Path;

use laggard_analysis::Options;
use laggard_diagnose::diagnose;
use laggard_model::RegionKind;
use laggard_output::{
    FindingRow, Report, ReportNotice, StackFrame, StoppedRanks, sanitise, write_json, write_text,
};

use crate::job::{Job, MS, check};

const HOSTILE: &str = "a\u{1b}[2Jb\nc\u{7f}d\u{9b}e\u{202e}f é";

fn chain() -> Report {
    let anchor =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/scalasca/chain/traces.otf2");
    let mut run = laggard_load::load_otf2(&anchor, &|_, _| ()).unwrap();
    Report::from(diagnose(&mut run, &Options::default(), &|_, _| ()))
}

fn render(write: fn(&Report, &mut Vec<u8>) -> std::io::Result<()>, report: &Report) -> String {
    let mut out = Vec::new();
    write(report, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn the_text_is_one_screen_that_names_cause_cost_place_and_remedy() {
    let text = render(write_text, &chain());
    assert!(
        text.lines().count() <= 24 && text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = [
        "Outside MPI: 33% (load balance 50%, communication 67%)",
        "Lost to waiting: 482 ms, of which the findings leave",
        "Hot spots:",
        "1. extra on rank 0 causes 371 ms of waiting",
        "at cases.c:15",
        "shows up at MPI_Recv in chain, on ranks 1-3",
        "Try: Change the order",
    ];
    expected.iter().for_each(|part| assert!(words.contains(part), "no {part:?} in\n{text}"));
}

#[test]
fn the_json_has_the_documented_fields() {
    let json: serde_json::Value = serde_json::from_str(&render(write_json, &chain())).unwrap();
    let objects = [
        (
            "",
            "schema_version notices unexplained_seconds threads mpi_memory stopped critical_imbalance",
        ),
        ("/run", "ranks seconds complete mpi_library"),
        ("/efficiency", "parallel load_balance communication waiting_seconds"),
        ("/findings/0", "kind message advice ranks seconds function"),
        ("/calls/0", "function rank count seconds bytes_sent"),
        ("/waits/0", "kind path rank seconds wrong_order_seconds indirect_seconds point_to_point"),
        ("/delays/0", "kind path rank short_term_seconds long_term_seconds"),
        ("/critical_path/0", "path rank seconds"),
    ];
    for (object, fields) in objects {
        for field in fields.split(' ') {
            assert!(json.pointer(&format!("{object}/{field}")).is_some(), "no {object}/{field}");
        }
    }
    assert_eq!(json["waits"][0]["kind"], "late_sender");
    assert_eq!(json["waits"][0]["path"], serde_json::json!(["app", "main", "chain", "MPI_Recv"]));
}

#[test]
fn a_finding_on_much_memory_keeps_its_advice_on_the_screen_behind_any_others() {
    let text_with = |bytes| {
        let mut report = chain();
        report.findings = vec![report.findings[0].clone(); 4];
        report.findings.push(FindingRow {
            message: "Rank 0 leaked.".into(),
            advice: "Free them.".into(),
            bytes: Some(bytes),
            ..FindingRow::default()
        });
        render(write_text, &report)
    };
    let text = text_with(300 << 20);
    assert!(
        text.contains("Rank 0 leaked.\nTry: Free them.") && text.lines().count() <= 24,
        "{text}"
    );
    assert!(!text_with(3 << 20).contains("leaked"));
}

/// As much of everything as a report can have, all of it hostile text.
fn crowded() -> Report {
    let text = || format!("{HOSTILE} {}", "x".repeat(5000));
    let stack = vec![StackFrame { function: text(), source: Some(text()), is_offset: false }; 100];
    let mut report = chain();
    report.run.program = Some(HOSTILE.into());
    report.findings =
        vec![
            FindingRow { message: text(), advice: text(), seconds: 1.0, ..FindingRow::default() };
            9
        ];
    report.notices = vec![ReportNotice::new("code", text()); 9];
    report.stopped =
        vec![StoppedRanks { ranks: vec![1], message: text(), stack, ..StoppedRanks::default() }; 9];
    report
}

#[test]
fn text_from_the_job_cannot_act_on_a_terminal() {
    assert_eq!(sanitise(HOSTILE), r"a\u{1b}[2Jb\nc\u{7f}d\u{9b}e\u{202e}f é");
    let (text, json) = (render(write_text, &crowded()), render(write_json, &crowded()));
    assert!(text.lines().chain(json.lines()).all(|line| sanitise(line) == line));
    assert!(!text.contains("b\nc"));
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["run"]["program"], HOSTILE);
}

#[test]
fn a_crowded_report_is_cut_short_and_says_so() {
    let text = render(write_text, &crowded());
    assert!(text.len() < 15_000, "{}", text.len());
    for part in ["6 more findings", "3 more notes", "5 more stopped ranks", "94 more frames"] {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[test]
fn offsets_in_place_of_names_are_explained() {
    assert!(!render(write_text, &chain()).contains("--debug-dir"));
    let mut job = Job::new(2);
    let region = job.run.tree.region("pw.x+0x4a26f0", RegionKind::Function);
    let path = job.run.tree.child(None, region);
    let segment = job.work(0, "solve", 10 * MS);
    job.timeline(0).activities[segment.index()] = path.into();
    job.barrier();
    assert!(render(write_text, &check(&job.finish())).contains("--debug-dir"));
}
