//! `report --distributed`, and inputs that do not fit in memory.

use std::path::Path;

use laggard_mpi::World;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Mpi, Outcome, compile, execute, on_each_mpi, repository, shell};
use crate::report::{Report, assert_alike, number};
use crate::testbed::Testbed;

const PATTERNS: &str = "../../../../workloads/patterns.c";

fn trace(name: &str) -> String {
    let folder = repository("tests/data/scalasca").join(name);
    folder.canonicalize().unwrap().to_str().unwrap().to_owned()
}

/// Runs a script in which `$MPIRUN` is the launcher, and `halo` is a trace of 40 ranks.
fn beside_halo(mpi: &Mpi, script: &str) -> Outcome {
    let source = "../../../../workloads/halo_trace.c";
    let generator = compile("cc", source, &["-lopen-trace-format2"]);
    let script = format!("MPIRUN=$1; $2 halo 40 2000 7 > /dev/null; {script}");
    shell(&script, &[&mpi.tool("mpirun"), generator.to_str().unwrap()])
}

#[track_caller]
fn check_printed(outcome: Outcome, input: &Path, options: &[&str]) {
    let outcome = outcome.succeeded();
    let together: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_alike(&together, &Report::of(&outcome.folder.path().join(input), options).0);
}

fn distributed(mpi: &Mpi, processes: u32, input: &Path) -> Outcome {
    let script = format!("$1 -n {processes} $0 report $2 --distributed --json");
    shell(&script, &[&mpi.tool("mpirun"), input.to_str().unwrap()])
}

#[test]
fn any_number_of_processes_gives_the_report_of_one() {
    on_each_mpi(|mpi| {
        let job = mpi.job(PATTERNS).args("sendrecv 50 100 8").run().succeeded();
        for processes in [1, 3] {
            check_printed(distributed(mpi, processes, &job.recording()), &job.recording(), &[]);
        }
        let outcome = beside_halo(mpi, "$MPIRUN -n 4 $0 report halo --distributed --json");
        check_printed(outcome, "halo".as_ref(), &[]);
    });
}

#[test]
fn communicators_and_piles_of_messages_are_the_same_in_shares() {
    let mpi = Mpi::debian("openmpi");
    for job in [mpi.job("waits.c"), crate::memory::planted(&mpi, "started_early")] {
        let outcome = job.run().succeeded();
        outcome.report().check_in_shares(&outcome.recording());
    }
}

#[test]
fn a_window_and_a_page_can_be_had_too() {
    let script = "$MPIRUN -n 2 $0 report halo --distributed --json --from 50ms --to 90ms &&
        $MPIRUN -n 2 $0 report halo --distributed --html page.html > text";
    let outcome = beside_halo(&Mpi::any(), script);
    let read = |name| std::fs::read_to_string(outcome.folder.path().join(name)).unwrap();
    assert_eq!(read("text").matches("refine on rank 7 causes").count(), 1);
    assert!(read("page.html").contains("The page has no timeline"));
    check_printed(outcome, "halo".as_ref(), &["--from", "50ms", "--to", "90ms"]);
}

#[test]
fn the_processes_may_be_on_several_hosts() {
    let Some(testbed) = Testbed::up() else { return };
    on_each_mpi(|mpi| {
        let input = trace("skew_wavefront");
        let script = format!("$MPIRUN $LAGGARD report {input} --distributed --json");
        check_printed(testbed.run(mpi, 3, "", &script), input.as_ref(), &[]);
    });
}

#[test]
fn an_error_on_any_process_ends_all_with_one_message() {
    on_each_mpi(|mpi| {
        let alone = "$MPIRUN -n 2 $0 report halo --distributed : -n 1 $0 report halo --distributed --max-memory 16MiB";
        let on_all = "$MPIRUN -n 3 $0 report absent --distributed";
        let unjoined = "$MPIRUN -n 3 $0 report halo --distributed --mpi-library /absent.so";
        let one_unjoined = "$MPIRUN -n 1 $0 report halo --distributed : -n 1 $0 report halo --distributed --mpi-library /absent.so";
        for (script, words) in [
            (alone, "process 2: the analysis needs"),
            (on_all, "absent does not exist"),
            (unjoined, "/absent.so"),
            (one_unjoined, "/absent.so"),
        ] {
            let outcome = beside_halo(mpi, script);
            assert!(!outcome.status.success() && !outcome.stdout.contains("Efficiency"));
            assert!(matches!(outcome.said()[..], [only] if only.contains(words)));
        }
    });
}

/// The test starts itself as two ranks.
#[test]
fn more_than_2_gib_go_in_one_exchange() {
    const LENGTH: usize = (1 << 31) + 12_345;
    let Some(library) = std::env::var_os("LAGGARD_TEST_EXCHANGE") else {
        let test = std::env::current_exe().unwrap();
        for (mpi, library) in [("openmpi", "libmpi.so.40"), ("mpich", "libmpich.so.12")] {
            let launcher = Mpi::debian(mpi).tool("mpirun");
            let words =
                [&launcher, "-n", "2", test.to_str().unwrap(), "more_than_2_gib", "--nocapture"];
            let variables = [("LAGGARD_TEST_EXCHANGE".to_owned(), library.to_owned())];
            let outcome = execute(TempDir::new().unwrap(), &words, &variables).succeeded();
            assert!(outcome.stdout.contains("all has come"));
        }
        return;
    };
    let (world, mut bytes) = (World::init_funneled(library.as_ref()).unwrap(), vec![0u8; LENGTH]);
    let marks = || (0..LENGTH).rev().step_by(99_999_989).zip(1..);
    assert_eq!(world.swap_words(&[LENGTH as u64; 2]).unwrap(), [LENGTH as u64; 2]);
    if world.rank() == 0 {
        marks().for_each(|(at, mark)| bytes[at] = mark);
        world.swap_bytes(&[&[], &bytes], &mut []).unwrap();
    } else {
        world.swap_bytes(&[], &mut [&mut bytes]).unwrap();
        assert!(marks().all(|(at, mark)| bytes[at] == mark));
        println!("all has come");
    }
    world.finalize().unwrap();
}

#[test]
fn a_trace_too_large_for_the_cgroup_is_refused_with_the_ways_out() {
    let script = "mkdir -p proc/self sys/fs/cgroup/job; echo 0::/job > proc/self/cgroup
        echo 33554432 > sys/fs/cgroup/job/memory.max; export LAGGARD_TEST_MACHINE=$PWD
        $0 report halo; test $? = 1 && $0 report halo --from 0.1s --to 0.12s &&
        $0 report halo --from 0.1s --to 0.11s --html page.html > /dev/null";
    let outcome = beside_halo(&Mpi::any(), script).succeeded();
    let parts =
        ["needs about 4", "the cgroup's limit of 32.0 MiB", "--from and --to", "--distributed"];
    assert!(parts.iter().all(|part| outcome.said()[0].contains(part)));
    assert!(outcome.stdout.contains("refine on rank 7 causes"));
}

#[test]
fn a_limit_on_addresses_is_heeded_too() {
    let outcome = beside_halo(&Mpi::any(), "ulimit -d 50000; $0 report halo");
    assert!(outcome.status.code() == Some(1) && outcome.said()[0].contains("`ulimit -v` or `-d`"));
}

#[test]
fn a_window_of_a_recording_has_the_calls_and_the_waiting_of_that_time() {
    let job = Mpi::any().job("causes.c").args("chain").ranks(3).run().succeeded();
    let whole = job.report();
    let (end, main) =
        (number(&whole.0["run"]["seconds"]), number(&whole.0["efficiency"]["seconds"]));
    let finalize = whole.rows("calls").filter(|row| row["function"] == "MPI_Finalize");
    let finalize = finalize.map(|row| number(&row["seconds"])).fold(f64::MAX, f64::min);
    let (recording, middle) = (job.recording(), format!("{}s", end - finalize - main / 2.0));
    let halves = ["--to", "--from"].map(|side| Report::of(&recording, &[side, &middle]));
    let count =
        |report: &Report| report.rows("calls").map(|row| number(&row["count"])).sum::<f64>();
    let waiting = |report: &Report| number(&report.0["efficiency"]["waiting_seconds"]);
    // A call that reaches across the middle is in both, and its waiting in neither.
    assert!((0.0..=3.0).contains(&(count(&halves[0]) + count(&halves[1]) - count(&whole))));
    let share = (waiting(&halves[0]) + waiting(&halves[1])) / waiting(&whole);
    assert!((0.5..1.01).contains(&share) && halves.iter().all(|half| count(half) > 6.0), "{share}");
    assert!(halves.iter().all(|half| !half.notices().contains(&"clock_corrected")));
}
