//! The functions of files, in each place where standing in for them could do harm.

use crate::files::{files, total};
use crate::harness::Mpi;

#[test]
fn results_and_errno_are_the_same_also_for_bad_arguments() {
    let job = files(&Mpi::any(), "errors");
    assert_eq!(job.run().succeeded().stdout, job.run_bare().succeeded().stdout);
}

#[test]
fn a_thread_is_cancelled_in_file_io_where_it_would_have_been() {
    files(&Mpi::any(), "cancellation").report().whole();
}

#[test]
fn signal_handlers_and_threads_use_files_at_once_and_all_is_counted() {
    let outcome = files(&Mpi::any(), "handlers").run().succeeded();
    let report = outcome.report();
    let rounds = outcome.figure("rounds") as u64;
    assert!(rounds > 6000);
    let counted = ["opens", "writes", "bytes_written"].map(|column| total(&report, "", column));
    assert_eq!(counted, [rounds, 2 * rounds, 3 * rounds]);
}

#[test]
fn a_nearly_full_stack_is_enough_for_a_new_file() {
    assert_eq!(total(&files(&Mpi::any(), "small_stack").report(), "", "writes"), 2);
}

#[test]
fn a_child_of_fork_or_vfork_leaves_its_parents_counts_alone() {
    let report = files(&Mpi::any(), "children").report();
    assert_eq!(total(&report, "parent", "bytes_written"), 3);
    assert_eq!(
        ["bytes_written", "reads", "opens"].map(|column| total(&report, "", column)),
        [3, 0, 2]
    );
}
