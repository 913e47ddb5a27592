//! Loading a share of the ranks, a window of time, or within a limit on memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use laggard_analysis::cut;
use laggard_load::{Otf2LoadError, Scope, load_otf2_within};
use laggard_model::{Nanos, Run, Selection};
use laggard_output::Report;
use tempfile::TempDir;

use crate::{MILLISECOND, assert_sound, load, report, traces};

/// A trace of three ranks that lasts about 1.7 s, with many chunks in each file.
fn halo(folder: &Path) -> PathBuf {
    static GENERATOR: OnceLock<PathBuf> = OnceLock::new();
    let generator = GENERATOR.get_or_init(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("halo_for_scopes");
        let source = traces::repository().join("workloads/halo_trace.c");
        traces::output(
            Command::new("cc").arg("-o").args([&program, &source]).arg("-lopen-trace-format2"),
        );
        program
    });
    traces::output(Command::new(generator).arg(folder.join("halo")).args(["3", "16000", "1"]));
    folder.join("halo/traces.otf2")
}

fn within(anchor: &Path, change: impl FnOnce(&mut Scope)) -> Result<Run, Otf2LoadError> {
    let mut scope = Scope::default();
    change(&mut scope);
    load_otf2_within(anchor, &scope, &|_, _| ()).inspect(assert_sound)
}

/// The reports of a window that was loaded alone, and of one that was cut from the whole run.
/// Times count from `origin`.
fn window_both_ways(anchor: &Path, origin: Nanos, from: Nanos, to: Nanos) -> [Report; 2] {
    let window = within(anchor, |scope| (scope.from, scope.to) = (Some(from), Some(to))).unwrap();
    let mut whole = load(anchor);
    let mut selection = Selection::default();
    let lead = whole.span().start - origin;
    (selection.from, selection.to) = (Some(from - lead), Some(to - lead));
    cut(&mut whole, &selection).unwrap();
    [report(window), report(whole)]
}

fn waiting(report: &Report) -> f64 {
    report.waits.iter().map(|row| row.seconds).sum()
}

#[test]
fn a_window_has_the_calls_and_the_waits_of_that_part_of_the_whole() {
    let folder = TempDir::new().unwrap();
    let anchor = halo(folder.path());
    for (from, to) in [(0, 30), (700, 1100), (1500, 9000)] {
        let [window, selection] =
            window_both_ways(&anchor, 1, from * MILLISECOND, to * MILLISECOND);
        assert_eq!(window.calls, selection.calls);
        // A step has 0.13 ms of waiting, and the two treat those at the edges differently.
        assert!(
            waiting(&selection) > 0.02 && (waiting(&window) - waiting(&selection)).abs() < 3e-4
        );
        assert_eq!(window.findings[0].function.as_deref(), Some("refine"));
        assert!(window.notices.iter().all(|own| own.code != "clock_corrected"));
        assert!(window.run.complete && window.notices.iter().any(|own| own.code == "window"));
    }
    let late = within(&anchor, |scope| scope.from = Some(2000 * MILLISECOND)).unwrap_err();
    assert!(late.to_string().contains("the run lasts only 1."), "{late}");
}

#[test]
fn windows_of_real_traces_keep_their_matching() {
    for anchor in traces::scalasca().iter().filter(|own| !own.to_str().unwrap().contains("skew")) {
        let span = load(anchor).span();
        let at = |percent| span.end - (span.end - span.start) / 100 * percent;
        let [window, selection] = window_both_ways(anchor, 0, at(30), at(5));
        assert_eq!(window.calls, selection.calls, "{anchor:?}");
        let edges = 0.02 * window.efficiency.total_seconds;
        assert!(waiting(&window) >= waiting(&selection) - 1e-6, "{anchor:?}");
        assert!(waiting(&window) <= waiting(&report(load(anchor))) + edges, "{anchor:?}");
    }
}

#[test]
fn what_does_not_fit_is_refused_with_its_need_and_a_window_of_it_is_not() {
    let folder = TempDir::new().unwrap();
    let anchor = halo(folder.path());
    let room = Some(4 << 20);
    let Err(Otf2LoadError::OverBudget(refusal)) =
        within(&anchor, |scope| scope.memory_budget = room)
    else {
        panic!("a million events were loaded into 4 MiB")
    };
    assert!((18 << 20..28 << 20).contains(&refusal.need), "{refusal}");
    within(&anchor, |scope| scope.memory_budget = Some(refusal.need * 11 / 10)).unwrap();
    within(&anchor, |scope| (scope.memory_budget, scope.from) = (room, Some(1600 * MILLISECOND)))
        .unwrap();
}
