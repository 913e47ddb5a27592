//! The tables of `laggard jobs` as CSV.

use std::io::{self, Write};

use laggard_output::JobsReport;

use crate::sheet::Sheet;

/// What a row is.
#[derive(Clone, Copy)]
pub enum JobsTable {
    /// A job.
    Jobs,
    /// All jobs of a program.
    Programs,
    /// All findings of a kind.
    Causes,
}

/// Writes one of the tables.
pub fn write_jobs_csv(report: &JobsReport, table: JobsTable, out: impl Write) -> io::Result<()> {
    match table {
        JobsTable::Jobs => jobs(report, out),
        JobsTable::Programs => programs(report, out),
        JobsTable::Causes => causes(report, out),
    }
}

fn jobs(report: &JobsReport, out: impl Write) -> io::Result<()> {
    let columns = "path job program ranks wall_seconds core_seconds lost_core_seconds complete \
                   kind function finding error";
    let mut sheet = Sheet::new(out, columns)?;
    for job in &report.jobs {
        let finding = job.finding.as_ref();
        sheet.row(&[
            &job.path,
            &job.job,
            &job.program,
            &job.ranks,
            &job.wall_seconds,
            &job.core_seconds,
            &job.lost_core_seconds,
            &job.complete,
            &finding.map(|finding| &*finding.kind),
            &finding.and_then(|finding| finding.function.as_deref()),
            &finding.map(|finding| &*finding.message),
            &job.error,
        ])?;
    }
    sheet.finish()
}

fn programs(report: &JobsReport, out: impl Write) -> io::Result<()> {
    let mut sheet = Sheet::new(out, "program jobs core_seconds lost_core_seconds cause")?;
    for sum in &report.programs {
        sheet.row(&[
            &sum.program,
            &sum.jobs,
            &sum.core_seconds,
            &sum.lost_core_seconds,
            &sum.cause,
        ])?;
    }
    sheet.finish()
}

fn causes(report: &JobsReport, out: impl Write) -> io::Result<()> {
    let mut sheet = Sheet::new(out, "kind jobs lost_core_seconds")?;
    for sum in &report.causes {
        sheet.row(&[&sum.kind, &sum.jobs, &sum.lost_core_seconds])?;
    }
    sheet.finish()
}
