//! Many jobs as tables of text.

use std::io::{self, Write};

use laggard_units::{describe_seconds, describe_share};

use crate::layout::Text;
use crate::words::grouped_count;
use crate::{JobRow, JobsReport};

const SECONDS_PER_HOUR: f64 = 3600.0;
/// A job's finding stands below its program and path.
const FINDING_INDENT: &str = "              ";

/// The unit in which a table's figures of core time can be read.
#[derive(Clone, Copy)]
struct CoreTime {
    seconds: f64,
    name: &'static str,
}

impl CoreTime {
    fn for_total(core_seconds: f64) -> CoreTime {
        match core_seconds < SECONDS_PER_HOUR {
            true => CoreTime { seconds: 1.0, name: "core-seconds" },
            false => CoreTime { seconds: SECONDS_PER_HOUR, name: "core-hours" },
        }
    }

    fn figure(self, core_seconds: f64) -> String {
        let figure = core_seconds / self.seconds;
        let digits = if figure < 100.0 { 2 } else { 0 };
        format!("{figure:.digits$}")
    }
}

fn share(lost: f64, all: f64) -> String {
    if all > 0.0 { describe_share(lost / all) } else { "-".to_owned() }
}

/// Writes the first `top` jobs, programs and causes, and the inputs that cannot be read.
pub fn write_jobs(report: &JobsReport, top: usize, out: &mut impl Write) -> io::Result<()> {
    let (jobs, unreadable): (Vec<&JobRow>, Vec<&JobRow>) =
        report.jobs.iter().partition(|job| job.error.is_none());
    let mut page = Text::default();
    if jobs.is_empty() {
        page.paragraph("", "No job could be read.");
    } else {
        page.tables(report, &jobs, top);
    }
    if !unreadable.is_empty() {
        page.gap();
    }
    for job in unreadable.iter().take(top) {
        let reason = job.error.as_deref().unwrap_or_default();
        page.paragraph("Unreadable: ", &format!("{}: {reason}", input_of(job)));
    }
    page.beyond(top, unreadable.len());
    page.finish(&[], out)
}

fn input_of(job: &JobRow) -> String {
    job.job.map_or(job.path.clone(), |number| format!("{} --job {number}", job.path))
}

impl Text {
    fn tables(&mut self, report: &JobsReport, jobs: &[&JobRow], top: usize) {
        let all: f64 = report.programs.iter().map(|sum| sum.core_seconds).sum();
        let lost: f64 = report.programs.iter().map(|sum| sum.lost_core_seconds).sum();
        let unit = CoreTime::for_total(all);
        let count = grouped_count(jobs.len() as u64, "job");
        let [all_figure, lost_figure] = [all, lost].map(|seconds| unit.figure(seconds));
        let name = unit.name;
        self.paragraph(
            "",
            &format!(
                "{count} took {all_figure} {name}. The findings name {lost_figure} {name} as lost."
            ),
        );

        self.gap();
        self.paragraph("", "    Lost     %  Ranks  Run time  Program and input");
        jobs.iter().take(top).for_each(|job| self.job(job, unit));
        self.beyond(top, jobs.len());

        self.gap();
        self.paragraph("", "    Lost     %   Jobs  By program, with its largest cause");
        for sum in report.programs.iter().take(top) {
            let program = sum.program.as_deref().unwrap_or("(unnamed)");
            let cause = sum.cause.as_ref().map_or(String::new(), |kind| format!(": {kind}"));
            let figures = figures(unit, [sum.lost_core_seconds, sum.core_seconds], sum.jobs);
            self.paragraph(&figures, &format!("{program}{cause}"));
        }
        self.beyond(top, report.programs.len());

        if !report.causes.is_empty() {
            self.gap();
            self.paragraph("", "    Lost     %   Jobs  By cause");
        }
        for sum in report.causes.iter().take(top) {
            self.paragraph(&figures(unit, [sum.lost_core_seconds, all], sum.jobs), &sum.kind);
        }
        self.beyond(top, report.causes.len());
    }

    fn job(&mut self, job: &JobRow, unit: CoreTime) {
        let seconds = [job.lost_core_seconds, job.core_seconds].map(Option::unwrap_or_default);
        let figures = figures(unit, seconds, job.ranks.unwrap_or(0) as usize);
        let time = describe_seconds(job.wall_seconds.unwrap_or(0.0));
        let program = job.program.as_deref().unwrap_or("(unnamed)");
        let state = if job.complete { "" } else { " (incomplete)" };
        self.paragraph(
            &format!("{figures}{time:>8}  "),
            &format!("{program}, {}{state}", input_of(job)),
        );
        let finding = job.finding.as_ref().map(|finding| &*finding.message);
        self.paragraph(FINDING_INDENT, finding.unwrap_or("Its report has no finding."));
    }

    fn beyond(&mut self, top: usize, count: usize) {
        if count > top {
            self.paragraph("", &format!("--top, --json and --csv give the other {}.", count - top));
        }
    }
}

/// The columns that all tables begin with.
fn figures(unit: CoreTime, [lost, all]: [f64; 2], count: usize) -> String {
    format!("{:>8} {:>5} {count:>6}  ", unit.figure(lost), share(lost, all))
}
