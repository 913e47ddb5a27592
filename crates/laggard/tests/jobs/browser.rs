//! Makes pages of many kinds of run, and has `crates/output/page/tests` use them in Chromium and Firefox.

use std::fs::File;
use std::path::Path;

use laggard_analysis::Options;
use laggard_load::load_otf2;
use laggard_model::resources::{GpuFacts, Metric, Reading, Resources};
use laggard_model::{CallTree, Notice, PathId, RegionKind, Run, Selection, SourceLine};
use laggard_output::FindingRow;
use laggard_output::detail::explore;
use tempfile::TempDir;

use crate::harness::{Mpi, Outcome, execute, repository, shell};

/// What would end a script, open a comment, leave an attribute, or turn the text around.
const HOSTILE: &str =
    "</script><!--<script>\"'><img src=x onerror=alert(1)>&amp;\\\u{202e}\u{1b}[2J\n";

/// The same run with hostile text in every name, and with what only other machines have.
fn hostile(mut run: Run) -> Run {
    let mut tree = CallTree::default();
    for path in (0..run.tree.path_count() as u32).map(PathId) {
        let name = format!("{}{HOSTILE}{}", run.tree.name(path), "x".repeat(100_000));
        let region = tree.region(&name, run.tree.kind(path));
        let own = tree.child(run.tree.parent(path), region);
        tree.set_source(own, SourceLine { file: HOSTILE.into(), line: 1 });
    }
    for call in run.processes.iter_mut().flat_map(|process| &mut process.calls) {
        call.function = tree.region(HOSTILE, RegionKind::Mpi);
    }
    for rank in 0..4 {
        let mut own = Resources::default();
        (own.rank, own.host) = (rank, format!("{HOSTILE}{rank}"));
        for index in 0..2 {
            let bus = format!("{HOSTILE}{index}");
            own.gpus.push(GpuFacts { index, bus, name: HOSTILE.into(), ..GpuFacts::default() });
        }
        for step in 0..5 {
            let busy = [0, 1].map(|gpu| (Metric::GpuBusy, gpu, 10 * u64::from(rank) + 50 * gpu));
            own.add(&Reading { time: step * 40_000, values: busy.to_vec() });
        }
        run.resources.push(own);
    }
    run.notices.push(Notice::DamagedDefinitions { fault: HOSTILE.into() });
    (run.tree, run.program, run.mpi_library) = (tree, Some(HOSTILE.into()), Some(HOSTILE.into()));
    run
}

fn write_hostile(file: &Path) {
    let run = load_otf2(&repository("tests/data/scalasca/chain/traces.otf2"), &|_, _| ());
    let mut run = hostile(run.unwrap());
    let mut exploration = explore(&mut run, &Options::default(), &|_, _| ());
    let message = format!("A kind of the future. {HOSTILE}");
    let novel = FindingRow {
        kind: "novel",
        message,
        advice: HOSTILE.into(),
        headline_bytes: Some("A kind of the future.".len()),
        ..FindingRow::default()
    };
    exploration.report.findings.insert(1, novel);
    let detail = exploration.detail(&Selection::default()).unwrap();
    let mut file = File::create(file).unwrap();
    laggard_output::write_page(&exploration.report, &detail, &mut file).unwrap();
}

#[test]
fn the_page_works_in_a_browser() {
    let script = r#"set -e; cp -r "$1/crates/laggard/src/demo/recording" demo
        cc -O1 -o halo_trace "$1/workloads/halo_trace.c" -lopen-trace-format2
        ./halo_trace halo 300 20 170
        $0 report "$1/tests/data/scalasca/chain" --html chain.html
        $0 report demo --html demo.html
        cp -r "$1/tests/data/recordings/v1/summary" . && $0 report summary --html summary.html
        $0 report halo --html many.html
        $0 report "$1/tests/data/scalasca/wavefront" --html wavefront.html
        cp -r "$1/tests/data/recordings/v2/threads" . && $0 report threads --html hybrid.html
        $0 run -o plain -- sleep 1; mv plain/report.html plain.html"#;
    let pages = shell(script, &[repository("").to_str().unwrap()]).succeeded().folder;
    let keep = |name: &str, job: Outcome| {
        std::fs::copy(job.recording().join("report.html"), pages.path().join(name)).unwrap();
    };
    let mpi = Mpi::any();
    keep("deadlock.html", mpi.job("hangs.c").args("cycle").options("--stop-on-hang 1").run());
    keep("crashed.html", mpi.job("endings.c").args("crashes").run());
    keep("killed.html", mpi.job("endings.c").args("is_killed").run());
    keep("single.html", mpi.job("endings.c").args("rounds 100").ranks(1).run());
    write_hostile(&pages.path().join("hostile.html"));

    let tests = repository("crates/output/page/tests/page.test.js");
    let programs = Path::new(env!("CARGO_BIN_EXE_laggard")).parent().unwrap();
    for browser in ["chromium", "firefox"] {
        let variables = [
            ("PAGE_BROWSER".to_owned(), browser.to_owned()),
            ("PAGES".to_owned(), pages.path().to_str().unwrap().to_owned()),
            (
                "PATH".to_owned(),
                format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()),
            ),
        ];
        execute(TempDir::new().unwrap(), &["node", tests.to_str().unwrap()], &variables)
            .succeeded();
    }
}
