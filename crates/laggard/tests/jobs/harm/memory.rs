//! Accounting for memory works beside other allocators and patchers, or says that it cannot.

use crate::harness::{Mpi, on_each_mpi, shell};
use crate::memory::{figure, owners, planted};

const ALLOCATORS: [&str; 2] = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"];

#[test]
fn threads_forks_and_signal_handlers_leave_the_books_even() {
    on_each_mpi(|mpi| {
        let outcome = planted(mpi, "stress").run().succeeded();
        assert!(!outcome.stdout.contains("ucx_heard 0"));
        let report = outcome.report().whole();
        let kept = figure(&report, 0, "end_heap_bytes") - figure(&report, 0, "start_heap_bytes");
        assert!(kept.abs() < 500_000.0, "{kept}");
        assert!(!report.has_finding("mpi_memory"));
    });
}

#[test]
fn ucx_still_hears_of_unmapped_pages_with_either_kind_of_hook() {
    // With its own allocator as well, UCX 1.13 hangs in `reloc` mode, also without Laggard.
    let job = planted(&Mpi::debian("mpich"), "stress");
    let job = job.env("UCX_MEM_MALLOC_HOOKS", "n").env("UCX_MEM_MALLOC_RELOC", "n");
    for mode in ["bistro", "reloc"] {
        let job = job.clone().env("UCX_MEM_MMAP_HOOK_MODE", mode);
        let outcome = job.run().succeeded();
        assert_eq!(outcome.stdout, job.run_bare().succeeded().stdout);
        assert!(mode == "reloc" || outcome.stdout.contains("ucx_heard 1"));
        assert_eq!(outcome.report().notices().contains(&"mpi_mappings_unseen"), mode == "reloc");
    }
}

#[test]
fn other_allocators_after_the_probe_are_accounted_for_to_the_byte() {
    let mpi = Mpi::all().pop().unwrap();
    for allocator in ALLOCATORS {
        let outcome = owners(&mpi, &[]).env("LD_PRELOAD", allocator).run().succeeded();
        assert!(!outcome.stderr.contains("cannot be preloaded"), "scripts/test installs it");
        planted(&mpi, "stress").env("LD_PRELOAD", allocator).report().whole();
    }
    // As MVAPICH2 does, the library itself brings the allocator.
    owners(&mpi, &["-DOWN_ALLOCATOR"]).report();
}

#[test]
fn an_allocator_before_the_probe_gets_a_notice() {
    let mpi = Mpi::all().pop().unwrap();
    let linked = mpi.build("memory.c", &["-pthread", "-ldl", "-fno-builtin", "-DOWN_ALLOCATOR"]);
    assert_eq!(mpi.job_of(linked).args("stress").report().notices(), ["mpi_heap_unseen"]);
    let program = mpi.build("memory.c", &["-pthread", "-ldl"]);
    let rank = format!("LD_PRELOAD={}:$LD_PRELOAD exec {} pairs", ALLOCATORS[0], program.display());
    let outcome =
        shell(r#""$0" run -o out -- "$1" -n 2 sh -c "$2""#, &[&mpi.tool("mpirun"), &rank]);
    let report = outcome.succeeded().report();
    assert_eq!(report.notices(), ["mpi_heap_unseen"]);
    assert!(figure(&report, 0, "peak_mapped_bytes") > 0.0);
}

#[test]
fn a_library_that_uses_new_gets_a_notice_only_beside_an_allocator_that_answers_it() {
    let mpi = Mpi::all().pop().unwrap();
    let library = mpi.build("libmpi_extra.c", &["-shared", "-fPIC", "-DUSES_NEW", "-lstdc++"]);
    for (allocator, notices) in [("", &[][..]), (ALLOCATORS[0], &["mpi_new_unseen"])] {
        let preload = format!("{allocator} {}", library.display());
        assert_eq!(planted(&mpi, "pairs").env("LD_PRELOAD", &preload).report().notices(), notices);
    }
}

#[test]
fn a_sanitizer_starts_and_still_finds_nothing() {
    let mpi = Mpi::all().pop().unwrap();
    let program = mpi.build("memory.c", &["-pthread", "-ldl", "-fsanitize=address"]);
    // MPICH 5 reads past a block with `memcpy` in `MPI_Init`.
    let options = "detect_leaks=0:replace_intrin=0";
    let report = mpi.job_of(program).args("pairs").env("ASAN_OPTIONS", options).report();
    assert!(figure(&report.whole(), 0, "peak_heap_bytes") > 0.0);
}
