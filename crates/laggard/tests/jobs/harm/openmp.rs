//! OpenMP's constructs give what they would have, under both runtimes.

use crate::harness::{Mpi, shell};
use crate::teams::{RUNTIMES, Runtime, from_python};

#[test]
fn every_construct_gives_its_result_on_the_smallest_stacks() {
    for runtime in RUNTIMES {
        for case in ["constructs", "several_masters"] {
            let job = runtime.job("openmp.c", case).env("OMP_WAIT_POLICY", "passive");
            // LLVM's runtime needs more for itself.
            let stack = if matches!(runtime, Runtime::Gcc) { "32K" } else { "128K" };
            assert_eq!(job.env("OMP_STACKSIZE", stack).report().0["run"]["complete"], true);
        }
    }
}

#[test]
fn calls_are_redirected_however_they_are_bound() {
    for flag in ["-Wl,-z,now", "-fno-plt", "-no-pie"] {
        let program = Runtime::Gcc.build("openmp.c", &[flag]);
        let job = Mpi::debian("mpich").job_of(program).args("constructs").ranks(1);
        let report = job.env("OMP_WAIT_POLICY", "passive").report().whole();
        assert!(report.rows("waits").any(|row| row["kind"] == "wait_at_omp_lock"));
    }
}

#[test]
fn each_of_two_copies_of_the_runtime_keeps_its_own_regions() {
    // As a wheel does, this gives a library a copy of the runtime under another name.
    let script = r#"sed 's/libgomp\.so\.1/libgomp.so.9/' "$(gcc -print-file-name=libgomp.so.1)" >libgomp.so.9 &&
                    sed 's/libgomp\.so\.1/libgomp.so.9/' "$1" >second.so"#;
    let first = Runtime::Gcc.library("openmp.c");
    let copies = shell(script, &[&first]).succeeded();
    let folder = copies.folder.path().to_str().unwrap();
    let job = from_python("constructs", &format!("{first} {folder}/second.so {first}"));
    job.env("LD_LIBRARY_PATH", folder).env("OMP_WAIT_POLICY", "passive").report();
}

#[test]
fn a_rank_that_ends_in_a_region_has_no_serial_section() {
    for runtime in RUNTIMES {
        let outcome =
            runtime.job("openmp.c", "exit_in_region").env("OMP_WAIT_POLICY", "passive").run();
        assert!(!outcome.status.success());
        assert!(outcome.report().rows("findings").all(|finding| finding["nature"] != "serial"));
    }
}

#[test]
fn a_flood_of_threads_is_followed_only_in_part_and_says_so() {
    let outcome = Runtime::Gcc.job("openmp.c", "short_threads").run().succeeded();
    assert!(outcome.report().notices().contains(&"unsampled_threads"));
}
