//! What must hold for the page's data of every run.

use laggard_analysis::Options;
use laggard_model::{Run, Selection};
use laggard_output::Report;
use laggard_output::detail::{
    CauseShare, Content, Detail, KeptWait, Measure, State, Timeline, explore,
};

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
    timeline.waits.iter().for_each(|wait| check_chain(timeline, wait));
    if timeline.notes.is_empty() {
        check_shares(&detail, report);
        assert_near(timeline.waits.iter().map(|wait| wait.length as f64 / 1e9).sum(), waiting);
        assert_near(time_in(timeline, State::Waiting) / 1e9, waiting + idle);
    }
}

/// Each link is a wait of the rank that the last one waited for, and the first cause comes last.
fn check_chain(timeline: &Timeline, wait: &KeptWait) {
    let Some(chain) = &wait.chain else { return };
    let mut last = wait;
    for link in chain.links.iter().map(|&link| &timeline.waits[link as usize]) {
        assert!(link.rank == last.late.rank || chain.steps as usize > chain.links.len());
        last = link;
    }
    assert!(chain.causes.iter().take(1).all(|cause| cause.rank == last.late.rank));
    assert!(chain.causes.iter().map(|cause| u32::from(cause.percent)).sum::<u32>() <= 101);
}

/// The least and the most waiting that the single waits give each rank as its fault, in seconds.
/// The shares are rounded, and only the largest are kept.
fn blame_by_rank(timeline: &Timeline, rank: u32) -> [f64; 2] {
    let mut range = [0.0; 2];
    for wait in &timeline.waits {
        let causes = &wait.chain.as_ref().unwrap().causes;
        let percent = |cause: &CauseShare| f64::from(cause.percent);
        let own: f64 = causes.iter().filter(|cause| cause.rank == rank).map(percent).sum();
        let unnamed = 100.0 - causes.iter().map(percent).sum::<f64>();
        range[0] += (own - 1.5).max(0.0) / 100.0 * wait.length as f64 / 1e9;
        range[1] += (own + unnamed + 1.5) / 100.0 * wait.length as f64 / 1e9;
    }
    range
}

/// The shares of the single waits add up to the costs that the delay analysis found.
fn check_shares(detail: &Detail, report: &Report) {
    for rank in 0..report.run.ranks {
        let own = report.delays.iter().filter(|row| row.rank == rank);
        let cost: f64 = own.map(|row| row.short_term_seconds + row.long_term_seconds).sum();
        let [least, most] = blame_by_rank(detail.timeline.as_ref().unwrap(), rank);
        // The analysis blames nobody for what passes through a cycle of waits.
        let least = least - report.unexplained_seconds;
        assert!(
            least <= cost + 1e-7 && cost <= most + 1e-7,
            "{rank}: {cost}, not {least} to {most}"
        );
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
