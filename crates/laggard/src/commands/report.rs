//! `laggard report`

use std::io::{BufWriter, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use laggard_model::{Part, Run};

use super::input::{InputOptions, with_progress};
use super::part::PartOptions;
use crate::page_file::PageFile;
use crate::say;

/// Analyse a recording or an OTF2 trace
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  laggard report laggard-app\n  laggard report scorep-run/traces.otf2 --json\n  laggard report laggard-app --html step.html --from 2s --to 2.1s --ranks 0-63"
)]
#[command(mut_group("PartOptions", |part| part.requires("html")))]
pub struct Report {
    /// A recording's folder, an OTF2 anchor file, or the folder that holds one
    input: PathBuf,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    /// Also write a page with a timeline and every other view, as one file that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the map of which rank and thread ran on which core instead
    #[arg(long, conflicts_with = "json")]
    placement: bool,
    #[command(flatten)]
    reading: InputOptions,
    /// Print the MPI library's memory instead: how much, from where, and what gives it back
    #[arg(long, conflicts_with_all = ["json", "placement"])]
    memory: bool,
    #[command(flatten)]
    part: PartOptions,
}

impl Report {
    pub fn execute(self) -> Result<ExitCode> {
        let page = self.html.map(|name| PageFile::named(&name, &self.input)).transpose()?;
        let run = self.reading.load(&self.input)?;
        let form = match (self.json, self.placement) {
            (true, _) => Form::Json,
            (_, true) => Form::Placement,
            _ if self.memory => Form::Memory,
            _ => Form::Text,
        };
        let out = std::io::stdout().lock();
        match page {
            Some(page) => {
                print_with_page(run, form, out, &page, &self.part.into())?;
                say(format_args!("the page is {}", page.name.display()));
            }
            None => print(run, form, out)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// How a report is written.
pub enum Form {
    Text,
    Json,
    Placement,
    Memory,
}

/// Analyses a run and writes the report.
pub fn print(mut run: Run, form: Form, out: impl Write) -> Result<()> {
    let options = laggard_analysis::Options::default();
    let report = with_progress("Analysing", |progress| {
        laggard_analysis::analyse(&mut run, &options, progress)
    });
    // The process is about to end, and freeing a large run piece by piece takes time.
    std::mem::forget(run);
    write(&report, form, out)
}

/// The same, and then writes the page of a part of the run.
pub fn print_with_page(
    mut run: Run,
    form: Form,
    out: impl Write,
    page: &PageFile,
    part: &Part,
) -> Result<()> {
    part.window(&run)?;
    let options = laggard_analysis::Options::default();
    let exploration = with_progress("Analysing", |progress| {
        laggard_analysis::explore(&mut run, &options, progress)
    });
    write(&exploration.report, form, out)?;
    let mut detail = exploration.detail(part)?;
    let report = exploration.into_report();
    detail.add_latency(&mut run, &options);
    std::mem::forget(run);
    page.write(&report, &detail)
}

fn write(report: &laggard_analysis::Report, form: Form, out: impl Write) -> Result<()> {
    let write = match form {
        Form::Text => laggard_output::write_text,
        Form::Json => laggard_output::write_json,
        Form::Placement => laggard_output::write_placement,
        Form::Memory => laggard_output::write_mpi_memory,
    };
    let mut out = BufWriter::new(out);
    match write(report, &mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the report"),
    }
}
