//! The report as one screen of plain words.

use std::io::{self, Write};

use laggard_analysis::tables::Efficiency;
use laggard_units::{describe_seconds, describe_share};

use crate::layout::{Text, in_file};
use crate::wording::OFFSETS_HINT;
use crate::{Report, StoppedRanks, mpi_memory, placement};

/// The height of a terminal that nobody has resized.
const SCREEN_LINES: usize = 24;
/// Nobody acts on more at once.
const MAX_FINDINGS: usize = 3;
/// The lists are cut where they would push the findings off the screen.
const MAX_NOTICES: usize = 6;
const MAX_STOPPED: usize = 4;
const MAX_FRAMES: usize = 6;

/// Writes how efficient the run was, what it lost, why, and what to try.
pub fn write_text(report: &Report, out: &mut impl Write) -> io::Result<()> {
    // The lesser findings give way until the page fits. Notices and stopped ranks never do.
    let mut pages = (2..=MAX_FINDINGS).rev().map(|in_full| compose(report, in_full));
    let page = pages
        .find(|page| page.lines().count() <= SCREEN_LINES)
        .unwrap_or_else(|| compose(report, 1));
    out.write_all(page.as_bytes())?;
    out.flush()
}

/// The page, with only the headlines of the findings after the first `in_full`.
fn compose(report: &Report, in_full: usize) -> String {
    let mut page = Text::default();
    page.paragraph("", &title(report));
    if !report.stopped.is_empty() {
        page.gap();
        page.paragraph("", "The job did not run to its end:");
        report.stopped.iter().take(MAX_STOPPED).for_each(|group| page.stopped(group));
        let rest: usize = report.stopped.iter().skip(MAX_STOPPED).map(|g| g.ranks.len()).sum();
        page.more("- ", rest, "stopped rank");
    }
    page.gap();
    if report.has_no_mpi() {
        placement::usage(report).iter().for_each(|(name, text)| page.figure(name, text));
    } else {
        page.efficiency(report);
    }
    placement::summary(report).iter().for_each(|text| page.figure("Placement", text));
    mpi_memory::summary(report).iter().for_each(|text| page.figure("MPI memory", text));

    for (index, finding) in report.findings.iter().take(MAX_FINDINGS).enumerate() {
        if index <= in_full {
            page.gap();
        }
        let label = if finding.seconds > 0.0 { format!("{}. ", index + 1) } else { String::new() };
        page.finding(finding, &label, index < in_full);
    }
    if report.findings.len() > MAX_FINDINGS {
        page.more("", report.findings.len() - MAX_FINDINGS, "finding");
    } else if report.findings.iter().skip(in_full).any(|finding| finding.seconds > 0.0) {
        page.paragraph("", "`laggard report --json` has the details and advice for each.");
    }

    if !report.notices.is_empty() {
        page.gap();
    }
    for notice in report.notices.iter().take(MAX_NOTICES) {
        page.paragraph("Note: ", &notice.message);
    }
    page.more("Note: ", report.notices.len().saturating_sub(MAX_NOTICES), "note");
    if shows_offsets(report) && !report.explains_offsets() {
        page.paragraph("Note: ", OFFSETS_HINT);
    }
    page.0
}

/// Whether any of the findings and stacks that are shown names a function by an offset.
fn shows_offsets(report: &Report) -> bool {
    let stacks = report.stopped.iter().take(MAX_STOPPED).map(|group| &group.stack);
    let mut frames = stacks.flat_map(|stack| stack.iter().rev().take(MAX_FRAMES));
    frames.any(|frame| frame.is_offset)
        || report.findings.iter().take(MAX_FINDINGS).any(|finding| finding.names_offset)
}

fn title(report: &Report) -> String {
    let run = &report.run;
    let program = report.program_name();
    let ranks = if run.ranks == 1 { "rank" } else { "ranks" };
    let library = run.mpi_library.as_ref().map_or(String::new(), |name| format!(" ({name})"));
    let mut title = format!(
        "{program} ran for {} on {} {ranks}{library}.",
        describe_seconds(run.seconds),
        run.ranks
    );
    if report.has_short_main_part() && !report.has_no_mpi() {
        let main = describe_seconds(report.efficiency.seconds);
        title += &format!(" The figures cover the {main} between start-up and MPI_Finalize.");
    }
    if !run.complete {
        title += " The input is incomplete.";
    }
    title
}

impl Text {
    fn efficiency(&mut self, report: &Report) {
        let efficiency = &report.efficiency;
        let Efficiency {
            parallel: Some(parallel),
            load_balance: Some(balance),
            communication: Some(communication),
            ..
        } = *efficiency
        else {
            return self.paragraph("", "Too little was recorded to say how efficient the run was.");
        };
        let [parallel, balance, communication] =
            [parallel, balance, communication].map(describe_share);
        let text = format!("{parallel} (load balance {balance}, communication {communication})");
        self.figure("Efficiency", &text);
        let part = |seconds: f64| {
            let share = describe_share(seconds / efficiency.total_seconds);
            format!("{}, {share} of all ranks' time", describe_seconds(seconds))
        };
        if report.has_only_totals() {
            return self.figure("Lost to waiting", "not measured");
        }
        let mut waiting = part(efficiency.waiting_seconds);
        if efficiency.startup_waiting_seconds > 0.01 * efficiency.total_seconds {
            let startup = describe_seconds(efficiency.startup_waiting_seconds);
            waiting += &format!("; {startup} of it from an uneven start");
        }
        self.figure("Lost to waiting", &waiting);
        self.figure("Other MPI time", &part(efficiency.mpi_seconds));
        if efficiency.unrecorded_seconds > 0.001 * efficiency.total_seconds {
            self.figure("Not recorded", &part(efficiency.unrecorded_seconds));
        }
    }

    fn stopped(&mut self, group: &StoppedRanks) {
        self.paragraph("- ", &group.message);
        for frame in group.stack.iter().rev().take(MAX_FRAMES) {
            let source = in_file(frame.source.as_deref());
            self.paragraph("    in ", &format!("{}{source}", frame.function));
        }
        self.more("    ", group.stack.len().saturating_sub(MAX_FRAMES), "frame");
    }
}
