//! What must hold for the page's data of every run.

use laggard_analysis::Options;
use laggard_model::{Run, Selection};
use laggard_output::Report;
use laggard_output::detail::{Content, Detail, Measure, State, Timeline, explore};

pub fn detail_of(run: &Run, selection: &Selection) -> (Report, Detail) {
    let mut run = run.clone();
    let exploration = explore(&mut run, &Options { workers: 3 }, &|_, _| ());
    let detail = exploration.detail(selection).unwrap();
    (exploration.report, detail)
}

pub fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-7 + 1e-5 * expected, "{actual}, not {expected}");
}

/// What must hold for the detail of every run, given its report.
pub fn check_detail(run: &Run, report: &Report) {
    let (own, detail) = detail_of(run, &Selection::default());
    assert!(own == *report, "exploring changes the report");
    let Some(timeline) = &detail.timeline else { return };
    let total = |wanted: fn(&Measure) -> bool| {
        let rows = detail.profile.rows.iter().filter(|row| wanted(&row.1));
        rows.flat_map(|row| &row.3).map(|&seconds| f64::from(seconds)).sum::<f64>()
    };
    let waiting: f64 = report.waits.iter().map(|row| row.seconds).sum();
    assert_near(total(|measure| matches!(measure, Measure::Wait(_))), waiting);
    assert_near(total(|m| *m == Measure::DelayCost), waiting - report.unexplained_seconds);
    // A thread that idles is drawn as waiting, also once its team's next region has begun.
    let idle = total(|measure| *measure == Measure::State(State::Waiting));
    let split = detail.split.iter().map(|split| split[State::Waiting as usize]).sum();
    assert_near(split, report.efficiency.waiting_seconds + idle);
    for wait in &timeline.waits {
        let root = &timeline.waits[wait.root as usize];
        assert!(root.start + root.length <= wait.start + wait.length && root.steps == 0);
        if let Some(earlier) = wait.earlier {
            assert_eq!(timeline.waits[earlier as usize].rank, wait.late.rank);
        }
    }
    if timeline.notes.is_empty() {
        assert_near(timeline.waits.iter().map(|wait| wait.length as f64 / 1e9).sum(), waiting);
        assert_near(time_in(timeline, State::Waiting) / 1e9, waiting + idle);
    }
}

/// The nanoseconds that the lanes show in a state.
pub fn time_in(timeline: &Timeline, state: State) -> f64 {
    let letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let lanes = timeline.lanes.iter().map(|lane| match &lane.content {
        Content::Pieces { lengths, states, .. } => (lengths.iter().zip(states.bytes()))
            .filter(|piece| piece.1 == b'0' + state as u8)
            .map(|piece| *piece.0 as f64)
            .sum(),
        Content::Cells { shares, .. } => {
            let levels = shares[state as usize].chars().map(|c| letters.find(c).unwrap());
            levels.sum::<usize>() as f64 / 63.0 * timeline.cell.unwrap() as f64
        }
        _ => unreachable!(),
    });
    lanes.sum()
}
