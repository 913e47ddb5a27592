//! File I/O: the counts, and the findings on the exam's cases.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Job, Mpi, compile, on_each_mpi, repository, shell};
use crate::report::{Report, number};

/// A case of `files.c` on one rank. It is bound at once, since lazy binding needs much stack.
pub fn files(mpi: &Mpi, case: &str) -> Job {
    let program = mpi.build("files.c", &["-pthread", "-Wl,-z,now", "-D_FORTIFY_SOURCE=2"]);
    mpi.job_of(program).args(case).ranks(1).options("--no-report")
}

/// The name of a row's file, if that is in the folder `data`.
fn name_in_data(row: &Value) -> Option<&str> {
    Some(row["path"].as_str()?.split_once("/data/")?.1)
}

/// The sum of a column over the files in `data` whose names begin so.
pub fn total(report: &Report, prefix: &str, column: &str) -> u64 {
    let is_chosen = |row: &&Value| name_in_data(row).is_some_and(|name| name.starts_with(prefix));
    report.rows("files").filter(is_chosen).map(|row| row[column].as_u64().unwrap()).sum()
}

/// For each file in `data`, its reads, writes, bytes read and bytes written, from lines such as
/// `pwrite64(3</tmp/data/posix>, ""..., 5, 0) = 5`.
fn transfers_by_strace(log: &str) -> BTreeMap<String, [u64; 4]> {
    let mut transfers = BTreeMap::<String, [u64; 4]>::new();
    for line in log.lines() {
        let Some((call, rest)) = line.split_once("/data/") else { continue };
        let sums = transfers.entry(rest.split('>').next().unwrap().to_owned()).or_default();
        let direction = usize::from(call.split('(').next().unwrap().contains("write"));
        sums[direction] += 1;
        sums[2 + direction] += line.rsplit(" = ").next().unwrap().parse::<u64>().unwrap();
    }
    transfers
}

#[test]
fn counts_and_bytes_are_those_that_strace_sees() {
    const CALLS: &str = "read,readv,pread64,preadv,preadv2,write,writev,pwrite64,pwritev,pwritev2";
    on_each_mpi(|mpi| {
        let job = files(mpi, "every_way");
        let [launcher, _, _, program, case] = &job.words()[..] else { unreachable!() };
        let script = format!("$1 -n 1 strace -ff -y -s 0 -e trace={CALLS} -o log $2 $3; cat log.*");
        let expected =
            transfers_by_strace(&shell(&script, &[launcher, program, case]).succeeded().stdout);
        assert!(expected.len() >= 7, "{expected:?}");

        let report = job.report();
        let mut counted = BTreeMap::new();
        for row in report.rows("files") {
            let columns = ["reads", "writes", "bytes_read", "bytes_written"];
            let sums = columns.map(|column| row[column].as_u64().unwrap());
            counted.extend(
                name_in_data(row).filter(|_| sums != [0; 4]).map(|name| (name.to_owned(), sums)),
            );
        }
        assert_eq!(counted, expected);
        assert_eq!(["stats", "missing"].map(|column| total(&report, "absent", column)), [18, 18]);
        assert_eq!(total(&report, "posix", "typical_write_bytes"), 8);
        let through_mpi =
            report.rows("files").find(|row| name_in_data(row) == Some("mpi")).unwrap();
        let calls = json!({"independent_reads": 0, "independent_writes": 31, "collective_reads": 1,
            "collective_writes": 1, "bytes_read": 70, "bytes_written": 30 * 16 + 4000 + 50});
        assert_eq!(through_mpi["mpi_io"], calls);
    });
}

#[test]
fn any_number_of_files_takes_little_memory_and_loses_no_count() {
    let outcome = files(&Mpi::any(), "many_files").run().succeeded();
    assert!(outcome.figure("kilobytes") < 8000.0);
    let report = outcome.report();
    let stats: f64 = report.rows("files").map(|row| number(&row["stats"])).sum();
    assert_eq!(stats, 200_000.0);
    assert!(report.rows("files").count() < 3100);
    assert_eq!(total(&report, "result", "bytes_written"), 5);
}

/// A program of `workloads/exam/files`.
pub fn exam_case(mpi: &Mpi, source: &str) -> Job {
    let compiler = match source.rsplit('.').next() {
        Some("cpp") => "mpicxx",
        Some("f90") => "mpif90",
        _ => "mpicc",
    };
    let source = repository("workloads/exam/files").join(source);
    mpi.job_of(compile(&mpi.tool(compiler), source.to_str().unwrap(), &["-lm", "-fno-inline"]))
}

/// The finding on file I/O, which must be of this nature, function and ranks.
#[track_caller]
fn check(report: &Report, nature: &str, function: &str, ranks: &[u32]) -> Value {
    let finding = report.finding("file_io");
    let name = finding["function"].as_str().unwrap().split('(').next().unwrap();
    assert_eq!(
        (&finding["nature"], name, &finding["ranks"]),
        (&json!(nature), function, &json!(ranks))
    );
    finding.clone()
}

#[test]
fn independent_writes_of_alternate_rows_could_be_collective() {
    on_each_mpi(|mpi| {
        let outcome = exam_case(mpi, "interleaved.c").run().succeeded();
        let report = outcome.report();
        let finding = check(&report, "independent", "write_field", &[0, 1]);
        let message = finding["message"].as_str().unwrap();
        assert!(
            message.contains("180,000 small independent writes of 128 bytes to field"),
            "{message}"
        );
        assert!(!report.has_finding("mpi_time"));
        report.check_in_shares(&outcome.recording());
        let second_half = (number(&report.0["run"]["seconds"]) - 0.3).to_string();
        let window = Report::of(&outcome.recording(), &["--from", &format!("{second_half}s")]);
        let writes: f64 = window.rows("files").map(|row| number(&row["writes"])).sum();
        assert!(0.0 < writes && writes < 180_000.0, "{writes}");
    });
}

#[test]
fn flushed_lines_are_told_with_the_waiting_that_they_cause() {
    let outcome = exam_case(&Mpi::any(), "flushed_lines.cpp").run().succeeded();
    let report = outcome.report();
    let finding = check(&report, "small_operations", "log_events", &[0]);
    assert!(number(&finding["waiting_seconds"]) > 0.5 * number(&finding["seconds"]), "{finding}");
    assert_eq!(report.finding("delay")["part_of"], "file_io");
    assert_eq!(outcome.stderr.matches("is at flushed_lines.cpp").count(), 1);
}

#[test]
fn one_rank_that_writes_for_all_is_told() {
    check(&exam_case(&Mpi::any(), "one_writer.c").report(), "serial", "write_checkpoint", &[0]);
}

#[test]
fn a_storm_of_stats_is_told() {
    check(&exam_case(&Mpi::any(), "stop_file.c").report(), "metadata", "is_asked_to_stop", &[0, 1]);
}

#[test]
fn fortrans_opens_and_closes_are_file_io_though_its_runtime_has_no_names_for_them() {
    let report = exam_case(&Mpi::any(), "reopened.f90").report();
    let finding = check(&report, "metadata", "append_history", &[0, 1]);
    let counted: f64 = report.rows("files").map(|row| number(&row["seconds"])).sum();
    assert!(number(&finding["seconds"]) > 0.75 * counted, "{counted} s: {finding}");
}

#[test]
fn parallel_hdf5_is_told_with_its_file_and_pythons_function() {
    let script = repository("workloads/exam/files/columns.py");
    let job = Mpi::debian("openmpi").job_of("/usr/bin/python3").args(script.to_str().unwrap());
    let finding = check(&job.report(), "independent", "write_snapshot", &[0, 1]);
    assert!(
        finding["message"].as_str().unwrap().contains("of 8 bytes to snapshots.h5"),
        "{finding}"
    );
}

#[test]
fn large_writes_are_accused_of_no_habit() {
    let report = exam_case(&Mpi::any(), "small_writes.c").args("fixed").report();
    let mut findings = report.rows("findings").filter(|finding| finding["kind"] == "file_io");
    assert!(findings.all(|finding| finding["nature"].is_null()));
}
