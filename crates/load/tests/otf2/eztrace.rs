//! An archive that EZTrace writes of a real job.

use std::process::Command;

use laggard_analysis::WaitKind;
use laggard_load::find_otf2_anchor;
use tempfile::tempdir;

use crate::found::assert_calls_as_printed;
use crate::{codes, load, notice, report, traces};

#[test]
fn an_eztrace_archive_is_analysed_as_far_as_its_records_allow() {
    let folder = tempdir().unwrap();
    let source = traces::repository().join("crates/load/tests/otf2/eztrace_job.c");
    let mut build = Command::new("mpicc.openmpi");
    build.args(["-Wall", "-Wextra", "-Werror", "-o", "job"]).arg(source);
    traces::output(build.current_dir(&folder));
    let mut job = Command::new("mpirun.openmpi");
    job.args("--oversubscribe --timeout 120 -n 3 eztrace -t openmpi ./job".split(' '));
    job.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    traces::output(job.current_dir(&folder));

    let anchor = find_otf2_anchor(&folder.path().join("job_trace")).unwrap().unwrap();
    let run = load(&anchor);
    // EZTrace divides the positive 32-bit numbers evenly among the ranks.
    assert_calls_as_printed(&run, &anchor, |location| location as u32 / (i32::MAX as u32 / 3));
    assert_eq!(codes(&run), ["requests_not_completed", "calls_without_records"]);
    assert!(notice(&run, "calls_without_records").contains("MPI_Sendrecv"));
    assert!(run.complete && run.processes.iter().all(|process| process.clock.unaligned));

    // Whatever the clocks and the load, nearly all of the receive's own time was waiting.
    let report = report(run);
    let receive = report.calls.iter().find(|call| &*call.function == "MPI_Recv").unwrap();
    let late = report.waits.iter().filter(|wait| wait.kind == WaitKind::LateSender);
    let waited: f64 = late.inspect(|wait| assert_eq!(wait.rank, 1)).map(|wait| wait.seconds).sum();
    assert!(waited > 0.5 * receive.seconds && waited <= receive.seconds, "{waited} {receive:?}");
    let sends = report.calls.iter().filter(|call| &*call.function == "MPI_Send");
    assert_eq!(sends.map(|call| call.bytes_sent).collect::<Vec<_>>(), [4, 0, 0]);
}
