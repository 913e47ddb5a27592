//! Recording a job of more ranks than the machine has cores.

use crate::harness::{Job, Mpi};

fn job(ranks: u32) -> Job {
    Mpi::debian("openmpi").job("../../../../workloads/many_ranks.c").ranks(ranks)
}

#[test]
fn messages_are_matched_in_large_communicators_of_any_order() {
    let report = job(36).args("split").report().whole();
    assert!((0..36).all(|rank| report.calls(rank, "MPI_Isend") == (6, 24)));
}

#[test]
fn a_ranks_file_and_memory_do_not_grow_with_the_job() {
    let [few, many] = [4, 32].map(|ranks| {
        let outcome = job(ranks).options("--no-mpi-memory --sampling off").run().succeeded();
        let bare = job(ranks).run_bare().succeeded().figure("private_kib");
        let file = outcome.recording().join("rank-1.laggard").metadata().unwrap().len();
        (file as f64, outcome.figure("private_kib") - bare)
    });
    assert!(many.0 < 2.0 * few.0 && many.1 < few.1 + 512.0, "{few:?} and {many:?}");
}
