//! `laggard report`

use std::io::{BufWriter, ErrorKind, StdoutLock, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use laggard_model::Run;

pub use super::input::load;
use super::input::{InputOptions, with_progress};

/// Analyse a recording or an OTF2 trace
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  laggard report laggard-app\n  laggard report scorep-run/traces.otf2 --json"
)]
pub struct Report {
    /// A recording's folder, an OTF2 anchor file, or the folder that holds one
    input: PathBuf,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    /// Print the map of which rank and thread ran on which core instead
    #[arg(long, conflicts_with = "json")]
    placement: bool,
    #[command(flatten)]
    reading: InputOptions,
    /// Print the MPI library's memory instead: how much, from where, and what gives it back
    #[arg(long, conflicts_with_all = ["json", "placement"])]
    memory: bool,
}

impl Report {
    pub fn execute(self) -> Result<ExitCode> {
        let run = self.reading.load(&self.input)?;
        let form = match (self.json, self.placement) {
            (true, _) => Form::Json,
            (_, true) => Form::Placement,
            _ if self.memory => Form::Memory,
            _ => Form::Text,
        };
        print(run, form, std::io::stdout().lock())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes to standard output. A reader that has gone away is no error.
pub fn to_stdout(write: impl FnOnce(&mut StdoutLock) -> std::io::Result<()>) -> Result<()> {
    match write(&mut std::io::stdout().lock()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the result"),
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
    let write = match form {
        Form::Text => laggard_output::write_text,
        Form::Json => laggard_output::write_json,
        Form::Placement => laggard_output::write_placement,
        Form::Memory => laggard_output::write_mpi_memory,
    };
    let mut out = BufWriter::new(out);
    match write(&report, &mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the report"),
    }
}
