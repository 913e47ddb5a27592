//! With no memory, thread or descriptor left, the job goes on.

use crate::harness::{LAGGARD, Mpi, Outcome, shell, skip};

fn exhaust(case: &str) -> Outcome {
    let mpi = Mpi::any();
    let job = mpi.job_of(mpi.build("exhaustion.c", &["-pthread"])).args(case).ranks(1);
    job.options("--no-report").run().succeeded()
}

#[test]
fn without_memory_the_recording_stops_with_one_line() {
    let outcome = exhaust("memory");
    let [line] = outcome.said()[..] else { panic!("one line is enough") };
    assert!(line.contains("rank 0 goes on unrecorded: there is no memory left"));
    let report = outcome.report();
    assert!(report.calls(0, "MPI_Send").0 >= 1);
    assert!(report.notices().contains(&"probe_exhausted"));
}

#[test]
fn without_descriptors_all_calls_are_still_recorded() {
    assert_eq!(exhaust("descriptors").report().calls(0, "MPI_Send").0, 2_000_001);
}

/// Runs a command as a user who has no other processes, and may have this many threads. In it,
/// `./laggard` is Laggard and `./app` is `exhaustion.c`. `None` where there can be no such user.
fn with_threads(limit: u32, command: &str) -> Option<Outcome> {
    if !rustix::process::getuid().is_root() {
        skip("only root can become a user without processes");
        return None;
    }
    let program = Mpi::debian("mpich").build("exhaustion.c", &["-pthread"]);
    let user = 200_000 + std::process::id() % 10_000 * 100 + limit;
    let script = format!(
        "chmod 777 . && cp {LAGGARD} laggard && cp $1 app &&
         HOME=$PWD XDG_CACHE_HOME=$PWD UCX_TLS=self exec setpriv --reuid={user} --regid={user} \
         --clear-groups prlimit --nproc={limit} {command}"
    );
    Some(shell(&script, &[program.to_str().unwrap()]))
}

#[test]
fn the_application_gets_every_thread_that_it_would_have_had() {
    let Some(bare) = with_threads(12, "./app threads") else { return };
    let record = "env PMI_RANK=0 ./laggard record -o out -- env -u PMI_RANK ./app threads";
    let Some(recorded) = with_threads(12, record) else { return };
    let recorded = recorded.succeeded();
    assert_eq!(recorded.figure("threads"), bare.succeeded().figure("threads"));
    let [line] = recorded.said()[..] else { panic!("one line is enough") };
    assert!(line.contains("ulimit -u"));
}

#[test]
fn run_works_or_says_why_whatever_the_limit_on_threads() {
    for limit in 1..=7 {
        let Some(outcome) = with_threads(limit, "./laggard run -o out -- ./app none") else {
            return;
        };
        assert!(!outcome.stderr.contains("panicked"));
        match limit {
            1 => assert!(outcome.said()[0].contains("ulimit -u")),
            7 => assert_eq!(outcome.succeeded().report().calls(0, "MPI_Send").0, 1),
            _ => {}
        }
    }
}
