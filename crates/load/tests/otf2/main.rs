//! From OTF2 archives to runs, and on to reports.

mod damage;
mod eztrace;
mod found;
mod gpus;
mod planted;
mod scope;
mod script;
#[path = "../../../../tests/support/threads.rs"]
mod threads;
#[path = "../../../../tests/support/traces.rs"]
mod traces;

use std::path::Path;

use laggard_analysis::Options;
use laggard_diagnose::{diagnose, diagnose_share};
use laggard_load::{Scope, load_otf2, load_otf2_within};
use laggard_model::{Nanos, Run, Segment, Timeline};
use laggard_output::{Report, ReportNotice};

const MILLISECOND: Nanos = 1_000_000;

/// Loads an archive, and checks what the analysis relies on, and that several processes would come
/// to the same report.
fn load(anchor: &Path) -> Run {
    let run = load_otf2(anchor, &|done, total| assert!(done <= total)).unwrap();
    assert_sound(&run);
    let together = threads::among(3, |workers| {
        let mut scope = Scope::default();
        scope.workers = workers;
        let mut share = load_otf2_within(anchor, &scope, &|_, _| ()).unwrap();
        diagnose_share(&mut share, &scope.workers, &|_, _| ()).map(Report::from)
    });
    assert_eq!(together.unwrap(), report(run.clone()), "{anchor:?}");
    run
}

/// Analyses a run, and checks that the causes account for all waiting.
fn report(mut run: Run) -> Report {
    let report = Report::from(diagnose(&mut run, &Options { workers: 2 }, &|_, _| {}));
    let waiting: f64 = report.waits.iter().map(|wait| wait.seconds).sum();
    let caused: f64 =
        report.delays.iter().map(|d| d.short_term_seconds + d.long_term_seconds).sum();
    let lost = waiting - caused - report.unexplained_seconds;
    assert!(lost.abs() <= 1e-6 * (1.0 + waiting), "{lost} s of {waiting} s are unaccounted for");
    report
}

fn assert_sound(run: &Run) {
    for process in &run.processes {
        assert!(process.rank.0 < run.world_size && !process.threads.is_empty());
        for thread in &process.threads {
            let segments = thread.activities.len();
            assert!(thread.times.is_sorted() && thread.times.len() == segments + 1);
            let is_path = |path: laggard_model::PathId| path.index() < run.tree.path_count();
            assert!(thread.activities.iter().all(|activity| activity.path().is_ok_and(is_path)));
            let holds = |start: Segment, end: Segment| {
                start.index() < segments && (end == Segment::NONE || end.index() < segments)
            };
            for message in thread.sends.iter().chain(&thread.receives) {
                assert!(holds(message.start, message.completion));
                assert!(message.envelope.peer.0 < run.world_size);
                assert!(message.envelope.comm.index() < run.communicators.len());
            }
            for collective in &thread.collectives {
                assert!(holds(collective.start, collective.completion));
                assert!(collective.comm.index() < run.communicators.len());
            }
            assert!(thread.epochs.iter().all(|epoch| holds(epoch.open, epoch.close)));
            assert!(thread.team_events.iter().all(|event| event.segment.index() < segments));
        }
    }
}

fn codes(run: &Run) -> Vec<&str> {
    run.notices.iter().map(|notice| ReportNotice::from(notice).code).collect()
}

fn notice(run: &Run, code: &str) -> String {
    let found = run.notices.iter().map(ReportNotice::from).find(|notice| notice.code == code);
    found.unwrap_or_else(|| panic!("no {code} in {:?}", run.notices)).message
}

/// A thread's segments of some length, each as its path, its start and its end in milliseconds.
fn segments(run: &Run, thread: &Timeline) -> Vec<String> {
    let spans = thread.times.windows(2).zip(&thread.activities).filter(|(t, _)| t[0] < t[1]);
    let describe = |(times, activity): (&[Nanos], &laggard_model::Activity)| {
        let path = run.tree.names(activity.path().unwrap()).join("/");
        format!("{path} {}-{}", times[0] / MILLISECOND, times[1] / MILLISECOND)
    };
    spans.map(describe).collect()
}
