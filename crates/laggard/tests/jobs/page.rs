//! Where the page and other results are written, and where they must not be.

use crate::harness::{Outcome, repository, shell};

/// Runs a script beside a copy of an OTF2 archive, `trace`, and of a recording, `demo`.
fn beside_inputs(script: &str) -> Outcome {
    let inputs = ["tests/data/scalasca/chain", "crates/laggard/src/demo/recording"].map(repository);
    let script = format!(r#"cp -r "$1" trace && cp -r "$2" demo || exit 99; {script}"#);
    shell(&script, &inputs.each_ref().map(|input| input.to_str().unwrap()))
}

fn read(outcome: &Outcome, file: &str) -> String {
    std::fs::read_to_string(outcome.folder.path().join(file)).unwrap()
}

#[test]
fn the_page_comes_beside_the_same_report_and_replaces_an_older_page() {
    let script = r#"$0 report trace --json > plain.json && $0 report demo --html page > /dev/null &&
        $0 report trace --json --html page | cmp - plain.json"#;
    let page = read(&beside_inputs(script).succeeded(), "page");
    assert!(page.contains("<code>extra</code> on rank 0."));
}

#[test]
fn no_file_of_the_input_is_overwritten() {
    let script = r#"mv trace/traces.otf2 trace/traces.html; ln -s trace/traces/0.evt link.html
        ln demo/rank-0.laggard hard.html; echo notes > notes.txt
        sums() { find trace demo notes.txt -type f | sort | xargs cksum; }; sums > before
        for file in trace/traces.html trace/traces.def link.html trace/traces notes.txt; do
            $0 report trace/traces.html --html $file && exit 1
        done
        for file in demo/rank-0.laggard demo/../demo/rank-7.laggard demo/names.json nowhere/a.html; do
            $0 report demo --html $file && exit 1
        done
        $0 report demo --html hard.html > /dev/null 2>&1 && sums | cmp - before"#;
    let outcome = beside_inputs(script).succeeded();
    assert!(outcome.stdout.is_empty() && outcome.said().len() == 9);
    assert!(outcome.said()[..8].iter().all(|line| line.contains("the name of a new file")));
}

#[test]
fn a_part_needs_a_page_and_must_hold_something() {
    assert_eq!(beside_inputs("$0 report trace --ranks 1").status.code(), Some(2));
    let late = beside_inputs("$0 report trace --html a.html --from 1h");
    assert!(late.status.code() == Some(1) && late.said()[0].contains("the run lasts only"));
    assert!(!late.folder.path().join("a.html").exists());
}

#[test]
fn a_page_that_cannot_be_written_leaves_the_status_and_the_report() {
    // The first run unpacks the probe, which would not fit either.
    let script = "$0 run -o first --no-report -- sleep 0.1
        ulimit -S -f 50; $0 run -o out -- sh -c 'sleep 1; exit 7'";
    let full = shell(script, &[]);
    assert!(full.status.code() == Some(7) && full.stderr.contains("Peak memory"));
    assert!(full.said().iter().any(|line| line.contains("cannot write the page")));
    assert_eq!(full.recording().read_dir().unwrap().count(), 1, "no draft is left");

    let script = "mkdir out; echo mine > out/report.html; $0 run -o out -- sleep 1";
    let taken = shell(script, &[]).succeeded();
    assert!(taken.stderr.contains("Peak memory") && taken.stderr.contains("is not Laggard's"));
    assert_eq!(read(&taken, "out/report.html"), "mine\n");
}

#[test]
fn a_recording_that_is_replaced_takes_its_page_with_it() {
    let script = "$0 run -o out -- sleep 1 && test -s out/report.html &&
        $0 run -o out --overwrite --no-report -- sleep 0.1 && test ! -e out/report.html";
    shell(script, &[]).succeeded();
}

#[test]
fn no_other_command_writes_over_an_input_either() {
    let script = r#"echo why > demo/not-recorded.txt; echo notes > notes.txt; ln -s demo/names.json link
        sums() { find trace demo notes.txt -type f | sort | xargs cksum; }; sums > before
        for command in 'export --format perfetto' sensitivity; do
            for file in demo/names.json demo/not-recorded.txt demo/rank-7.laggard link; do
                $0 $command demo --overwrite -o $file && exit 1
            done
            $0 $command trace --overwrite -o trace/traces.def && exit 1
            $0 $command trace -o notes.txt && exit 1
        done
        sums | cmp - before && $0 sensitivity demo -o saved && $0 sensitivity trace -o saved"#;
    let outcome = beside_inputs(script).succeeded();
    assert_eq!(outcome.said().iter().filter(|line| line.contains("give another -o")).count(), 12);
}
