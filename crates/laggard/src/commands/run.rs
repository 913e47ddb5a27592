//! `laggard run`

use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, bail};
use laggard_format::folder::{REASON_FILE, rank_files};
use laggard_model::RecordingOptions;

use super::report;
use crate::job::{Recording, folder, launchers, program, supervise};
use crate::say;

/// Record a whole job, then print the report on standard error
#[derive(clap::Args)]
#[command(after_help = "Example:\n  laggard run -- mpirun -n 4 ./app input.dat")]
pub struct Run {
    #[command(flatten)]
    recording: Recording,
    /// Only record
    #[arg(long)]
    no_report: bool,
    /// The launcher, the program and their arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "LAUNCHER")]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let mut command = program::command(&self.command)?;
        let folder = self.recording.output.clone().unwrap_or_else(|| folder::fresh(&self.command));
        folder::claim(&folder, self.recording.overwrite)?;
        let prepared = self.recording.prepare(&folder, &mut command);
        let prepared =
            prepared.inspect_err(|error| say(format_args!("the job runs unrecorded: {error:#}")));
        if prepared.is_ok() {
            launchers::reach_remote_ranks(&mut command);
        }
        let status = supervise::run(&mut command)?;
        // Whatever becomes of the report, the exit status is the job's.
        if prepared.is_ok() {
            let report = std::panic::AssertUnwindSafe(|| self.conclude(&folder, status));
            if let Ok(Err(error)) = std::panic::catch_unwind(report) {
                say(format_args!("{error:#}"));
            }
        }
        Ok(supervise::exit_like(status))
    }

    fn conclude(&self, folder: &Path, status: ExitStatus) -> Result<()> {
        if rank_files(folder).is_ok_and(|files| files.is_empty()) {
            if folder.join(REASON_FILE).exists() {
                // The probe has said why.
                return Ok(());
            }
            let reason = program::obstacle(&self.command).unwrap_or_else(|| match status.success() {
                true => "the program never called MPI_Init. Laggard needs an MPI program that is linked to a shared MPI library; \
                         where a launcher or container drops LD_PRELOAD, put `laggard record` right before the program"
                    .to_owned(),
                false => format!("the job failed ({status}) before any rank left MPI_Init; check that it runs without Laggard"),
            });
            match self.recording.output {
                Some(_) => folder::leave_reason(folder, &reason),
                None => drop(std::fs::remove_dir(folder)),
            }
            bail!("nothing was recorded: {reason}");
        }
        if !self.no_report {
            let run = report::load_recorded(folder, &RecordingOptions::default())?;
            eprintln!();
            report::print(run, false, std::io::stderr())?;
            eprintln!();
        }
        if !self.no_report || self.recording.output.is_none() {
            say(format_args!("the recording is in {}", folder.display()));
        }
        Ok(())
    }
}
