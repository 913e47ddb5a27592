//! The waiting that each finding causes, over the time of the run.

use laggard_analysis::{CostHistory, INTERVALS};
use laggard_model::describe_ranks;

use super::{Chart, Exploration, Line, Unit};
use crate::words::shorten;
use crate::{FindingRow, Topic};

/// As many as have a colour and dashes of their own.
const MAX_LINES: usize = 5;
/// So that two labels fit on a line of the legend.
const MAX_LABEL_CHARS: usize = 50;

/// A line for each finding on a delay.
pub(super) fn chart(exploration: &Exploration) -> Option<Chart> {
    let history = exploration.accounts.history.as_ref()?;
    let delays = exploration.report.findings.iter().filter(|own| own.topic == Topic::Delay);
    let lines = delays.filter_map(|finding| line(exploration, history, finding));
    let lines: Vec<Line> = lines.take(MAX_LINES).collect();
    let note =
        "The waiting that it causes, as a share of all ranks’ time, at the time of the delay.";
    (!lines.is_empty()).then(|| Chart {
        title: "Waiting by cause",
        axis: "after the start",
        unit: Unit::Percent,
        lines,
        band: Vec::new(),
        note: Some(note.to_owned()),
    })
}

fn line(exploration: &Exploration, history: &CostHistory, finding: &FindingRow) -> Option<Line> {
    let function = finding.function.as_deref()?;
    let costs = history.of(&finding.ranks, |path| exploration.is_within(path, function));
    let main = exploration.accounts.main;
    let start = (main.start - exploration.run.span().start) as f64;
    let interval = main.length() as f64 / INTERVALS as f64;
    let time_of_all = exploration.report.efficiency.total_seconds * 1e9 / INTERVALS as f64;
    let point = |(at, cost): (usize, &f64)| {
        let middle = start + (at as f64 + 0.5) * interval;
        [middle / 1e9, 100.0 * cost / time_of_all].map(|value| value as f32)
    };
    let ranks = describe_ranks(&finding.ranks);
    (time_of_all > 0.0 && costs.iter().any(|&cost| cost > 0.0)).then(|| Line {
        label: [function, &ranks].map(|part| shorten(part, MAX_LABEL_CHARS)).join(" on "),
        points: costs.iter().enumerate().map(point).collect(),
    })
}
