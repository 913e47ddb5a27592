//! Findings from made-up readings, for what a test cannot make a real machine do.

use laggard_diagnose::diagnose_resources;
use laggard_model::resources::{
    CpuFacts, GpuFacts, Metric, Node, Reading, Resources, ThreadFacts, ThreadRole, pair,
};

/// A figure's subject, and its values at the start and from half-time on.
type Figure = (Metric, u64, u64, u64);

const SECOND: u64 = 1_000_000;

/// A rank that `srun` started on a node with two cores, and whose one thread is busy throughout.
fn rank(number: u32, cpus: &[u32], seconds: u64, figures: &[Figure]) -> Resources {
    let mut rank = Resources::default();
    (rank.rank, rank.pid, rank.host) = (number, 100 + number, "n1".into());
    (rank.setup.launcher, rank.setup.launcher_cpus) = ("slurm".into(), vec![0, 1]);
    let (tid, role, cpus) = (rank.pid, ThreadRole::Main, cpus.to_vec());
    rank.threads.insert(tid, ThreadFacts { tid, pid: tid, role, cpus, ..ThreadFacts::default() });
    let cpus = [0, 1].map(|cpu| CpuFacts { cpu, core: cpu, ..CpuFacts::default() }).to_vec();
    rank.node = (number == 0).then_some(Node { memory: Some(100 << 30), cpus });
    for half in 0..=2 {
        let time = half * seconds * SECOND / 2;
        let value =
            |figure: &Figure| (figure.0, figure.1, if half == 0 { figure.2 } else { figure.3 });
        let values = figures.iter().map(value).chain([(Metric::ThreadUser, tid.into(), time)]);
        rank.add(&Reading { time, values: values.collect() });
    }
    rank
}

/// Each of `expected` is a finding's kind, and words from its message or advice.
#[track_caller]
fn check(first: Resources, expected: &[(&str, &str)]) {
    let second = rank(1, &[1], first.time / SECOND, &[]);
    let conclusions = diagnose_resources([&first, &second]);
    let findings: Vec<_> = conclusions.iter().map(laggard_output::FindingRow::from).collect();
    assert_eq!(findings.len(), expected.len(), "{findings:?}");
    for (finding, (kind, words)) in findings.iter().zip(expected) {
        let text = format!("{} {}", finding.message, finding.advice);
        assert!(finding.kind == *kind && text.contains(words), "{}: {text}", finding.kind);
    }
}

#[test]
fn the_noise_of_a_virtual_machine_is_no_finding() {
    let noise = [
        (Metric::ThreadRunQueue, 100, 0, 2 * SECOND),
        (Metric::CpuSteal, 0, 0, SECOND),
        (Metric::Neighbour, pair(7, 0), 0, SECOND),
    ];
    check(rank(0, &[0], 10, &noise), &[]);
    check(rank(0, &[0], 2, &[(Metric::CpuSteal, 0, 0, SECOND)]), &[]);
}

#[test]
fn a_hypervisor_that_keeps_taking_a_cpu_is() {
    let steal = [(Metric::CpuSteal, 0, SECOND, 5 * SECOND)];
    check(rank(0, &[0], 10, &steal), &[("cpu_contention", "took 4.00 s of CPU time from rank 0")]);
}

#[test]
fn a_restless_thread_is_bound_in_slurms_words() {
    let moves = [(Metric::ThreadMigrations, 100, 0, 5000)];
    check(
        rank(0, &[0, 1], 10, &moves),
        &[("migration", "use `srun --threads-per-core=1 --cpu-bind=cores")],
    );
}

#[test]
fn a_full_node_is_told_with_its_kills() {
    let full = [(Metric::Available, 0, 90 << 30, 2 << 30), (Metric::NodeKills, 0, 4, 5)];
    check(rank(0, &[0], 10, &full), &[("memory_limit", "killed for lack of memory: 1")]);
}

#[test]
fn a_gpu_at_its_limit_counts_only_if_its_clock_falls() {
    let at_clock = |clock| {
        let figures = [
            (Metric::GpuUse, pair(100, 0), 1 << 30, 1 << 30),
            (Metric::GpuBusy, 0, 99, 99),
            (Metric::GpuThrottled, 0, 1, 1),
            (Metric::GpuClock, 0, 2000, clock),
        ];
        let mut rank = rank(0, &[0], 10, &figures);
        rank.gpus.push(GpuFacts::default());
        rank
    };
    check(at_clock(1900), &[]);
    check(at_clock(600), &[("gpu_throttling", "averaged 1300 of 2000 MHz")]);
}
