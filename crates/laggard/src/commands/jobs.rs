//! `laggard jobs`

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use laggard_export::{JobsTable, write_jobs_csv};
use laggard_load::find_inputs;
use laggard_model::Notice;
use laggard_output::{JobRow, JobsReport, Report, write_jobs};

use super::input::{InputOptions, with_progress};
use crate::archive::is_archive;
use crate::destination::real_path;
use crate::say;
use crate::stdout::{TextOrJson, to_stdout};
use crate::summary_file::SummaryFile;

/// Rank many recordings by the core-hours that they lost
///
/// A summary is kept in each recording, so the second time is quick.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard jobs recordings
  laggard jobs run1 before after --json
  laggard jobs recordings --csv --by program > programs.csv")]
pub struct JobsCommand {
    /// Recordings, traces, tar files of those, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    form: TextOrJson,
    /// Print CSV instead of text
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// What a row of the CSV is
    #[arg(long, value_name = "WHAT", requires = "csv", default_value = "job")]
    by: Grouping,
    /// How many rows each table of the text has at most
    #[arg(long, value_name = "NUMBER", default_value = "20", conflicts_with_all = ["json", "csv"])]
    top: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Grouping {
    Job,
    Program,
    Cause,
}

impl JobsCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let inputs = self.inputs()?;
        let mut rows = Vec::new();
        let mut unsaved = 0;
        with_progress("Reading jobs", |progress| {
            for (input, done) in inputs.iter().zip(0..) {
                progress(done, inputs.len() as u64);
                let (own, is_unsaved) = summarise(input);
                let path = input.display().to_string();
                rows.extend(own.into_iter().map(|row| JobRow { path: path.clone(), ..row }));
                unsaved += usize::from(is_unsaved);
            }
        });
        if unsaved > 0 {
            say(format_args!(
                "no summary could be written in {unsaved} of the recordings, so those are analysed each time"
            ));
        }
        let report = JobsReport::new(rows);
        let table = match self.by {
            Grouping::Job => JobsTable::Jobs,
            Grouping::Program => JobsTable::Programs,
            Grouping::Cause => JobsTable::Causes,
        };
        match self.csv {
            true => to_stdout(|out| write_jobs_csv(&report, table, out))?,
            false => self.form.print(&report, |report, out| write_jobs(report, self.top, out))?,
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Each input once. A path with none below it stands for itself, and gets a row that says what it is.
    fn inputs(&self) -> Result<Vec<PathBuf>> {
        ensure!(
            self.paths.iter().any(|path| path.exists()),
            "{} does not exist; give recordings, or a folder that holds some",
            self.paths[0].display()
        );
        let mut inputs = Vec::new();
        for path in &self.paths {
            let found = find_inputs(path, is_archive);
            inputs.extend(if found.is_empty() { vec![path.clone()] } else { found });
        }
        let mut seen = BTreeSet::new();
        inputs.retain(|input| seen.insert(real_path(input)));
        Ok(inputs)
    }
}

/// The rows of an input, and whether a summary of them could not be written.
fn summarise(input: &Path) -> (Vec<JobRow>, bool) {
    let summary = SummaryFile::of(input);
    if let Some(rows) = summary.as_ref().and_then(SummaryFile::read) {
        return (rows, false);
    }
    // One recording that trips the analysis must not cost the table of all the others.
    let rows = catch_unwind(AssertUnwindSafe(|| analyse_all(input)))
        .unwrap_or_else(|_| Err(anyhow!("the analysis failed, which is a fault of Laggard's")));
    match rows {
        Ok(rows) => {
            let is_unsaved = summary.is_some_and(|summary| summary.write(&rows).is_err());
            (rows, is_unsaved)
        }
        Err(error) => (vec![JobRow::unreadable(format!("{error:#}"))], false),
    }
}

/// A row for each job of an input. A script may have launched several.
fn analyse_all(input: &Path) -> Result<Vec<JobRow>> {
    let (row, place) = analyse(input, None)?;
    let Some(PlaceAmongJobs { number, count }) = place else { return Ok(vec![row]) };
    let numbered = |job: usize| {
        let own = if job == number {
            Ok(row.clone())
        } else {
            analyse(input, Some(job)).map(|own| own.0)
        };
        let own = own.unwrap_or_else(|error| JobRow::unreadable(format!("{error:#}")));
        JobRow { job: Some(job), ..own }
    };
    Ok((1..=count).map(numbered).collect())
}

struct PlaceAmongJobs {
    /// Counted from 1.
    number: usize,
    count: usize,
}

fn analyse(input: &Path, job: Option<usize>) -> Result<(JobRow, Option<PlaceAmongJobs>)> {
    let reading = InputOptions::quiet(job);
    let mut run = reading.load(input)?;
    let place = run.notices.iter().find_map(|notice| match notice {
        Notice::SeveralJobs { jobs, chosen } => {
            Some(PlaceAmongJobs { number: *chosen, count: jobs.len() })
        }
        _ => None,
    });
    let options = laggard_analysis::Options::default();
    let report = Report::from(laggard_diagnose::diagnose(&mut run, &options, &|_, _| ()));
    Ok((JobRow::of(&report), place))
}
