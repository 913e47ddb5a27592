//! The report as one screen of plain words.

use std::io::{self, Write};

use laggard_analysis::tables::Efficiency;
use laggard_units::{describe_seconds, describe_share};

use crate::budget;
use crate::layout::{Text, in_file};
use crate::wording::OFFSETS_HINT;
use crate::{FindingRow, Report, StoppedRanks, energy, mpi_memory, placement};

/// The height of a terminal that nobody has resized.
const SCREEN_LINES: usize = 24;
/// Nobody acts on more at once.
const MAX_FINDINGS: usize = 3;
/// A finding on this much memory of one rank can end a job, and keeps its advice on the screen.
const LARGE_BYTES: u64 = 100_000_000;
/// The lists are cut where they would push the findings off the screen.
const MAX_NOTICES: usize = 6;
const MAX_STOPPED: usize = 4;
const MAX_FRAMES: usize = 6;

/// Writes where the time went, what was lost, why, and what to try.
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
        page.time(report);
    }
    placement::summary(report).iter().for_each(|text| page.figure("Placement", text));
    energy::summary(&report.nodes).iter().for_each(|text| page.figure("Energy", text));
    mpi_memory::summary(report).iter().for_each(|text| page.figure("MPI memory", text));

    page.findings(report, in_full);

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

/// The finding on the most memory, if that is large. It saves no time, and so is ranked low.
fn large_memory(report: &Report) -> Option<&FindingRow> {
    let large = report.findings.iter().filter(|finding| finding.bytes >= Some(LARGE_BYTES));
    large.rev().max_by_key(|finding| finding.bytes)
}

/// The first findings. One on much memory takes the last place, unless it has an earlier one.
fn shown_findings(report: &Report) -> Vec<&FindingRow> {
    let mut shown: Vec<&FindingRow> = report.causes().take(MAX_FINDINGS).collect();
    if let Some(large) = large_memory(report).filter(|large| !shown.contains(large)) {
        shown.pop();
        shown.push(large);
    }
    shown
}

/// Whether any of the findings and stacks that are shown names a function by an offset.
fn shows_offsets(report: &Report) -> bool {
    let stacks = report.stopped.iter().take(MAX_STOPPED).map(|group| &group.stack);
    let mut frames = stacks.flat_map(|stack| stack.iter().rev().take(MAX_FRAMES));
    frames.any(|frame| frame.is_offset)
        || budget::main_hot_spots(report).first().is_some_and(|spot| spot.is_offset)
        || shown_findings(report).iter().any(|finding| finding.names_offset)
}

fn title(report: &Report) -> String {
    let run = &report.run;
    let program = report.program_name();
    let ranks = if run.ranks == 1 { "rank" } else { "ranks" };
    let library = run.mpi_library.as_ref().map_or(String::new(), |name| format!(" ({name})"));
    let mut title = format!(
        "{program} ran for {} on {} {ranks}{library}.",
        describe_seconds(run.wall_seconds),
        run.ranks
    );
    if !run.complete {
        title += " The input is incomplete.";
    }
    title
}

impl Text {
    fn findings(&mut self, report: &Report, in_full: usize) {
        let shown = shown_findings(report);
        for (index, &finding) in shown.iter().enumerate() {
            if index <= in_full {
                self.gap();
            }
            let label =
                if finding.seconds > 0.0 { format!("{}. ", index + 1) } else { String::new() };
            self.finding(finding, &label, index < in_full);
            if index >= in_full && Some(finding) == large_memory(report) {
                self.paragraph("Try: ", &finding.advice);
            }
        }
        let rest = report.causes().count() - shown.len();
        if rest > 0 {
            self.more("", rest, "finding");
        } else if shown.iter().skip(in_full).any(|finding| finding.seconds > 0.0) {
            self.paragraph("", "`laggard report --json` has the details and advice for each.");
        }
    }

    fn time(&mut self, report: &Report) {
        if report.budget.total_seconds <= 0.0 {
            return self.paragraph("", "Too little was recorded to say where the time went.");
        }
        self.figure("All ranks' time", &budget::summary(report));
        budget::gpus(report).iter().for_each(|text| self.figure("GPUs' time", text));
        budget::hot_spots(report).iter().for_each(|text| self.figure("Hot spots", text));
        budget::waiting(report).iter().for_each(|text| self.figure("Lost to waiting", text));
        if let Efficiency {
            parallel: Some(parallel),
            load_balance: Some(balance),
            communication: Some(communication),
            ..
        } = report.efficiency
        {
            let [parallel, balance, communication] =
                [parallel, balance, communication].map(describe_share);
            let text =
                format!("{parallel} (load balance {balance}, communication {communication})");
            self.figure("Outside MPI", &text);
        }
        if let Some((threads, hybrid)) = report.thread_efficiencies() {
            let [threads, hybrid] = [threads, hybrid].map(describe_share);
            self.figure(
                "Efficiency",
                &format!("{hybrid} (the threads work {threads} of the time outside MPI)"),
            );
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
