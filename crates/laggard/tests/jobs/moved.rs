//! Recordings as people move them: in subfolders by node, and as tar files.

use crate::harness::{Outcome, repository, shell};

/// Runs a script beside the recording `out` and its report `plain`. `same INPUT` compares with that.
fn beside_recording(script: &str) -> Outcome {
    let script = format!(
        r#"set -e; cp -r "$1/recordings/v1/delay" out; $0 report out --json > plain
        mkdir tmp; export TMPDIR=$PWD/tmp; same() {{ $0 report "$1" --json | cmp - plain; }}
        {script}
        rmdir tmp"#
    );
    shell(&script, &[repository("tests/data").to_str().unwrap()]).succeeded()
}

#[test]
fn subfolders_by_node_give_the_same_report() {
    beside_recording(
        r#"mkdir -p nodes/a/tmp/out "nodes/b c/tmp/out" half/b
        cp out/rank-0* out/names.json nodes/a/tmp/out; cp out/rank-1* "nodes/b c/tmp/out"; same nodes
        cp out/rank-0* out/names.json half; cp out/rank-1* half/b; cp -r "$1/recordings/v2/lock" half/old
        same half
        mkdir copies; cp -r out copies/a; cp -r out copies/b; same copies
        cp -r "$1/recordings/v2/lock" out/old; same out"#,
    );
}

#[test]
fn a_folder_of_recordings_is_not_taken_for_one() {
    let outcome = beside_recording(r#"cp -r "$1/recordings/v2/lock" .; $0 report . && exit 1"#);
    assert!(outcome.said()[0].contains("several recordings, such as ./lock and ./out"));
}

#[test]
fn a_tar_file_gives_the_same_report() {
    beside_recording(
        r#"tar -cf a.tar out; same a.tar
        tar -C out -czf b.TGZ .; same b.TGZ
        tar -Pczf c.tar.gz "$PWD/out" plain; same c.tar.gz
        cp a.tar unzipped.tar.gz; same unzipped.tar.gz
        mkdir -p nodes/a nodes/b; cp out/rank-0* out/names.json nodes/a; cp out/rank-1* nodes/b
        echo shadow > nodes/._rank-0.laggard; tar -czf d.tgz nodes; same d.tgz
        $0 compare a.tar d.tgz; $0 report a.tar --html a.html
        tar -C "$1/scalasca" -czf trace.tgz chain; $0 report "$1/scalasca/chain" --json > plain; same trace.tgz"#,
    );
}

#[test]
fn a_tar_file_that_is_cut_short_gives_a_result_and_a_notice() {
    let outcome = beside_recording(
        "tar -cf whole.tar out/names.json out/rank-0.laggard out/rank-1.laggard
        head -c $(($(cat out/* | wc -c) - 500)) whole.tar > cut.tar; $0 report cut.tar --json",
    );
    assert!(outcome.stdout.contains(r#""code":"damaged_archive""#));
}

#[test]
fn a_tar_file_writes_nothing_outside_and_not_too_much() {
    let outcome = beside_recording(
        r#"tar -Pcf up.tar --transform 's,^,../../,' out; mv out kept; same up.tar; test ! -e out
        mkdir target; ln -s "$PWD/target" out; tar -cf link.tar out
        tar -rf link.tar --transform s,kept,out, kept; same link.tar; rmdir target
        truncate -s 1T rank-0.laggard; tar -Scf bomb.tar rank-0.laggard; rm rank-0.laggard
        echo nonsense > text.tar; tar -cf other.tar plain
        for input in bomb.tar 'up.tar --max-unpacked 1kB' text.tar other.tar; do $0 report $input && exit 1; done"#,
    );
    let causes = ["more than 256 MiB", "--max-unpacked", "no tar file", "holds no recording"];
    assert_eq!(outcome.said().len(), causes.len());
    assert!(outcome.said().iter().zip(causes).all(|(line, cause)| line.contains(cause)));
}
