//! `laggard report`

use std::io::{BufWriter, ErrorKind, StdoutLock, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use laggard_model::{
    RecordingError, RecordingOptions, Run, find_otf2_anchor, load_otf2, load_recording,
};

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
    /// Which job, where a script launched several [default: the one with the most data]
    #[arg(long, value_name = "NUMBER")]
    job: Option<usize>,
    /// Also look here for debug files, and for binaries that have moved
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
}

impl Report {
    pub fn execute(self) -> Result<ExitCode> {
        let mut options = RecordingOptions::default();
        (options.job, options.debug_folders) = (self.job, self.debug_dir);
        let run = load(&self.input, &options)?;
        let form = match (self.json, self.placement) {
            (true, _) => Form::Json,
            (_, true) => Form::Placement,
            _ => Form::Text,
        };
        print(run, form, std::io::stdout().lock())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs `work` with a bar on standard error, if that is a terminal and the work takes a while.
fn with_progress<T>(label: &'static str, work: impl FnOnce(&(dyn Fn(u64, u64) + Sync)) -> T) -> T {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {percent}%").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let result = work(&|done, total| {
        if bar.elapsed().as_millis() > 300 {
            bar.set_message(label);
            bar.set_length(total);
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    result
}

/// Loads a recording.
pub fn load_recorded(folder: &Path, options: &RecordingOptions) -> Result<Run, RecordingError> {
    with_progress("Reading", |progress| load_recording(folder, options, progress))
}

/// Loads whichever kind of input this is.
pub fn load(input: &Path, options: &RecordingOptions) -> Result<Run> {
    const REMEDY: &str =
        "give the folder that `laggard run` or `record` wrote, or an OTF2 anchor file";
    let name = input.display();
    if !input.try_exists().with_context(|| format!("cannot read {name}"))? {
        bail!("{name} does not exist; {REMEDY}");
    }
    if input.is_dir() {
        match load_recorded(input, options) {
            Err(RecordingError::NoRanks(_)) => {}
            result => return Ok(result?),
        }
    }
    match find_otf2_anchor(input)? {
        Some(anchor) => Ok(with_progress("Reading", |progress| load_otf2(&anchor, progress))?),
        None if input.read_dir().is_ok_and(|mut entries| entries.next().is_none()) => {
            bail!(
                "{name} is not a recording: it is empty. If a job was to be recorded there, it never called MPI_Init from a shared MPI library; otherwise {REMEDY}"
            )
        }
        None => bail!("{name} is not a recording or an OTF2 trace; {REMEDY}"),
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
    };
    let mut out = BufWriter::new(out);
    match write(&report, &mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the report"),
    }
}
