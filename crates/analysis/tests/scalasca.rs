//! Agreement with what Scalasca 2.6 computed for the traces in `tests/data/scalasca`.
//!
//! `cargo test -p laggard-analysis --test scalasca -- --nocapture` prints the differences.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use laggard_analysis::tables::WaitRow;
use laggard_analysis::{Options, WaitKind};
use laggard_diagnose::diagnose;
use laggard_output::Report;

/// Each kind with Scalasca's names for its waiting and for its short-term cost.
const KINDS: [(WaitKind, &str, Option<&str>); 8] = [
    (WaitKind::LateSender, "mpi_latesender", Some("delay_latesender")),
    (WaitKind::LateReceiver, "mpi_latereceiver", Some("delay_latereceiver")),
    (WaitKind::WaitAtBarrier, "mpi_barrier_wait", Some("delay_barrier")),
    (WaitKind::WaitAtNxn, "mpi_wait_nxn", Some("delay_n2n")),
    (WaitKind::LateBroadcast, "mpi_latebroadcast", Some("delay_12n")),
    (WaitKind::EarlyReduce, "mpi_earlyreduce", Some("delay_n21")),
    (WaitKind::EarlyScan, "mpi_earlyscan", None),
    (WaitKind::WaitAtFinalize, "mpi_finalize_wait", None),
];

/// Seconds by metric, call path and rank.
type Table = BTreeMap<(String, String, u32), f64>;

fn expected(folder: &Path) -> Table {
    let text = std::fs::read_to_string(folder.join("expected.csv")).unwrap();
    let row = |line: &str| {
        let [metric, path, rank, seconds] = line.split(',').collect::<Vec<_>>()[..] else {
            panic!("not four columns: {line}")
        };
        ((metric.into(), path.into(), rank.parse().unwrap()), seconds.parse().unwrap())
    };
    text.lines().skip(1).map(row).collect()
}

/// The report under Scalasca's names.
fn actual(report: &Report) -> Table {
    let mut table = Table::new();
    let mut add = |metric: &str, path: &laggard_analysis::Path, rank, seconds| {
        *table.entry((metric.into(), path.join("/"), rank)).or_default() += seconds;
    };
    let names = |kind| KINDS.iter().find(|names| names.0 == kind);
    for WaitRow { kind, path, rank, seconds, wrong_order_seconds, point_to_point, .. } in
        &report.waits
    {
        let Some((_, metric, _)) = names(*kind) else { continue };
        add(metric, path, *rank, *seconds);
        add("mpi_latesender_wo", path, *rank, *wrong_order_seconds);
        if let Some(classes) = point_to_point {
            let (long, short) = if *kind == WaitKind::LateSender {
                ("latesender", "ls")
            } else {
                ("latereceiver", "lr")
            };
            add(&format!("mpi_wait_indirect_{long}"), path, *rank, classes.indirect_seconds);
            add(&format!("mpi_wait_propagating_{short}"), path, *rank, classes.propagating_seconds);
        }
    }
    for row in &report.delays {
        if let Some((.., Some(metric))) = names(row.kind) {
            add(metric, &row.path, row.rank, row.short_term_seconds);
            add(&format!("{metric}_longterm"), &row.path, row.rank, row.long_term_seconds);
        }
    }
    report
        .critical_path
        .iter()
        .for_each(|row| add("critical_path", &row.path, row.rank, row.seconds));
    table
}

fn check(name: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/scalasca").join(name);
    let mut run = laggard_load::load_otf2(&folder.join("traces.otf2"), &|_, _| ()).unwrap();
    let report = Report::from(diagnose(&mut run, &Options { workers: 2 }, &|_, _| ()));
    let (expected, actual) = (expected(&folder), actual(&report));
    let keys: BTreeSet<_> = expected.keys().chain(actual.keys()).collect();
    let differences = |counts: &dyn Fn(&str) -> bool| -> Vec<f64> {
        let of = |table: &Table, key| table.get(key).copied().unwrap_or(0.0);
        keys.iter()
            .filter(|key| counts(&key.0))
            .map(|key| (of(&expected, key) - of(&actual, key)).abs())
            .collect()
    };
    let largest =
        |counts: &dyn Fn(&str) -> bool| differences(counts).into_iter().fold(0.0, f64::max);
    let sum = |counts: &dyn Fn(&str) -> bool| differences(counts).into_iter().sum::<f64>();
    let total = |counts: &dyn Fn(&str) -> bool| {
        expected.iter().filter(|row| counts(&row.0.0)).map(|row| row.1).sum::<f64>()
    };
    let is_wait = |metric: &str| KINDS.iter().any(|kind| kind.1 == metric);
    let is_critical = |metric: &str| metric == "critical_path";
    let waiting = total(&is_wait);

    let is_skewed = name.starts_with("skew_");
    let per_wait = if is_skewed { 0.5e-3 } else { 1e-6 };
    let figures = [
        ("waits", largest(&is_wait), per_wait),
        ("wrong order", largest(&|m| m == "mpi_latesender_wo"), per_wait),
        (
            "short-term",
            sum(&|m| m.starts_with("delay") && !m.ends_with("longterm")) / waiting,
            0.005,
        ),
        ("long-term", sum(&|m| m.ends_with("longterm")) / waiting, 0.03),
        ("indirect", sum(&|m| m.contains("indirect")) / waiting, 0.005),
        ("propagating", sum(&|m| m.contains("propagating")) / waiting, 0.005),
        // Scalasca does not follow the critical path through a wait in a scan.
        (
            "critical path",
            if name == "scan" { 0.0 } else { sum(&is_critical) / total(&is_critical) },
            0.005,
        ),
    ];
    let shown: Vec<_> =
        figures.iter().map(|(what, value, _)| format!("{what} {value:.1e}")).collect();
    println!("{name}: {}", shown.join(", "));
    for (what, difference, limit) in figures {
        assert!(difference <= limit, "{name}: {what} differ by {difference}, more than {limit}");
    }
    let notices: Vec<_> = report.notices.iter().map(|notice| notice.code).collect();
    assert_eq!(notices, if is_skewed { &["clock_corrected"][..] } else { &[] });
}

macro_rules! traces {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

traces! {
    allreduce barrier bcast chain late_receiver late_sender master_worker p2p_variants random_1
    random_2 reduce ring_halo scan skew_random skew_wavefront split_comm wavefront wrong_order
}
