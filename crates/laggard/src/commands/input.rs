//! Finds and loads a command's input.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use laggard_model::{
    RecordingError, RecordingOptions, Run, find_otf2_anchor, load_otf2, load_recording,
};

#[derive(clap::Args)]
pub struct InputOptions {
    /// Which job, where a script launched several [default: the one with the most data]
    #[arg(long, value_name = "NUMBER")]
    job: Option<usize>,
    /// Also look here for debug files, and for binaries that have moved
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
}

impl InputOptions {
    /// Loads a recording or an OTF2 trace.
    pub fn load(&self, input: &Path) -> Result<Run> {
        let mut options = RecordingOptions::default();
        (options.job, options.debug_folders) = (self.job, self.debug_dir.clone());
        load(input, &options)
    }
}

/// Runs `work` with a bar on standard error, if that is a terminal and the work takes a while.
pub fn with_progress<T>(
    label: &'static str,
    work: impl FnOnce(&(dyn Fn(u64, u64) + Sync)) -> T,
) -> T {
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
