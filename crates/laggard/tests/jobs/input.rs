//! Bad input gets one clear line, and partial input a result with a notice.

use std::path::Path;

use laggard_format::chunk::{self, Reader};
use tempfile::TempDir;

use crate::harness::{LAGGARD, Mpi, Outcome, compile, on_each_mpi, repository, shell};
use crate::report::Report;

#[track_caller]
fn check(outcome: &Outcome, code: i32, phrases: &[&str]) {
    assert_eq!(outcome.status.code(), Some(code));
    let [line] = outcome.said()[..] else { panic!("one line is wanted") };
    assert!(phrases.iter().all(|phrase| line.contains(phrase)), "{line}");
}

#[test]
fn a_missing_program_is_named() {
    for command in ["run", "record"] {
        let outcome = shell(r#""$0" "$1" -- ./nothing"#, &[command]);
        check(&outcome, 127, &["cannot find the program ./nothing", "check"]);
        assert_eq!(outcome.folder.path().read_dir().unwrap().count(), 0);
    }
    check(
        &shell(r#""$0" run -- "$1""#, &["a\u{1b}[2Jb\nc"]),
        127,
        &["cannot find the program a", "c;"],
    );
}

#[test]
fn what_is_no_recording_is_refused() {
    check(&shell(r#""$0" report nothing"#, &[]), 1, &["nothing does not exist", "give the folder"]);
    check(&shell(r#"touch a; "$0" report ."#, &[]), 1, &["is not a recording", "give the folder"]);
    check(
        &shell(r#"echo hello > rank-0.laggard; "$0" report ."#, &[]),
        1,
        &["not a file of a Laggard recording"],
    );
    check(
        &shell(r#"mkfifo rank-0.laggard; "$0" report ."#, &[]),
        1,
        &["not a file of a Laggard recording"],
    );
    let newer = r#"printf 'LAGGARD\0\143\0\0\0' > rank-0.laggard; "$0" report ."#;
    check(&shell(newer, &[]), 1, &["format version 99", "newer Laggard"]);
    assert_eq!(shell(r#""$0" report"#, &[]).status.code(), Some(2));
    assert_eq!(shell(r#""$0" run --max-size 100 -- true"#, &[]).status.code(), Some(2));
}

#[test]
fn a_recording_is_overwritten_only_when_asked() {
    on_each_mpi(|mpi| {
        let (launcher, program) = (mpi.tool("mpirun"), mpi.build("causes.c", &[]));
        for job in [
            r#""$0" run --no-report -o out $more -- "$1" -n $n "$2""#,
            r#""$1" -n $n "$0" record -o out $more -- "$2""#,
        ] {
            let again = |more: &str| {
                let script = format!("n=3; {job} && touch out/own && n=1 more={more} && {job}");
                shell(&script, &[&launcher, program.to_str().unwrap()])
            };
            let refused = again("");
            check(&refused, 1, &["out is in use", "--overwrite"]);
            assert_eq!(refused.report().whole().0["run"]["ranks"], 3);
            let replaced = again("--overwrite").succeeded();
            assert_eq!(replaced.report().whole().0["run"]["ranks"], 1);
            assert!(replaced.recording().join("own").exists());
        }
    });
}

#[test]
fn a_program_without_mpi_or_linked_statically_runs_and_is_explained() {
    check(&shell(r#""$0" run -- true"#, &[]), 0, &["never called MPI"]);
    let program = compile("cc", "nothing.c", &["-static"]);
    let (launcher, program) = (Mpi::any().tool("mpirun"), program.to_str().unwrap().to_owned());
    for job in [r#""$0" run -o out -- "$1" -n 1 "$2""#, r#""$1" -n 1 "$0" record -o out -- "$2""#] {
        check(
            &shell(job, &[&launcher, &program]),
            0,
            &["is linked statically", "shared MPI library"],
        );
    }
    let later = shell(r#""$0" record -o out -- "$1" 2>/dev/null; "$0" report out"#, &[&program]);
    check(&later, 1, &["is linked statically"]);
}

#[test]
fn the_jobs_of_one_script_are_kept_apart() {
    on_each_mpi(|mpi| {
        let [first, second] = [("causes.c", 3), ("counts.c", 2)]
            .map(|(source, ranks)| mpi.job(source).ranks(ranks).args("children").words().join(" "));
        let outcome =
            shell(r#""$0" run -o out -- sh -c "$1""#, &[&format!("{first}; {second}; {first}")])
                .succeeded();
        for (job, ranks, barriers) in [("1", 3, 0), ("2", 2, 1), ("3", 3, 0)] {
            let report = Report::of(&outcome.recording(), &["--job", job]);
            assert_eq!(report.notices(), ["several_jobs"]);
            assert_eq!(
                (report.0["run"]["ranks"].as_u64(), report.calls(0, "MPI_Barrier").0),
                (Some(ranks), barriers)
            );
        }
    });
}

#[test]
fn the_demo_finds_its_planted_imbalance_with_and_without_mpi() {
    let planted = "laggard::demo::refine on rank 0";
    on_each_mpi(|mpi| {
        assert!(
            shell(r#""$0" demo --launcher "$1""#, &[&mpi.tool("mpirun")])
                .succeeded()
                .stdout
                .contains(planted)
        )
    });
    let outcome = shell(r#"PATH=/nowhere "$0" demo"#, &[]);
    check(&outcome, 0, &["no MPI is installed"]);
    assert!(outcome.stdout.contains(planted));
}

/// A copy of the demo's recording, in which rank 1's file is changed.
fn demo_with(change: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>) -> TempDir {
    let (folder, original) =
        (TempDir::new().unwrap(), repository("crates/laggard/src/demo/recording"));
    let copy = |name: &str, bytes: Option<Vec<u8>>| {
        bytes.map(|bytes| std::fs::write(folder.path().join(name), bytes).unwrap())
    };
    let read = |name: &str| std::fs::read(original.join(name)).ok();
    copy("names.json", read("names.json"));
    copy("rank-0.laggard", read("rank-0.laggard"));
    copy("rank-1.laggard", read("rank-1.laggard").and_then(change));
    folder
}

#[test]
fn a_cut_damaged_or_missing_file_gives_the_rest_and_a_notice() {
    let sends = |folder: TempDir, notice| {
        let report = Report::of(folder.path(), &[]);
        assert!(report.notices().contains(&notice) && report.0["run"]["complete"] == false);
        [0, 1].map(|rank| report.calls(rank, "MPI_Sendrecv_replace").0)
    };
    let cut = sends(demo_with(|bytes| Some(bytes[..bytes.len() * 7 / 8].to_vec())), "incomplete");
    let flipped = demo_with(|mut bytes| {
        let place = bytes.len() * 7 / 8;
        bytes[place] ^= 1;
        Some(bytes)
    });
    assert!(cut[0] == 120 && (1..120).contains(&cut[1]), "{cut:?}");
    // The call that was open at the damage is lost with it.
    let flipped = sends(flipped, "damaged_file");
    assert!(flipped[0] == 120 && flipped[1] + 1 >= cut[1], "{flipped:?}");
    assert_eq!(sends(demo_with(|_| None), "missing_ranks"), [120, 0]);
    assert_eq!(sends(demo_with(|_| Some(Vec::new())), "unreadable_file"), [120, 0]);
}

/// Changes bytes inside chunks and fixes their checksums, as a faulty writer would.
fn garble(bytes: &[u8], seed: u64) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut random = |below: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % below
    };
    let (mut reader, mut out) = (Reader::new(bytes).unwrap(), chunk::file_header());
    while let Some(chunk) = reader.next_chunk().unwrap() {
        let mut payload = chunk.payload.to_vec();
        if payload[0] != b'{' && random(3) == 0 {
            payload[random(chunk.payload.len())] = random(256) as u8;
        }
        chunk::put(&mut out, chunk.kind, chunk.thread, &payload);
    }
    out
}

#[test]
fn garbled_records_never_crash_the_report() {
    let report = |folder: &Path| {
        std::process::Command::new(LAGGARD).arg("report").arg(folder).output().unwrap()
    };
    for seed in 0..60 {
        let output = report(demo_with(|bytes| Some(garble(&bytes, seed))).path());
        assert!(
            output.status.success(),
            "seed {seed}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

/// `ulimit -u` does not bind root, so a preloaded library refuses threads as the kernel then does.
#[test]
fn a_report_needs_no_more_threads_than_the_system_allows() {
    let limiter = compile("cc", "few_threads.c", &["-shared", "-fPIC"]);
    let job = Mpi::any().job("causes.c").args("chain").ranks(3).run().succeeded();
    let script = r#"limited() { THREADS_ALLOWED=$threads LD_PRELOAD=$limiter "$0" "$@"; }
        limiter=$1
        "$0" export "$2" --format otf2 -o trace || exit
        for input in "$2" trace; do
            "$0" report "$input" > expected || exit
            for threads in 0 1 2 3; do
                limited report "$input" > got && diff expected got || exit
            done
            threads=0
            limited report "$input" --html page.html > /dev/null &&
            limited export "$input" --format otf2 -o again --overwrite &&
            limited predict "$input" --add-latency 1us > /dev/null || exit
        done"#;
    let recording = job.recording();
    let outcome = shell(script, &[limiter.to_str().unwrap(), recording.to_str().unwrap()]);
    assert!(outcome.succeeded().stderr.contains("a thread was refused"));
}
