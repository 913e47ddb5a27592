//! The monitor on real runs: bad binding, neighbours, limits, and programs without MPI.

use std::path::{Path, PathBuf};

use laggard_host::Machine;
use serde_json::{Value, json};

use crate::harness::{Job, Mpi, on_each_mpi, shell, skip};
use crate::report::{Report, number};

/// Two CPUs on different cores.
pub fn two_cpus() -> [u32; 2] {
    let machine = Machine::local();
    let own = machine.process(None).switches().cpus.unwrap();
    let mut places = machine.topology().into_iter().filter(|place| own.contains(&place.cpu));
    let first = places.next().unwrap();
    [first.cpu, places.find(|place| place.core != first.core).expect("two cores are needed").cpu]
}

pub fn program(mpi: &Mpi) -> PathBuf {
    mpi.build("resources.c", &["-fopenmp"])
}

/// A job of `resources.c`, in whose arguments A and B stand for the two CPUs.
pub fn job(mpi: &Mpi, arguments: &str) -> Job {
    let [a, b] = two_cpus().map(|cpu| cpu.to_string());
    mpi.job_of(program(mpi)).args(&arguments.replace('A', &a).replace('B', &b))
}

#[track_caller]
pub fn says(finding: &Value, field: &str, words: &str) {
    let text = finding[field].as_str().unwrap();
    assert!(text.contains(words), "no {words:?} in {text:?}");
}

fn kinds(report: &Report) -> Vec<&str> {
    report.rows("findings").map(|finding| finding["kind"].as_str().unwrap()).collect()
}

fn thread<'a>(report: &'a Report, rank: u32, field: &str, value: &str) -> &'a Value {
    let found = report.rows("threads").find(|row| row["rank"] == rank && row[field] == value);
    found.unwrap_or_else(|| panic!("no {value} among {}", report.0["threads"]))
}

#[test]
fn a_well_bound_run_is_mapped_and_draws_no_finding() {
    let [a, b] = two_cpus();
    let job = job(&Mpi::any(), "even A B").env("OMP_PLACES", "cores").env("OMP_TOKEN", "secret");
    let outcome = job.run().succeeded();
    let report = outcome.report();
    assert!(
        outcome
            .stderr
            .replace("\n                  ", " ")
            .contains(&format!("rank 0 on CPU {a}; rank 1 on CPU {b}"))
    );
    let mut allowed = vec!["balanced", "delay", "scattered_waiting", "mpi_time"];
    // The program itself knows whether the machine was busy with something else.
    if outcome.figure("least_share_of_a_cpu") < 0.97 {
        allowed.push("cpu_contention");
    }
    assert!(kinds(&report).iter().all(|kind| allowed.contains(kind)), "{:?}", kinds(&report));

    let main = thread(&report, 1, "role", "main");
    assert_eq!((&main["cpus"], &main["last_cpu"]), (&json!([b]), &json!(b)));
    assert!(number(&main["user_seconds"]) > 0.04);
    assert_eq!(thread(&report, 1, "role", "probe")["name"], "laggard");
    let [node] = &report.rows("nodes").collect::<Vec<_>>()[..] else { panic!("one node") };
    assert_eq!(node["ranks"][0]["environment"]["OMP_PLACES"], "cores");
    assert!(!report.0.to_string().contains("secret"));
    assert!(number(&node["ranks"][1]["peak_resident_bytes"]) > 1e6);

    let map = shell(r#""$0" report --placement "$1""#, &[outcome.recording().to_str().unwrap()]);
    let row = map.stdout.lines().find(|line| line.contains("rank 1 resources")).unwrap();
    assert_eq!(row.split_whitespace().nth(3), Some(&*b.to_string()));
}

#[test]
fn two_ranks_on_one_core_are_told_how_to_bind() {
    on_each_mpi(|mpi| {
        let report = job(mpi, "even A A").report();
        let finding = report.finding("cpu_contention");
        assert_eq!((&finding["ranks"], kinds(&report)[0]), (&json!([0, 1]), "cpu_contention"));
        says(finding, "message", &format!("Ranks 0-1 share CPU {}", two_cpus()[0]));
        says(finding, "advice", "-bind-to core`");
        assert!(number(&finding["seconds"]) > 0.7);
    });
}

#[test]
fn time_without_a_cpu_inside_mpi_is_not_called_communication() {
    let report = job(&Mpi::debian("mpich"), "chatty A A").report();
    assert_eq!(kinds(&report)[0], "cpu_contention");
    says(report.finding("cpu_contention"), "advice", "`mpiexec -bind-to core`");
    assert!(!report.0["findings"].to_string().contains("communication itself"));
    assert!(!report.has_finding("delay"));
}

#[test]
fn a_neighbour_is_named_and_the_function_is_not_blamed() {
    let script = r#"cp /bin/sh 'nosy one'; taskset -c "$1" './nosy one' -c 'while :; do :; done' & other=$!
                    shift; "$0" run -o out -- "$@"; kill $other"#;
    let words = [vec![two_cpus()[1].to_string()], job(&Mpi::any(), "even A B").words()].concat();
    let report = shell(script, &words.iter().map(String::as_str).collect::<Vec<_>>()).report();
    let named = |finding: &&Value| finding["message"].as_str().unwrap().contains("nosy one (pid");
    let finding = report.rows("findings").find(named).expect("the neighbour is named");
    assert_eq!(finding["kind"], "cpu_contention");
    assert!(finding["ranks"].as_array().unwrap().contains(&json!(1)));
    assert!(report.rows("findings").all(|finding| finding["function"] != "compute"));
}

#[test]
fn a_core_that_the_scheduler_granted_is_found_idle() {
    let report = job(&Mpi::any(), "even A").ranks(1).env("SLURM_JOB_ID", "7").report();
    let finding = report.finding("idle_cpus");
    says(finding, "message", "None of its threads may run on CPU");
    assert!(number(&finding["seconds"]) > 0.5);
}

#[test]
fn a_lock_is_told_from_a_rest_whatever_a_thread_is_called() {
    let report = job(&Mpi::debian("openmpi"), "locks").ranks(1).report();
    let on_locks = |name| number(&thread(&report, 0, "name", name)["lock_seconds"]);
    assert!(on_locks("a) R (b") > 1.0 && on_locks("contender") > 1.0 && on_locks("resting") == 0.0);
    says(report.finding("lock_contention"), "message", "2 threads");
    thread(&report, 0, "role", "mpi_helper");
}

#[test]
fn the_matrix_has_only_the_pairs_that_talk() {
    let report = job(&Mpi::any(), "ring").ranks(3).report();
    let row = |from: u64| json!({"from": from, "to": (from + 1) % 3, "count": from + 1, "bytes": 100 * (from + 1)});
    assert_eq!(report.0["messages"], json!([row(0), row(1), row(2)]));
}

/// A control group of this test's own, below the one that it is in.
struct Group(PathBuf);

impl Group {
    /// Sets the first of these files, of version 1 or 2, that can be.
    fn new(controller: &str, settings: [(&str, &str); 2]) -> Option<Group> {
        let own = std::fs::read_to_string("/proc/self/cgroup").ok()?;
        let groups = own.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let mut groups = groups.filter(|(names, _)| {
            names.is_empty() || names.split(',').any(|name| name == controller)
        });
        let group = groups.find_map(|(mount, path)| {
            let parent = PathBuf::from(format!("/sys/fs/cgroup/{mount}{path}"));
            let folder = parent.join(format!("laggard-{controller}-{}", std::process::id()));
            let group = (parent.join("cgroup.procs").exists()
                && std::fs::create_dir(&folder).is_ok())
            .then(|| Group(folder))?;
            let is_set = settings
                .iter()
                .any(|(file, value)| std::fs::write(group.0.join(file), value).is_ok());
            is_set.then_some(group)
        });
        if group.is_none() {
            skip(&format!("no {controller} cgroup can be made here"));
        }
        group
    }

    fn report(&self, job: &Job) -> Report {
        let script = r#"echo $$ > "$1/cgroup.procs"; shift; exec "$0" run -o out -- "$@""#;
        let words = job.words();
        let words = self.0.to_str().into_iter().chain(words.iter().map(String::as_str));
        shell(script, &words.collect::<Vec<_>>()).succeeded().report()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}

#[test]
fn a_cpu_quota_is_named_with_its_size() {
    let quota = [("cpu.cfs_quota_us", "30000"), ("cpu.max", "30000 100000")];
    let Some(group) = Group::new("cpu", quota) else { return };
    let report = group.report(&job(&Mpi::any(), "even A B"));
    says(report.finding("cpu_throttling"), "message", "0.30 CPUs for 2 busy threads");
    assert!(!report.has_finding("idle_cpus"));
}

#[test]
fn memory_near_a_limit_is_found_though_it_is_freed_before_the_end() {
    let limit = [("memory.limit_in_bytes", "300M"), ("memory.max", "300M")];
    let Some(group) = Group::new("memory", limit) else { return };
    let report = group.report(&job(&Mpi::debian("mpich"), "memory").ranks(1));
    says(report.finding("memory_limit"), "message", "of 300 MiB");
}

#[test]
fn a_program_without_mpi_gets_a_line_and_a_report_of_its_resources() {
    let work = format!(
        "taskset -c {} sh -c 'for i in 1 2; do timeout 1.5 sh -c \"while :; do :; done\" & done; wait'",
        two_cpus()[0]
    );
    let run = shell(&format!(r#""$0" run -o out -- {work}"#), &[]).succeeded();
    assert_eq!(run.stderr.matches("never called MPI_Init").count(), 1);
    assert!(run.stderr.contains("Peak memory:"));
    let record = shell(&format!(r#""$0" record -o out -- {work}"#), &[]).succeeded();
    for report in [run.report(), record.report()] {
        assert_eq!(report.notices(), ["no_mpi"]);
        says(report.finding("cpu_contention"), "message", "2 threads of rank 0 share CPU");
    }
}

#[test]
fn a_slow_script_around_an_mpi_program_leaves_only_the_ranks_files() {
    let words = job(&Mpi::any(), "ring").words();
    let script = r#""$0" run -o out -- sh -c 'sleep 0.7; exec "$@"' sh "$@""#;
    let outcome = shell(script, &words.iter().map(String::as_str).collect::<Vec<_>>()).succeeded();
    let exists = |name| Path::exists(&outcome.recording().join(name));
    assert!(exists("rank-1.laggard") && !exists("process-0.laggard"));
}
