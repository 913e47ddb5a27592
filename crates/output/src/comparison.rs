//! A comparison of runs in plain words.

use std::io::{self, Write};

use laggard_diagnose::comparison::{
    CauseChange, CauseKind, MemoryFigure, RunFigures, Scaling, ScalingRow,
};
use laggard_units::{describe_bytes, describe_seconds, describe_share};

use crate::layout::Text;
use crate::{ComparisonReport, MemoryGrowth};

/// The lists are cut so that the comparison is about a screen long.
const MAX_CAUSES: usize = 8;
const MAX_FINDINGS: usize = 3;
/// A change below this share of the run time is within the error of sampling.
const MIN_CHANGE_SHARE: f64 = 0.005;
/// Runs of one job often differ by this many percent.
const NOISE_PERCENT: f64 = 3.0;

/// Writes what got better or worse, and how the runs scale.
pub fn write_comparison(comparison: &ComparisonReport, out: &mut impl Write) -> io::Result<()> {
    let mut page = Text::default();
    let [before, .., after] = &comparison.runs[..] else { return Ok(()) };
    page.paragraph("", &verdict(before, after, comparison.change_percent));
    page.gap();
    page.paragraph("", " Ranks   Run time  Outside MPI   MPI memory   Input");
    for run in &comparison.runs {
        let ranks = run.ranks;
        let time = describe_seconds(run.seconds);
        let efficiency = run.parallel_efficiency.map_or("-".into(), describe_share);
        let memory = run.mpi_peak_bytes.map_or("-".into(), describe_bytes);
        page.paragraph(
            &format!("{ranks:>6} {time:>10} {efficiency:>12} {memory:>12}   "),
            &run.input,
        );
    }

    let least = MIN_CHANGE_SHARE * before.seconds.max(after.seconds);
    let large = comparison.causes.iter().filter(|cause| cause.change_seconds.abs() > least);
    let large: Vec<_> = large.take(MAX_CAUSES).collect();
    for (title, sign) in [("Worse ", 1.0), ("Better", -1.0)] {
        let causes = large.iter().copied().filter(|cause| cause.change_seconds * sign > 0.0);
        table(
            &mut page,
            &format!("    {title}     Before      After   On the average rank"),
            causes,
        );
    }
    for (label, findings) in
        [("New:  ", &comparison.findings_new), ("Gone: ", &comparison.findings_gone)]
    {
        for (index, finding) in findings.iter().take(MAX_FINDINGS).enumerate() {
            if index == 0 {
                page.gap();
            }
            page.paragraph(label, finding.headline());
        }
    }
    if let Some(figures) = &comparison.scaling {
        scaling(&mut page, figures);
    }
    let matters = comparison.mpi_memory.iter().any(|growth| growth.is_notable);
    let growths = comparison.mpi_memory.iter().filter(|_| matters);
    growths.clone().for_each(|growth| memory(&mut page, growth));
    let remarks = growths.flat_map(|growth| &growth.remarks);
    for remark in remarks {
        page.gap();
        page.paragraph("", remark);
    }
    page.finish(&comparison.notices, out)
}

fn verdict(before: &RunFigures, after: &RunFigures, percent: Option<f64>) -> String {
    let [earlier, later] = [before.seconds, after.seconds].map(describe_seconds);
    let first = &before.input;
    let last = &after.input;
    let percent = percent.filter(|_| before.complete && after.complete);
    let Some(percent) = percent else {
        return format!(
            "{last} holds {later} and {first} {earlier}, but they are not both whole runs."
        );
    };
    let share = describe_share(percent.abs() / 100.0);
    let word = if percent < 0.0 { "less" } else { "more" };
    match percent.abs() < NOISE_PERCENT {
        true => format!(
            "{last} took about as long as {first}: {later} against {earlier}, or {share} {word}."
        ),
        false => {
            format!("{last} took {share} {word} time than {first}: {later} against {earlier}.")
        }
    }
}

fn table<'a>(page: &mut Text, header: &str, causes: impl Iterator<Item = &'a CauseChange>) {
    for (index, cause) in causes.enumerate() {
        if index == 0 {
            page.gap();
            page.paragraph("", header);
        }
        let [change, before, after] =
            [cause.change_seconds.abs(), cause.before_seconds, cause.after_seconds]
                .map(describe_seconds);
        let function = cause.function.as_deref().unwrap_or_default();
        let words = match cause.kind {
            CauseKind::Work => format!("work in {function}"),
            CauseKind::Delay => format!("waiting caused by {function}"),
            CauseKind::Mpi => format!("{function}, not waiting"),
            CauseKind::Preempted => "no CPU to run on, and waiting for that".into(),
            CauseKind::Other => "unrecorded, or waiting of no known cause".into(),
        };
        page.paragraph(&format!("{change:>10} {before:>10} {after:>10}   "), &words);
    }
}

fn scaling(page: &mut Text, scaling: &Scaling) {
    page.gap();
    page.paragraph("", "                              Scaling efficiency, if the problem");
    page.paragraph("", " Ranks   Run time   Speedup   is fixed   grows with the ranks");
    for row in &scaling.rows {
        let ScalingRow { ranks, speedup, .. } = *row;
        let time = describe_seconds(row.seconds);
        let [strong, weak] = [row.efficiency, speedup].map(describe_share);
        page.paragraph(&format!("{ranks:>6} {time:>10} {speedup:>9.2} {strong:>10}   "), &weak);
    }
    let most = scaling.rows.last().map_or(0, |row| row.ranks);
    let header =
        format!("    Excess      Ideal   Measured   Scales worst to {most} ranks, if fixed");
    table(page, &header, scaling.obstacles.iter());
}

fn memory(page: &mut Text, growth: &MemoryGrowth) {
    let size = |bytes: f64| describe_bytes(bytes.abs() as u64);
    let subject = match growth.figure {
        MemoryFigure::PeakBytes => "MPI memory",
        MemoryFigure::PeakHeapBytes => "The heap alone",
    };
    let margin = growth.bytes_per_rank_margin;
    let slope = size(growth.bytes_per_rank)
        + &margin.map_or(String::new(), |margin| format!(" ± {}", size(margin)));
    let direction = if growth.bytes_per_rank < 0.0 { "shrinks" } else { "grows" };
    let caveat = match margin {
        Some(margin) if margin >= growth.bytes_per_rank.abs() => ", which may be no change at all",
        Some(_) => "",
        None => ". Two runs do not say how uncertain that is",
    };
    page.gap();
    page.paragraph(
        "",
        &format!("{subject} of a rank {direction} by {slope} with each added rank{caveat}."),
    );
    for far in &growth.extrapolations {
        let interval = far.low_bytes.zip(far.high_bytes);
        let interval = interval.map(|(low, high)| format!(" ({} to {})", size(low), size(high)));
        let words = format!("{}{}", size(far.bytes), interval.unwrap_or_default());
        page.paragraph(&format!("{:>10} ranks: ", far.ranks), &words);
    }
}
