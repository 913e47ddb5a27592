//! `laggard report`

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use laggard_diagnose::{diagnose, diagnose_share};
use laggard_model::{Run, Selection};
use laggard_output::detail::{explore, explore_share};
use laggard_workers::Workers;

use super::input::{InputOptions, slicing, with_progress, with_progress_if};
use super::part::PartOptions;
use crate::page_file::PageFile;
use crate::{launched, say, stdout, team};

/// Analyse a recording or an OTF2 trace
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard report laggard-app
  laggard report scorep-run/traces.otf2 --json
  laggard report laggard-app --html step.html --from 2s --to 2.1s --ranks 0-63
  mpirun -n 16 laggard report scorep-run/traces.otf2 --distributed")]
#[command(mut_arg("ranks", |ranks| ranks.requires("html")))]
pub struct ReportCommand {
    /// A recording's folder, an OTF2 anchor file, or the folder that holds one
    input: PathBuf,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    /// Also write a page with a timeline and every other view, as one file that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the map of which rank and thread ran on which core instead
    #[arg(long, conflicts_with_all = ["json", "from", "to"])]
    placement: bool,
    #[command(flatten)]
    reading: InputOptions,
    /// Print the MPI library's memory instead: how much, from where, and what gives it back
    #[arg(long, conflicts_with_all = ["json", "placement", "from", "to"])]
    memory: bool,
    /// Print the files that took the most time instead, with the operations on each
    #[arg(long, conflicts_with_all = ["json", "placement", "memory"])]
    files: bool,
    /// Share the ranks among the processes of a launcher, for a run that one machine cannot hold
    #[arg(long)]
    distributed: bool,
    /// The MPI library to load [default: the launcher's own]
    #[arg(long, value_name = "FILE", requires = "distributed")]
    mpi_library: Option<PathBuf>,
    #[command(flatten)]
    selection: PartOptions,
}

impl ReportCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let mut selection = Selection::from(self.selection.clone());
        let input = &self.input;
        let out = std::io::stdout().lock();
        if self.distributed {
            self.distribute(selection)?;
        } else if let Some(page) = self.page()? {
            let run = self.reading.load_around(input, &mut selection, slicing())?;
            print_with_page(run, self.form(), out, &page, &selection)?;
            say(format_args!("the page is {}", page.name.display()));
        } else {
            print(
                self.reading.load_window(input, &selection, Workers::default())?,
                self.form(),
                out,
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn page(&self) -> Result<Option<PageFile>> {
        self.html
            .as_ref()
            .map(|name| PageFile::named(name, &self.input, self.reading.job))
            .transpose()
    }

    fn form(&self) -> ReportForm {
        match (self.json, self.placement, self.memory) {
            (true, ..) => ReportForm::Json,
            (_, true, _) => ReportForm::Placement,
            (.., true) => ReportForm::Memory,
            _ if self.files => ReportForm::Files,
            _ => ReportForm::Text,
        }
    }

    /// The first process writes the result, once all have left MPI and so freed their memory.
    fn distribute(&self, mut selection: Selection) -> Result<()> {
        let out = launched::take_stdout().context("cannot use standard output")?;
        let found = team::together(self.mpi_library.clone(), |workers| {
            let page = workers.is_first().then(|| self.page()).transpose()?.flatten();
            // Freeing a large run piece by piece takes time.
            let run = Box::leak(
                self.reading.load_window(&self.input, &selection, workers.clone())?.into(),
            );
            // The window has become all of the run.
            selection.from = None;
            selection.to = None;
            with_progress_if(workers.is_first(), "Analysing", |progress| {
                if self.html.is_none() {
                    let diagnosis = diagnose_share(run, &workers, progress);
                    return Ok(diagnosis.map(|diagnosis| (diagnosis.into(), None)));
                }
                let Some(all) = explore_share(run, &workers, progress) else { return Ok(None) };
                let detail = all.detail(&selection)?;
                Ok(Some((all.into_report(), page.zip(Some(detail)))))
            })
        })?;
        let Some((report, page)) = found else { return Ok(()) };
        write(&report, self.form(), out)?;
        page.map_or(Ok(()), |(page, detail)| {
            page.write(&report, detail)?;
            say(format_args!("the page is {}", page.name.display()));
            Ok(())
        })
    }
}

/// How a report is written.
pub enum ReportForm {
    Text,
    Json,
    Placement,
    Memory,
    Files,
}

/// Analyses a run and writes the report.
pub fn print(mut run: Run, form: ReportForm, out: impl Write) -> Result<()> {
    let options = laggard_analysis::Options::default();
    let report =
        with_progress("Analysing", |progress| diagnose(&mut run, &options, progress).into());
    // The process is about to end, and freeing a large run piece by piece takes time.
    std::mem::forget(run);
    write(&report, form, out)
}

/// The same, and then writes the page of a part of the run.
pub fn print_with_page(
    mut run: Run,
    form: ReportForm,
    out: impl Write,
    page: &PageFile,
    selection: &Selection,
) -> Result<()> {
    selection.window(&run)?;
    let options = laggard_analysis::Options::default();
    let exploration = with_progress("Analysing", |progress| explore(&mut run, &options, progress));
    write(&exploration.report, form, out)?;
    let mut detail = exploration.detail(selection)?;
    let report = exploration.into_report();
    detail.add_latency(&mut run, &options);
    std::mem::forget(run);
    page.write(&report, detail)
}

fn write(report: &laggard_output::Report, form: ReportForm, out: impl Write) -> Result<()> {
    let write = match form {
        ReportForm::Text => laggard_output::write_text,
        ReportForm::Json => laggard_output::write_json,
        ReportForm::Placement => laggard_output::write_placement,
        ReportForm::Files => laggard_output::write_files,
        ReportForm::Memory => laggard_output::write_mpi_memory,
    };
    let mut out = BufWriter::new(out);
    stdout::printed(write(report, &mut out).and_then(|()| out.flush()))
}
